//! Erases values from stored changes, by writing each pack that has one anew.

use std::collections::{BTreeMap, BTreeSet};

use model::change::{Change, Seq};
use model::error::Result;
use model::jsonb::{Container, Kind, TooLarge, Value, write_object};
use model::layout::object;

use super::batch::{PackBatch, PackedStatement};
use super::rewrite::PackEditor;

/// The names of the columns to erase, by the seq of the change.
pub type Erasures = BTreeMap<Seq, Vec<String>>;

/// Replaces the values with the mark of redaction, and deletes the statements behind those changes.
pub fn erase(editor: &mut PackEditor, erasures: &Erasures) -> Result<()> {
    let is_kept = |statement: &PackedStatement| erasures.range(statement.first..=statement.last).next().is_none();
    for last in packs_to_rewrite(editor, erasures) {
        let Some(pack) = editor.view.pack_at(last) else { continue };
        let mut batch = PackBatch::default();
        let mut outcome = Ok(());
        editor.unpack_changes(
            &pack,
            |_| true,
            |change| match erasures.get(&change.seq).map(|columns| erased_change(change, columns)) {
                Some(Ok(erased)) => batch.push_change(erased.borrowed(), &editor.limits),
                Some(Err(error)) => outcome = Err(error),
                None => batch.push_change(change, &editor.limits),
            },
        );
        outcome?;
        editor.unpack_log(&pack, Seq::NONE, is_kept, &mut batch);
        editor.replace(&[pack], &batch);
    }
    editor.start_epoch(|_| {});
    Ok(())
}

/// The last seqs of the packs with the changes, and of the later packs in which their statements end.
fn packs_to_rewrite(editor: &PackEditor, erasures: &Erasures) -> BTreeSet<Seq> {
    let view = &editor.view;
    let mut packs = BTreeSet::new();
    for &seq in erasures.keys() {
        for pack in view.packs_after(seq.previous()) {
            let mut with_statements = pack.logs.iter().filter(|place| place.has_statements);
            let has_statement = |place| {
                let log = view.log_block(&pack, place);
                log.statements.iter().any(|statement| statement.first <= seq && seq <= statement.last)
            };
            if pack.seqs.contains(seq) || with_statements.next().is_some_and(has_statement) {
                packs.insert(pack.seqs.last);
            }
            if pack.logs.last().is_none_or(|place| place.last_begun > seq) {
                break;
            }
        }
    }
    packs
}

pub(super) fn erased_change(
    change: Change<&[u8]>,
    columns: &[String],
) -> std::result::Result<Change<Vec<u8>>, TooLarge> {
    let image = erased_row(change.image, columns)?;
    Ok(Change { image, previous: erased_row(change.previous, columns)?, ..change.owned() })
}

fn erased_row(row: &[u8], columns: &[String]) -> std::result::Result<Vec<u8>, TooLarge> {
    if row.is_empty() {
        return Ok(Vec::new());
    }
    let mut mark = Vec::new();
    write_object([("$redacted", Value { kind: Kind::True, bytes: &[] })].into_iter(), &mut mark)?;
    object(Container(row).pairs().map(|(name, value)| {
        let is_erased = columns.iter().any(|column| column == name);
        (name, if is_erased { Value { kind: Kind::Container, bytes: &mark } } else { value })
    }))
}
