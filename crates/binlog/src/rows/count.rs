//! Counts the rows of an event from its table map alone, for a user who has no definition of the table.

use model::server::Server;

use super::column::ColumnLayout;
use super::event::{RowsEvent, RowsKind};
use super::table_map::TableMap;
use super::temporal::Temporal;
use super::walker::{Framing, RowWalker};

pub struct RowCounter {
    framings: Vec<Framing>,
}

impl RowCounter {
    /// Returns `None` if the map does not give the size of every value.
    pub fn new(map: &TableMap) -> Option<Self> {
        let columns = map.columns.as_ref().ok()?;
        let framings = columns.iter().map(|column| framing(column.layout, map.server)).collect::<Option<_>>()?;
        Some(Self { framings })
    }

    /// Returns `None` if the event does not fit the map, or if its rows take no bytes.
    pub fn count(&self, event: &RowsEvent<'_>) -> Option<u64> {
        let mut walker = RowWalker::new(&self.framings, event).ok()?;
        let mut rows = 0;
        while walker.has_more_rows() {
            if event.kind != RowsKind::Insert {
                walker.before_image(|_, _| {}).ok()?;
            }
            if event.kind != RowsKind::Delete {
                let options = walker.value_options().ok()?;
                walker.after_image(options, |_, _| {}).ok()?;
            }
            rows += 1;
        }
        Some(rows)
    }
}

fn framing(layout: ColumnLayout, server: Server) -> Option<Framing> {
    match layout {
        // Only on MariaDB can an old temporal type have a fraction, so on MySQL its size is known.
        ColumnLayout::OldTemporal { shape } if !server.is_mariadb() => {
            Some(Framing::of_temporal(Temporal { shape, digits: 0, old: true }))
        }
        _ => Framing::of(layout),
    }
}
