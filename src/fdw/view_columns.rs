//! The columns of the views `changes`, `transactions` and `history`, with the types that `sql/50-reading.sql` gives them.

use engine::query::views::{StoredChange, TransactionSummary, ViewField};
use engine::query::{FeedEntry, Source};
use model::error::Result;
use model::progress::Commit;

use crate::ffi::datum::Cell;

/// The part of a row that a column is made of, if that is fetched only on request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnInput {
    Values,
    Commit,
    Statement,
}

type CellMaker<Row> = fn(&Source, &Row) -> Result<Cell<'static>>;

pub struct ViewColumn<Row> {
    pub name: &'static str,
    pub cell: CellMaker<Row>,
    /// A column has a field if a scan can use conditions on it.
    pub field: Option<ViewField>,
    pub input: Option<ColumnInput>,
}

const fn column<Row>(name: &'static str, cell: CellMaker<Row>) -> ViewColumn<Row> {
    ViewColumn { name, cell, field: None, input: None }
}

impl<Row> ViewColumn<Row> {
    const fn is(self, field: ViewField) -> Self {
        Self { field: Some(field), ..self }
    }

    const fn needs(self, input: ColumnInput) -> Self {
        Self { input: Some(input), ..self }
    }
}

/// These are in the order of the view, whose row type the functions of the feed return.
pub const CHANGES: &[ViewColumn<FeedEntry>] = {
    let column = column::<FeedEntry>;
    &[
        column("source", |source, _| Ok(Cell::text(source.name().to_owned()))).is(ViewField::SourceName),
        column("table_name", |_, row| Ok(Cell::text(row.layout.version.name.to_string()))).is(ViewField::Table),
        column("seq", |_, row| Ok(Cell::BigInt(row.change.seq.0))).is(ViewField::Seq),
        column("txn", |_, row| Ok(Cell::BigInt(row.change.txn.0))).is(ViewField::Txn),
        column("committed_at", |_, row| Ok(time(row.commit.as_deref()))).is(ViewField::Time).needs(ColumnInput::Commit),
        column("op", |_, row| Ok(Cell::text(row.change.op.name()))),
        column("origin", |_, row| Ok(Cell::text(row.change.origin.name()))),
        column("key", |_, row| Ok(Cell::optional(row.key()?, Cell::bytes))).needs(ColumnInput::Values),
        column("before", |_, row| Ok(Cell::optional(row.before()?, Cell::bytes))).needs(ColumnInput::Values),
        column("after", |_, row| Ok(bytes_or_null(row.after().unwrap_or_default()))).needs(ColumnInput::Values),
        column("changed", |_, row| Ok(Cell::optional(row.changed_columns(), Cell::Texts))).needs(ColumnInput::Values),
        column("position", |_, row| Ok(position(row.commit.as_deref()))).needs(ColumnInput::Commit),
        column("gtid", |_, row| Ok(gtid(row.commit.as_deref()))).needs(ColumnInput::Commit),
        column("connection_id", |_, row| Ok(connection_id(row.commit.as_deref()))).needs(ColumnInput::Commit),
        column("ddl_kind", |_, row| Ok(Cell::optional(row.change.op.ddl_kind(), Cell::text))),
        column("statement", |_, row| Ok(Cell::optional(row.statement.as_deref().map(str::to_owned), Cell::text)))
            .needs(ColumnInput::Statement),
    ]
};

pub const TRANSACTIONS: &[ViewColumn<TransactionSummary>] = {
    let column = column::<TransactionSummary>;
    &[
        column("source", |source, _| Ok(Cell::text(source.name().to_owned()))).is(ViewField::SourceName),
        column("txn", |_, row| Ok(Cell::BigInt(row.txn.0))).is(ViewField::Seq),
        column("committed_at", |_, row| Ok(time(row.commit.as_ref()))).is(ViewField::Time).needs(ColumnInput::Commit),
        column("position", |_, row| Ok(position(row.commit.as_ref()))).needs(ColumnInput::Commit),
        column("gtid", |_, row| Ok(gtid(row.commit.as_ref()))).needs(ColumnInput::Commit),
        column("connection_id", |_, row| Ok(connection_id(row.commit.as_ref()))).needs(ColumnInput::Commit),
        column("tables", |_, row| Ok(Cell::Texts(row.tables()))).is(ViewField::Table),
        column("inserts", |_, row| Ok(Cell::BigInt(row.inserts))),
        column("updates", |_, row| Ok(Cell::BigInt(row.updates))),
        column("deletes", |_, row| Ok(Cell::BigInt(row.deletes))),
    ]
};

pub const HISTORY: &[ViewColumn<StoredChange>] = {
    let column = column::<StoredChange>;
    &[
        column("seq", |_, row| Ok(Cell::BigInt(row.0.seq.0))).is(ViewField::Seq),
        column("txn", |_, row| Ok(Cell::BigInt(row.0.txn.0))).is(ViewField::Txn),
        column("source_id", |source, _| Ok(Cell::Int(source.id.0))).is(ViewField::SourceId),
        column("version", |_, row| Ok(Cell::Int(row.0.version.0 as i32))),
        column("op", |_, row| Ok(Cell::Char(row.0.op as u8))),
        column("origin", |_, row| Ok(Cell::Char(row.0.origin as u8))),
        column("key", |_, row| Ok(bytes_or_null(&row.0.key))).needs(ColumnInput::Values),
        column("image", |_, row| Ok(bytes_or_null(&row.0.image))).needs(ColumnInput::Values),
        column("previous", |_, row| Ok(bytes_or_null(&row.0.previous))).needs(ColumnInput::Values),
    ]
};

fn bytes_or_null(bytes: &[u8]) -> Cell<'static> {
    if bytes.is_empty() { Cell::Null } else { Cell::bytes(bytes.to_vec()) }
}

fn time(commit: Option<&Commit>) -> Cell<'static> {
    Cell::optional(commit, |commit| Cell::Time(commit.time))
}

fn position(commit: Option<&Commit>) -> Cell<'static> {
    Cell::optional(commit, |commit| Cell::text(commit.place.position.to_string()))
}

fn gtid(commit: Option<&Commit>) -> Cell<'static> {
    Cell::optional(commit.and_then(Commit::gtid), |gtid| Cell::text(gtid.to_string()))
}

fn connection_id(commit: Option<&Commit>) -> Cell<'static> {
    Cell::optional(commit.and_then(|commit| commit.connection_id), |id| Cell::BigInt(id.into()))
}
