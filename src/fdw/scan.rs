//! One scan of a foreign table.

use std::cell::RefCell;
use std::rc::Rc;

use engine::history::SourceId;
use engine::query::{TableAt, TableRows};
use model::change::Seq;
use model::error::Result;
use pgrx::pg_sys::{self, Oid};

use super::access::{Estimate, Narrowing, Restriction, RowScan};
use super::binding::ForeignTable;
use super::convert::Converter;
use super::pushdown::{self, KeyCondition};
use crate::caller::parse_moment;
use crate::ffi::datum::Cell;
use crate::ffi::settings;

/// What each moment means in one statement, so that all its scans agree.
pub type Moments = Rc<RefCell<Vec<(SourceId, String, Seq)>>>;

pub struct TableScan {
    foreign: ForeignTable,
    slots: Vec<Option<usize>>,
    /// The needed attributes that exist at the moment, with their slots.
    columns: Vec<(usize, usize, Converter)>,
    rows: TableRows,
    scratch: Vec<u8>,
}

impl ForeignTable {
    pub fn moment(&self) -> String {
        self.option("as_of").map_or_else(settings::as_of, str::to_owned)
    }

    /// A plan may be used at any moment, so this is only a guide: the scan looks at the key again.
    pub fn estimate(&self) -> Result<Estimate> {
        let source = self.source()?;
        let Some(layout) = self.reference(&source)? else { return Ok(Estimate::default()) };
        let attribute = |&slot: &usize| {
            let name = layout.column(slot).name.to_lowercase();
            self.columns
                .iter()
                .position(|column| column.as_ref().is_some_and(|column| column.remote.to_lowercase() == name))
        };
        let key: Vec<_> = layout.key.iter().map_while(attribute).collect();
        let rows =
            source.history.table_summary(layout.version.table).map_or(0, |summary| summary.estimated_rows.max(0));
        let is_whole_key = layout.has_key() && key.len() == layout.key.len();
        let narrowing = if is_whole_key { Narrowing::WholeKey } else { Narrowing::PartOfKey };
        Ok(Estimate { rows: rows as f64, key, sortable: Vec::new(), narrowing })
    }

    pub fn open(self, moment: &str, moments: &Moments, needed: impl Fn(usize) -> bool) -> Result<TableScan> {
        let (source, target) = (self.source()?, parse_moment(moment)?);
        let known =
            moments.borrow().iter().find(|(id, text, _)| *id == source.id && text == moment).map(|(.., seq)| *seq);
        let seq = known.map_or_else(|| target.resolve(&source), Ok)?;
        moments.borrow_mut().extend(known.is_none().then(|| (source.id, moment.to_owned(), seq)));
        let table = self.at(&source, seq, &target.text)?;
        self.open_at(table, needed)
    }

    pub fn open_at(self, table: TableAt, needed: impl Fn(usize) -> bool) -> Result<TableScan> {
        let slots = self.slots(&table.source, &table.layout)?;
        let columns = self.columns.iter().zip(&slots).enumerate().filter(|(attribute, _)| needed(*attribute));
        let columns = columns.filter_map(|(attribute, (column, slot))| {
            let (column, slot) = (column.as_ref()?, (*slot)?);
            let (name, from) =
                (format!("\"{}\" of foreign table \"{}\"", column.name, self.name), &table.layout.column(slot).kind);
            Some((attribute, slot, Converter::new(name, from.clone(), (column.kind, column.typmod))))
        });
        let columns: Vec<_> = columns.collect();
        let rows = TableRows::all(table).with_slots(columns.iter().map(|(_, slot, _)| *slot));
        Ok(TableScan { columns, slots, foreign: self, rows, scratch: Vec::new() })
    }
}

impl TableScan {
    pub fn width(&self) -> usize {
        self.slots.len()
    }
}

impl RowScan for TableScan {
    fn moment(&self) -> Option<Seq> {
        Some(self.rows.table.rule.moment)
    }

    fn restrict(&mut self, restrictions: Vec<Restriction>) -> Vec<usize> {
        let conditions = restrictions.into_iter().filter_map(|(attribute, relation, operands)| {
            let column = self.foreign.columns.get(attribute)?.as_ref()?;
            let kind = if column.typmod < 0 || column.kind == pg_sys::NUMERICOID { column.kind } else { Oid::INVALID };
            Some(KeyCondition { slot: self.slots[attribute]?, kind, relation, operands })
        });
        let layout = self.rows.table.layout.clone();
        let (ranges, used) = pushdown::ranges(&layout, &conditions.collect::<Vec<_>>());
        self.rows.restart(ranges);
        layout.key[..used].iter().filter_map(|&slot| self.slots.iter().position(|known| *known == Some(slot))).collect()
    }

    fn next(&mut self, set: &mut dyn FnMut(usize, Cell<'_>)) -> Result<bool> {
        let Some(row) = self.rows.next_stored()? else { return Ok(false) };
        for (attribute, slot, converter) in &mut self.columns {
            set(*attribute, converter.convert(row.projection.value(row.image, *slot, &mut self.scratch)));
        }
        Ok(true)
    }
}
