//! What can happen next in a history, and how often.
//!
//! Each history leaves some hazards out and has others far more often. A fault that needs two rare events to meet is
//! found sooner that way than with one mix for all.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimulatedAction {
    Transaction,
    Ddl,
    Statement,
    UnloggedChange,
    ServerCrash,
    Purge,

    Stream,
    Copy,
    Probe,
    Session,
    /// All four of those take one turn.
    Round,
    Wait,
    WorkerCrash,

    Sync,
    Verify,
    Prune,
    /// A redaction begins, or the open one commits.
    Redact,
    /// A scan begins, or the open one is read to its end.
    Scan,
    KeyLookups,
    Diff,
    Feed,
    /// A sink is added, or goes one round.
    Deliver,
    SinkCrash,
}

pub struct ActionMix(Vec<SimulatedAction>);

impl ActionMix {
    pub fn new(dice: &mut Rng) -> Self {
        use SimulatedAction::*;
        // A history draws one of the weights of each action.
        let weights: [(SimulatedAction, &[usize]); _] = [
            (Transaction, &[20, 30]),
            (Ddl, &[0, 2, 4, 8]),
            (Statement, &[0, 0, 0, 1]),
            (UnloggedChange, &[0, 0, 4]),
            (ServerCrash, &[0, 0, 0, 1]),
            (Purge, &[0, 0, 1, 2]),
            (Stream, &[3, 15]),
            (Copy, &[3, 15]),
            (Probe, &[3]),
            (Session, &[10, 25]),
            (Round, &[3, 15, 40]),
            (Wait, &[3]),
            (WorkerCrash, &[0, 1, 4]),
            (Sync, &[0, 0, 1, 2]),
            (Verify, &[0, 1, 4]),
            (Prune, &[0, 0, 1, 4]),
            (Redact, &[0, 0, 2]),
            (Scan, &[6]),
            (KeyLookups, &[2]),
            (Diff, &[2]),
            (Feed, &[1]),
            (Deliver, &[2, 10, 30]),
            (SinkCrash, &[0, 1]),
        ];
        let mut mix = Vec::new();
        for (action, choices) in weights {
            mix.extend(std::iter::repeat_n(action, *dice.choice(choices).unwrap()));
        }
        Self(mix)
    }

    pub fn draw(&self, dice: &mut Rng) -> SimulatedAction {
        *dice.choice(&self.0).unwrap()
    }
}
