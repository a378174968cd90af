//! Lists the values that an undo would take later changes from.

use model::change::Seq;
use model::error::Result;
use model::jsonb::Container;
use model::layout::Layout;
use model::value::without_annotations;

use super::chosen::ChosenChanges;
use super::plan::plan;
use super::request::{ScriptOptions, UndoChoice};
use super::rewind::RowConflict;
use super::spool::{RecordSpool, SpoolPlace};
use crate::query::Source;
use crate::render::{OnConflict, Triggers};

/// This is one row of `undo_conflicts`. The key and the values are `jsonb` documents.
pub struct UndoConflict {
    pub table: String,
    pub key: Option<Vec<u8>>,
    /// It is `None` if the whole row is gone, or another has its key. The values are then whole rows.
    pub column: Option<String>,
    pub expected: Option<Vec<u8>>,
    pub found: Option<Vec<u8>>,
    pub seq: Option<Seq>,
}

pub struct UndoConflicts {
    spool: RecordSpool,
    place: SpoolPlace,
}

impl UndoConflicts {
    pub fn new(source: Source, choice: UndoChoice) -> Result<Self> {
        let mut spool = RecordSpool::new(source.caller.temporary_folder());
        // Going on as if each conflict were overwritten names it only once.
        let options =
            ScriptOptions { is_replay: false, on_conflict: OnConflict::Overwrite, triggers: Triggers::Refuse };
        plan(&ChosenChanges::new(source, choice)?, options, &mut |route, _, rewound| {
            rewound.conflicts.iter().try_for_each(|conflict| append(&mut spool, &route.target, conflict))
        })?;
        Ok(Self { spool, place: SpoolPlace::start_of(0) })
    }
}

/// Returns the key of the row in conflict as a `jsonb` object, unless its table has none.
pub(super) fn key_of(table: &Layout, conflict: &RowConflict) -> Result<Option<Vec<u8>>> {
    let row = conflict.found.as_ref().or(conflict.expected.as_ref());
    Ok(row.map(|row| table.key_object(&without_annotations(row.into()))).transpose()?.flatten())
}

/// An empty field stands for NULL.
fn append(spool: &mut RecordSpool, table: &Layout, conflict: &RowConflict) -> Result<()> {
    let document = |row: &Option<Vec<u8>>| -> Result<Vec<u8>> {
        let mut document = Vec::new();
        match (row, conflict.slot) {
            (Some(row), Some(slot)) => Container(row).value(slot).shown().write_document(&mut document)?,
            (Some(row), None) => document.extend(&*without_annotations(row.into())),
            (None, _) => {}
        }
        Ok(document)
    };
    let name = table.version.name.to_string();
    let key = key_of(table, conflict)?.unwrap_or_default();
    let column = conflict.slot.map_or("", |slot| &table.column(slot).name);
    let seq = conflict.seq.map(|seq| seq.0.to_ne_bytes().to_vec()).unwrap_or_default();
    spool.append(
        0,
        [name.as_bytes(), &key, column.as_bytes(), &document(&conflict.expected)?, &document(&conflict.found)?, &seq],
    )
}

impl Iterator for UndoConflicts {
    type Item = Result<UndoConflict>;

    fn next(&mut self) -> Option<Self::Item> {
        let optional = |field: Vec<u8>| (!field.is_empty()).then_some(field);
        let text = |field: Vec<u8>| String::from_utf8_lossy(&field).into_owned();
        let conflict = |[table, key, column, expected, found, seq]: [Vec<u8>; 6]| UndoConflict {
            table: text(table),
            key: optional(key),
            column: optional(column).map(text),
            expected: optional(expected),
            found: optional(found),
            seq: seq.try_into().ok().map(|bytes| Seq(i64::from_ne_bytes(bytes))),
        };
        self.spool.read(&mut self.place).map(|record| record.map(conflict)).transpose()
    }
}
