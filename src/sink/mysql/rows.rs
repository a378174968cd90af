//! Rows into the target, many to a statement.
//!
//! A row is replaced by a `DELETE` and an `INSERT`. `REPLACE` and `ON DUPLICATE KEY UPDATE` would each, in silence,
//! undo another row that shares a unique value with it.

use engine::delivery::net::Writes;
use engine::delivery::shape::{TargetColumn, TargetShape};
use engine::render::Unrenderable;
use engine::render::copy::{Copy, Piece};
use model::error::{Error, ErrorCode};
use model::layout::Layout;

use super::MySql;
use crate::sink::Result;
use crate::sink::target::{missing_row, rejected, search_slots, slots, write_or_blame};

/// With many more, MySQL may scan the table in place of looking them up.
const MOST_KEYS: usize = 1000;

/// How the pieces of many rows make one statement.
struct Form {
    opening: String,
    separator: &'static str,
    closing: &'static str,
    most_rows: usize,
    /// Each row must be found.
    is_counted: bool,
}

struct Rendered<'a>(&'a [u8], Piece);

impl AsRef<[u8]> for Rendered<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0
    }
}

fn refusal(detail: String) -> Error {
    Error::new(ErrorCode::Query, "the row cannot be sent", detail, "")
}

impl MySql {
    pub(super) fn write_rows(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        if !self.inspected.contains_key(&shape.name) {
            let inspected = self.existing(&shape.name)?;
            self.inspected.insert(shape.name.clone(), inspected);
        }
        let (table, inspected) = (shape.name.quoted(), &self.inspected[&shape.name]);
        let copy = |columns: Vec<(usize, &TargetColumn)>| {
            Copy::new(&self.dialect, layout, columns.into_iter().map(|(slot, field)| (slot, field.name.clone())))
        };
        let written = shape.fields.iter().filter(|field| !inspected.is_generated(&field.name));
        let (search, all) = (copy(search_slots(shape, layout)?), copy(slots(written, layout)));
        let form = |opening: String, separator, closing, most_rows| Form {
            opening,
            separator,
            closing,
            most_rows,
            is_counted: false,
        };
        let (delete, old) = (format!("DELETE FROM {table} WHERE "), writes.removed.iter().chain(&writes.replaced));
        if shape.key.is_empty() {
            let form = Form { is_counted: self.sink.options.is_exact(), ..form(delete, "", " LIMIT 1", 1) };
            self.send(layout, &form, old, |row| search.identity(row))?;
        } else if search.is_one_integer() {
            let form = form(format!("{delete}{} IN (", search.names()), ",", ")", MOST_KEYS);
            self.send(layout, &form, old, |row| search.values(row))?;
        } else {
            self.send(layout, &form(delete, " OR ", "", MOST_KEYS), old, |row| search.equality(row))?;
        }
        let insert = form(format!("INSERT INTO {table} ({}) VALUES (", all.names()), "),(", ")", usize::MAX);
        self.send(layout, &insert, writes.replaced.iter().chain(&writes.inserted), |row| all.values(row))
    }

    /// A row that is longer than `max_sql_length` goes alone, and so does one that needs strict mode lifted.
    fn send<'a>(
        &mut self,
        layout: &Layout,
        form: &Form,
        rows: impl Iterator<Item = &'a Vec<u8>>,
        render: impl Fn(&[u8]) -> std::result::Result<Piece, Unrenderable>,
    ) -> Result<()> {
        let (limit, frame) =
            (self.sink.options.max_sql_length.min(self.link.max_bytes), form.opening.len() + form.closing.len());
        let (mut batch, mut bytes): (Vec<Rendered<'_>>, _) = (Vec::new(), frame);
        for row in rows {
            let piece =
                render(row).map_err(|why| rejected(layout, row, refusal(format!("The trouble is that {why}."))))?;
            let size = piece.sql.len() + form.separator.len();
            if bytes + size > limit
                || batch.len() == form.most_rows
                || piece.lax
                || batch.last().is_some_and(|last| last.1.lax)
            {
                self.run_batch(layout, form, &std::mem::take(&mut batch))?;
                bytes = frame;
            }
            bytes += size;
            batch.push(Rendered(row, piece));
        }
        self.run_batch(layout, form, &batch)
    }

    fn run_batch(&mut self, layout: &Layout, form: &Form, batch: &[Rendered<'_>]) -> Result<()> {
        write_or_blame(layout, batch, &mut |rows| {
            let pieces = Vec::from_iter(rows.iter().map(|row| row.1.sql.as_str())).join(form.separator);
            let sql = [&form.opening, &pieces, form.closing].concat();
            if sql.len() > self.link.max_bytes {
                return Err(refusal(format!("Its {} bytes are more than the target's max_allowed_packet.", sql.len())));
            }
            let outcome = self.link.write(&sql, rows.iter().any(|row| row.1.lax))?;
            if form.is_counted && outcome.affected < rows.len() as u64 { Err(missing_row()) } else { Ok(()) }
        })
    }
}
