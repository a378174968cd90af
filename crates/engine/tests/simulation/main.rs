//! Runs the real engine against a model of MySQL, in one thread, with every choice drawn from a seed.
//!
//! ```text
//!  mysql                    capture                                  store           checks
//!  workload ─▶ server ─┬─▶ stream: Assembler, Decoder ─┐                          ┌─ as_of, keys, diff
//!                 │    ├─▶ copier ─────────────────────┼─▶ Session ─▶ history ◀───┼─ the feed, redaction
//!                 │    └─▶ probes ─────────────────────┘                          └─ verify
//!                 └───────────────── every state that MySQL has had ─────────────────▶ knowledge
//! ```
//!
//! One seed makes one *history*: [`world`] lets these parts take turns at random, and at the end reads each table at
//! each moment. An answer must equal the model, and a refusal is counted against what was knowable.
//!
//! `SIMULATION_SEED` is the first seed, and `SIMULATION_HISTORIES` the number of seeds. A single history is traced.

extern crate mysql_cdc_engine as engine;

/// Prints a line if the history is being traced.
macro_rules! trace {
    ($($argument:tt)*) => {
        if $crate::IS_TRACING.get() {
            println!($($argument)*);
        }
    };
}

mod actions;
mod capture;
mod checks;
mod mysql;
mod store;
mod tally;
mod world;

use std::cell::Cell;
use std::panic::catch_unwind;

use tally::SimulationTally;
use world::World;

const DEFAULT_HISTORIES: u64 = 500;
/// Of the moments that the model calls knowable, at most this share may be refused.
const MOST_NEEDLESS_REFUSALS: f64 = 0.04;
/// The shares and counts of fewer histories than this vary too much to be judged.
const FEWEST_HISTORIES_TO_JUDGE: u64 = 200;
const MOST_FAILURES: usize = 5;

thread_local! {
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

fn setting(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a whole number, and is {text:?}")),
        Err(_) => default,
    }
}

#[test]
fn each_moment_equals_the_model_or_is_refused() {
    let first_seed = setting("SIMULATION_SEED", 1);
    let histories = setting("SIMULATION_HISTORIES", DEFAULT_HISTORIES);
    IS_TRACING.set(histories == 1);

    let mut total = SimulationTally::default();
    let mut failed_seeds = Vec::new();
    for seed in (first_seed..).take(histories as usize) {
        match catch_unwind(|| World::new(seed).run()) {
            Ok(tally) => total.add_all(&tally),
            Err(_) => {
                println!("Seed {seed} failed. SIMULATION_SEED={seed} SIMULATION_HISTORIES=1 traces it.");
                failed_seeds.push(seed);
            }
        }
        if failed_seeds.len() == MOST_FAILURES {
            break;
        }
    }
    println!("{total}");
    assert!(failed_seeds.is_empty(), "these seeds failed: {failed_seeds:?}");

    if histories >= FEWEST_HISTORIES_TO_JUDGE {
        let share = total.share_of_needless_refusals();
        assert!(share <= MOST_NEEDLESS_REFUSALS, "{:.1}% of the knowable moments were refused", 100.0 * share);
        assert_eq!(total.never_counted(), [], "the histories no longer reach these cases");
    }
}

/// These seeds reach cases that are too rare for a run of the default size. A change of how the dice are thrown gives
/// them other histories.
#[test]
fn the_histories_with_rare_cases_pass() {
    let second_crash_undoes_first = 85_624;
    let copy_meets_freed_delete = 420_148;
    let cascade_through_unknown_table = 686_622;
    for seed in [second_crash_undoes_first, copy_meets_freed_delete, cascade_through_unknown_table] {
        World::new(seed).run();
    }
}

#[test]
fn a_seed_decides_the_whole_history() {
    for seed in 1..=10 {
        assert_eq!(World::new(seed).run(), World::new(seed).run(), "seed {seed}");
    }
}
