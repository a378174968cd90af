//! The second half of a round brings each table's rows from the moment that it has to the round's end. A table in an
//! unbroken span gets its changes, and any other gets the difference between the two moments.
//!
//! Capture goes on meanwhile, and can change the spans of moments that have passed: a doubt that is cleared closes a
//! break, and `verify` opens one. So what is noted of a table follows from what the round has done with its changes,
//! and never from a second look at its spans alone.

use model::error::Result;
use model::layout::Layout;

use super::follow::{ChangePass, write_changes};
use super::round::{DeliveryRound, TableLayouts};
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use super::transfer::write_difference;

/// `arranged` has the tables that the first half looked at and found ready. Any other table is in step already, or waits.
pub fn write_rows(round: DeliveryRound<'_>, target: &mut TrackedTarget, mut arranged: TableLayouts) -> Result<()> {
    let pass = write_changes(round, target, &arranged)?;
    arranged.extend(pass.broken.clone());
    for (&table, layout) in &arranged {
        if !target.record.waiting.contains(&table) {
            target.attend(table);
            bring_to_the_end(round, target, layout, &pass)?;
        }
    }
    Ok(())
}

/// Notes that the table has the rows of the round's end, once it is across any break.
fn bring_to_the_end(
    round: DeliveryRound<'_>,
    target: &mut TrackedTarget,
    layout: &Layout,
    pass: &ChangePass,
) -> Result<()> {
    let table = layout.version.table;
    let mut noted = target.table(table).clone();
    let may_be_behind = round.options.is_exact() && !pass.followed.contains(&table);
    if may_be_behind && !cross_break(round, target, layout, &mut noted, pass)? {
        return Ok(());
    }
    if round.is_partway() {
        target.remember(TargetTable { contents: TargetContents::At(round.to), ..noted })?;
        return target.postpone(round, table);
    }
    target.remember(TargetTable { contents: TargetContents::InStep, ..noted })
}

/// Writes the difference across a break, if the table has one. Returns false if the table has to wait instead.
fn cross_break(
    round: DeliveryRound<'_>,
    target: &mut TrackedTarget,
    layout: &Layout,
    noted: &mut TargetTable,
    pass: &ChangePass,
) -> Result<bool> {
    let table = layout.version.table;
    let from = noted.moment(round.from).unwrap_or(round.to);
    // This is read first, because a break that is still there once the copy has ended stays.
    let copied = round.timeline.answering_span(table, round.to).and_then(|span| span.copied);
    if !round.has_break(noted, from) {
        // If a break has closed since its changes were left out, the next round follows them.
        let lacks_changes = pass.broken.contains_key(&table);
        if lacks_changes {
            target.postpone(round, table)?;
        }
        return Ok(!lacks_changes);
    }
    let Some(copied) = copied.filter(|_| round.may_touch(table, Some(noted))) else {
        target.postpone(round, table)?;
        return Ok(false);
    };
    if !target.admit(round, table, &noted.shape.name)? {
        return Ok(false);
    }
    write_difference(round, target, layout, from)?;
    noted.copied = copied;
    Ok(true)
}
