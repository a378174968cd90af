//! Tells which of the chosen DDL lost something. Only that DDL is undone.

use std::collections::BTreeSet;

use model::change::{Change, Op, Seq};
use model::details::Trigger;
use model::error::Result;
use model::schema::Column;
use model::version::{SchemaState, TableId};

use super::definition::DefinitionSql;
use super::notes::ScriptNotes;
use super::request::{ScriptOptions, advice};
use super::stored::transaction_of;
use super::succession::TableSuccession;
use crate::history::SeqRange;
use crate::query::Source;
use crate::query::coverage::through_cleared_doubts;
use crate::query::lineage::LineageVersion;

/// This is what one DDL statement took from one table.
pub struct Loss {
    pub seq: Seq,
    pub transaction: SeqRange,
    /// This is the table's last version before the statement.
    pub old: LineageVersion,
    pub kind: LossKind,
}

pub enum LossKind {
    Table,
    AllRows,
    Triggers(Vec<Trigger>),
    /// An `ALTER` dropped columns. If it `rewrote`, values or rows may differ too.
    Values {
        new: LineageVersion,
        rewrote: bool,
    },
}

impl Loss {
    pub fn took_data(&self) -> bool {
        !matches!(self.kind, LossKind::Triggers(_))
    }

    pub fn statement(&self) -> &'static str {
        match self.kind {
            LossKind::Table => "DROP",
            LossKind::AllRows => "TRUNCATE",
            LossKind::Triggers(_) => "DROP TRIGGER",
            LossKind::Values { .. } => "ALTER",
        }
    }
}

/// Returns the tables whose `DROP` is undone. A table that the chosen changes also created is best left dropped.
pub fn revived_tables(source: &Source, ddl: &[Change<Vec<u8>>]) -> BTreeSet<TableId> {
    let tables_with = |op| {
        let changes = ddl.iter().filter(|change| change.op == op);
        BTreeSet::from_iter(changes.map(|change| source.history.layout(change.version).version.table))
    };
    &tables_with(Op::Drop) - &tables_with(Op::Create)
}

/// Returns the losses in the order of their seqs.
pub fn find(
    source: &Source,
    options: ScriptOptions,
    ddl: &[Change<Vec<u8>>],
    succession: &mut TableSuccession,
    notes: &mut ScriptNotes,
) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for change in ddl {
        let name = &source.history.layout(change.version).version.name.clone();
        let when = source.describe(change.seq);
        match loss_of(source, change, succession)? {
            Some(loss) if !options.is_replay => losses.push(loss),
            Some(loss) if loss.took_data() => {
                let detail = format!("The {} at {when} removed rows or values from the table.", loss.statement());
                source.refuse(options.refusal(name, detail, advice::LEAVE_OUT))?;
            }
            _ => {
                let statement = change.op.ddl_kind().unwrap_or_default().to_uppercase();
                notes.add(format!("The {statement} of {name} at {when} lost no data, and is left as it is."));
            }
        }
    }
    Ok(losses)
}

fn loss_of(source: &Source, change: &Change<Vec<u8>>, succession: &mut TableSuccession) -> Result<Option<Loss>> {
    let layout = source.history.layout(change.version);
    let transaction = transaction_of(source, change.seq)?;
    let versions = succession.versions_of(layout.version.table);
    let Some(own) = versions.iter().find(|version| version.range.id == change.version).cloned() else {
        return Ok(None);
    };
    let (old, kind) = match (change.op, succession.previous(&layout)) {
        (Op::Drop, _) => (own, LossKind::Table),
        (Op::Truncate, Some(old)) => (old, LossKind::AllRows),
        (Op::Alter | Op::Rename, Some(old)) if old.range.captured && own.range.captured => {
            let is_dropped = |column: &Column| layout.version.definition.column(column.id).is_none();
            let rewrote = has_rewritten(source, &old, &own, transaction);
            let mut triggers = DefinitionSql::new(&old.layout.version).triggers().to_vec();
            triggers.retain(|trigger| !DefinitionSql::new(&layout.version).triggers().contains(trigger));
            if rewrote || old.layout.version.definition.columns.iter().any(is_dropped) {
                (old, LossKind::Values { new: own, rewrote })
            } else if !triggers.is_empty() {
                (old, LossKind::Triggers(triggers))
            } else {
                return Ok(None);
            }
        }
        _ => return Ok(None),
    };
    Ok(Some(Loss { seq: change.seq, transaction, old, kind }))
}

/// A statement that may have changed stored values ends the table's span. So does one that gives the table another
/// key, but then the next span starts with the same rows.
fn has_rewritten(source: &Source, old: &LineageVersion, new: &LineageVersion, transaction: SeqRange) -> bool {
    let table = new.range.table;
    let is_known = new.layout.version.schema_state == SchemaState::Known;
    let Some(span) = source.history.span_at(table, transaction.after) else { return !is_known };
    if !is_known && !span.holds(transaction.after) {
        return true;
    }
    let has_ended = through_cleared_doubts(source, span).until.is_some_and(|end| transaction.contains(end));
    let has_moved = old.layout.version.keyspace != new.layout.version.keyspace
        && source.history.span_at(table, transaction.last).is_some_and(|next| next.copied == Some(next.opened));
    has_ended && !has_moved
}
