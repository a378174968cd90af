//! Finds what DDL did to a table's rows, which no log tells, by reading the table just before and just after it.

use std::cmp::Ordering;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::losses::{Loss, LossKind};
use super::request::{ScriptOptions, advice};
use super::rewind::{Rewinder, Rewound};
use super::routes::Route;
use crate::query::lineage::LineageVersion;
use crate::query::{Source, TableAt, TableRows};
use crate::render::StepKind;

/// This is a row with the columns of its destination, and the key under which it was stored.
struct KeyedRow {
    key: Vec<u8>,
    row: Vec<u8>,
}

fn next_row(rows: &mut TableRows, route: &Route) -> Result<Option<KeyedRow>> {
    let Some(stored) = rows.next_stored()? else { return Ok(None) };
    Ok(Some(KeyedRow { key: stored.key.to_vec(), row: route.row(&stored.to_object()?)? }))
}

pub struct LostRows<'a> {
    pub source: &'a Source,
    pub options: ScriptOptions,
    pub loss: &'a Loss,
}

/// This is given each step, with the route of the rows that it is about.
pub type StepSink<'a> = &'a mut dyn FnMut(&Route, Rewound) -> Result<()>;

impl LostRows<'_> {
    pub fn rewind(&self, rewinder: &mut Rewinder<'_, '_>, sink: StepSink<'_>) -> Result<()> {
        let loss = self.loss;
        if !loss.took_data() {
            return Ok(());
        }
        let mut old_rows = self.rows(&loss.old, loss.transaction.after, "before")?;
        let route = rewinder.route(loss.old.range.id)?;
        if let Some(obstacle) = &route.obstacle {
            return Err(obstacle.clone());
        }
        let LossKind::Values { new, .. } = &loss.kind else {
            while let Some(KeyedRow { key, row }) = next_row(&mut old_rows, &route)? {
                sink(&route, rewinder.row(&route, StepKind::LostRow, &key, loss.seq, (Some(row), None))?)?;
            }
            return Ok(());
        };
        let old = &loss.old.layout;
        if old.version.keyspace != new.layout.version.keyspace {
            let detail = format!(
                "The ALTER at {} also changed the table's key, so the rows before it cannot be matched with \
                    the rows after it.",
                self.when()
            );
            return Err(self.options.refusal(&old.version.name, detail, advice::SIDE_BY_SIDE));
        }
        // A row whose key the ALTER changed, as it may where there is none, reads as one row gone and another new.
        let definition = &new.layout.version.definition;
        let is_retyped = |&slot: &usize| {
            definition.column(old.column(slot).id).is_some_and(|new| !ddl::keeps_every_value(old.column(slot), new))
        };
        let may_move_rows = if old.has_key() {
            old.key.iter().any(is_retyped)
        } else {
            Vec::from_iter(0..old.indexes.len()).iter().any(is_retyped)
        };
        let removal = if may_move_rows { StepKind::Replacement } else { StepKind::LostRow };

        // The new rows go first, since they may hold unique values that the old ones need.
        let new_route = rewinder.route(new.range.id)?;
        if may_move_rows {
            self.pair(new, &route, &new_route, &mut |old, new| match (old, new) {
                (None, Some(KeyedRow { key, row })) => {
                    sink(&new_route, rewinder.row(&new_route, removal, &key, loss.seq, (None, Some(row)))?)
                }
                _ => Ok(()),
            })?;
        }
        // Without a key, a statement finds its row by the values that are known. If some are not, it cannot tell the
        // row that it has restored from an equal one that it has not.
        let needs_distinct_rows = !route.target.has_key() && !route.unknown.is_empty();
        let mut row_hashes = FxHashSet::default();
        self.pair(new, &route, &new_route, &mut |old, new| match (old, new) {
            (Some(_), Some(new)) if needs_distinct_rows && !row_hashes.insert(xxh3_128(&new.row)) => {
                let detail = "The table has no key, and some of its rows differ only in the values that were lost.";
                Err(self.options.refusal(&route.target.version.name, detail, advice::SIDE_BY_SIDE))
            }
            (Some(old), Some(new)) => sink(&route, rewinder.values(&route, &old.key, loss.seq, &old.row, new.row)?),
            (Some(KeyedRow { key, row }), None) => {
                sink(&route, rewinder.row(&route, removal, &key, loss.seq, (Some(row), None))?)
            }
            (None, _) => Ok(()),
        })
    }

    /// Shows `visit` the rows that each key has before the `ALTER` and after it.
    fn pair(
        &self,
        new: &LineageVersion,
        old_route: &Route,
        new_route: &Route,
        visit: &mut dyn FnMut(Option<KeyedRow>, Option<KeyedRow>) -> Result<()>,
    ) -> Result<()> {
        let mut old_rows = self.rows(&self.loss.old, self.loss.transaction.after, "before")?;
        let mut new_rows = self.rows(new, self.loss.transaction.last, "after")?;
        let mut old = next_row(&mut old_rows, old_route)?;
        let mut new = next_row(&mut new_rows, new_route)?;
        loop {
            let order = match (&old, &new) {
                (None, None) => return Ok(()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) => old.key.cmp(&new.key),
            };
            let before =
                if order.is_le() { std::mem::replace(&mut old, next_row(&mut old_rows, old_route)?) } else { None };
            let after =
                if order.is_ge() { std::mem::replace(&mut new, next_row(&mut new_rows, new_route)?) } else { None };
            visit(before, after)?;
        }
    }

    fn when(&self) -> String {
        self.source.describe(self.loss.seq)
    }

    /// `side` is `before` or `after`.
    fn rows(&self, version: &LineageVersion, moment: Seq, side: &str) -> Result<TableRows> {
        let explain = |error: Error| {
            if error.code != ErrorCode::Refused {
                return error;
            }
            let statement = self.loss.statement();
            let detail = format!(
                "The table's rows just {side} the {statement} at {} are not known. {}",
                self.when(),
                error.detail
            );
            let hint = if side == "before" {
                advice::FROM_A_DUMP.to_owned()
            } else {
                format!(
                    "If the table is being copied, wait with mysql_cdc.sync() and try again. Otherwise, {}",
                    advice::SIDE_BY_SIDE
                )
            };
            self.options.refusal(&version.layout.version.name, detail, &hint)
        };
        let table = TableAt::of(self.source, version.layout.clone(), moment, &moment.to_string());
        Ok(TableRows::all(table.map_err(explain)?))
    }
}
