//! Writes rows to the target, many to a statement.
//!
//! A row is replaced by a `DELETE` and an `INSERT`. `REPLACE` and `ON DUPLICATE KEY UPDATE` would each, in silence,
//! undo another row that shares a unique value with it.

use engine::delivery::errors::{missing_row, rejected, write_or_blame};
use engine::delivery::net::Writes;
use engine::delivery::options::SinkOptions;
use engine::delivery::shape::TargetShape;
use engine::delivery::target::{SlottedColumn, search_slots, slots};
use engine::render::Unrenderable;
use engine::render::sink_rows::{SqlFragment, TargetDialect, TargetRowRenderer};
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;

use super::inspection::ShownTable;
use super::link::TargetLink;

/// A `DELETE` has at most so many keys. With many more, MySQL may scan the table in place of looking them up.
const MOST_KEYS: usize = 1000;

/// This says how the fragments of many rows make one statement.
struct StatementForm {
    opening: String,
    separator: &'static str,
    closing: &'static str,
    most_rows: usize,
    must_find_each_row: bool,
}

impl StatementForm {
    fn new(opening: String, separator: &'static str, closing: &'static str, most_rows: usize) -> Self {
        Self { opening, separator, closing, most_rows, must_find_each_row: false }
    }
}

struct RenderedRow<'a> {
    row: &'a [u8],
    fragment: SqlFragment,
}

impl AsRef<[u8]> for RenderedRow<'_> {
    fn as_ref(&self) -> &[u8] {
        self.row
    }
}

fn unsendable(detail: String) -> Error {
    Error::new(ErrorCode::Query, "the row cannot be sent", detail, "")
}

/// This sends rows that have the columns of `layout`.
pub struct RowSender<'a> {
    pub link: &'a mut TargetLink,
    pub dialect: &'a TargetDialect,
    pub options: &'a SinkOptions,
    pub layout: &'a Layout,
}

impl<'a> RowSender<'a> {
    pub fn write(&mut self, shape: &TargetShape, shown: &ShownTable, writes: &Writes) -> Result<()> {
        self.delete(shape, writes.removed.iter().chain(&writes.replaced))?;
        self.insert(shape, shown, writes.replaced.iter().chain(&writes.inserted))
    }

    fn renderer(&self, columns: &[SlottedColumn<'_>]) -> TargetRowRenderer<'a> {
        let names = columns.iter().map(|column| (column.slot, column.field.name.clone()));
        TargetRowRenderer::new(self.dialect, self.layout, names)
    }

    fn delete<'r>(&mut self, shape: &TargetShape, rows: impl Iterator<Item = &'r Vec<u8>>) -> Result<()> {
        let search = self.renderer(&search_slots(shape, self.layout)?);
        let delete = format!("DELETE FROM {} WHERE ", shape.name.quoted());
        if shape.key.is_empty() {
            let mut form = StatementForm::new(delete, "", " LIMIT 1", 1);
            form.must_find_each_row = self.options.is_exact();
            self.send(&form, rows, |row| search.identity(row))
        } else if search.is_one_integer() {
            let form = StatementForm::new(format!("{delete}{} IN (", search.names()), ",", ")", MOST_KEYS);
            self.send(&form, rows, |row| search.values(row))
        } else {
            let form = StatementForm::new(delete, " OR ", "", MOST_KEYS);
            self.send(&form, rows, |row| search.equality(row))
        }
    }

    fn insert<'r>(
        &mut self,
        shape: &TargetShape,
        shown: &ShownTable,
        rows: impl Iterator<Item = &'r Vec<u8>>,
    ) -> Result<()> {
        let written = shape.fields.iter().filter(|field| !shown.is_generated(&field.name));
        let renderer = self.renderer(&slots(written, self.layout));
        let opening = format!("INSERT INTO {} ({}) VALUES (", shape.name.quoted(), renderer.names());
        self.send(&StatementForm::new(opening, "),(", ")", usize::MAX), rows, |row| renderer.values(row))
    }

    /// A row that is longer than `max_sql_length` goes alone, and so does one that needs strict mode lifted.
    fn send<'r>(
        &mut self,
        form: &StatementForm,
        rows: impl Iterator<Item = &'r Vec<u8>>,
        render: impl Fn(&[u8]) -> std::result::Result<SqlFragment, Unrenderable>,
    ) -> Result<()> {
        let limit = self.options.max_sql_length.min(self.link.max_bytes);
        let frame_bytes = form.opening.len() + form.closing.len();
        let mut batch: Vec<RenderedRow<'_>> = Vec::new();
        let mut bytes = frame_bytes;
        for row in rows {
            let fragment = render(row)
                .map_err(|why| rejected(self.layout, row, unsendable(format!("The trouble is that {why}."))))?;
            let size = fragment.sql.len() + form.separator.len();
            let is_full = bytes + size > limit || batch.len() == form.most_rows;
            let follows_lax = batch.last().is_some_and(|last| last.fragment.lax);
            if is_full || fragment.lax || follows_lax {
                self.run_batch(form, &batch)?;
                batch.clear();
                bytes = frame_bytes;
            }
            bytes += size;
            batch.push(RenderedRow { row, fragment });
        }
        self.run_batch(form, &batch)
    }

    fn run_batch(&mut self, form: &StatementForm, batch: &[RenderedRow<'_>]) -> Result<()> {
        write_or_blame(self.layout, batch, &mut |rows| self.run_statement(form, rows))
    }

    fn run_statement(&mut self, form: &StatementForm, rows: &[RenderedRow<'_>]) -> Result<()> {
        let fragments = Vec::from_iter(rows.iter().map(|row| row.fragment.sql.as_str())).join(form.separator);
        let sql = [&form.opening, &fragments, form.closing].concat();
        if sql.len() > self.link.max_bytes {
            return Err(unsendable(format!("Its {} bytes are more than the target's max_allowed_packet.", sql.len())));
        }
        let is_lax = rows.iter().any(|row| row.fragment.lax);
        let outcome = if is_lax { self.link.run_lax(&sql)? } else { self.link.run(&sql)? };
        if form.must_find_each_row && outcome.affected < rows.len() as u64 {
            return Err(missing_row());
        }
        Ok(())
    }
}
