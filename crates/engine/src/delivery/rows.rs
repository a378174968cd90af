//! The second half of a round brings each table's rows from the moment that it has to the round's end. An empty table
//! is loaded, one in an unbroken span gets its net changes, and any other gets the difference between the two moments.

use model::error::Result;
use model::layout::Layout;

use super::follow::write_net_changes;
use super::round::{DeliveryRound, TableLayouts};
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use super::transfer::{load, write_difference};

/// `arranged` has the tables that the first half looked at and found ready. Any other table is in step already.
pub fn write_rows(round: DeliveryRound<'_>, target: &mut TrackedTarget, mut arranged: TableLayouts) -> Result<()> {
    // Loads come first, as they may commit.
    for &table in arranged.keys() {
        if target.table(table).contents == TargetContents::Empty && round.options.snapshot {
            load(round, target, table, round.to, None)?;
        }
    }
    let mut broken = write_net_changes(round, target)?;
    arranged.append(&mut broken);
    for layout in arranged.values() {
        bring_into_step(round, target, layout)?;
    }
    Ok(())
}

/// Notes that the table has the rows of the round's end. Across a break it first writes the difference, or has the
/// table wait until that end can be answered.
fn bring_into_step(round: DeliveryRound<'_>, target: &mut TrackedTarget, layout: &Layout) -> Result<()> {
    let table = layout.version.table;
    let noted = target.table(table);
    let from = noted.moment(round.from).unwrap_or(round.to);
    let mut in_step = TargetTable { contents: TargetContents::InStep, ..noted.clone() };
    let span = round.timeline.answering_span(table, round.to);
    if round.options.is_exact() && !round.leads_on_from(table, from) {
        let Some(copied) = span.and_then(|span| span.copied) else { return target.postpone(table, round.from) };
        write_difference(round, target, layout, from)?;
        in_step.copied = copied;
    }
    target.remember(in_step)
}
