//! Counts the rows of an event from its table map alone.

use super::agreement::Extent::{self, Fixed, Prefixed};
use super::cursor::{Bitmap, Cursor};
use super::table_map::Layout;
use super::temporal::Temporal;
use super::{RowsEvent, RowsKind, TableMap, decimal};

pub struct RowCounter {
    extents: Vec<Extent>,
    documents: usize,
}

impl RowCounter {
    /// `None` if the map does not give the size of every value.
    pub fn new(map: &TableMap) -> Option<Self> {
        let layouts = || map.columns.iter().flatten().map(|column| column.layout);
        let extent = |layout| {
            Some(match layout {
                Layout::Integer { bytes } | Layout::Enum { bytes } | Layout::Set { bytes } => Fixed(bytes.into()),
                Layout::Decimal { precision, scale } => Fixed(decimal::size(precision, scale)),
                Layout::Float => Fixed(4),
                Layout::Double => Fixed(8),
                Layout::Bit { bits } => Fixed(bits.div_ceil(8).into()),
                Layout::Year => Fixed(1),
                Layout::Date => Fixed(3),
                Layout::Temporal { shape, digits } => Fixed(Temporal { shape, digits, old: false }.size()),
                Layout::OldTemporal { .. } if map.server.is_mariadb() => return None,
                Layout::OldTemporal { shape } => Fixed(Temporal { shape, digits: 0, old: true }.size()),
                Layout::Char { bytes } | Layout::VarChar { bytes, .. } => Prefixed(if bytes > 255 { 2 } else { 1 }),
                Layout::Blob { length_bytes, .. }
                | Layout::Json { length_bytes }
                | Layout::Geometry { length_bytes }
                | Layout::Vector { length_bytes } => Prefixed(length_bytes.into()),
            })
        };
        let documents = layouts().filter(|layout| matches!(layout, Layout::Json { .. })).count();
        map.columns.is_ok().then_some(Self { extents: layouts().map(extent).collect::<Option<_>>()?, documents })
    }

    /// `None` if the event does not fit the map, or its rows take no bytes.
    pub fn count(&self, event: &RowsEvent<'_>) -> Option<u64> {
        (event.width == self.extents.len()).then_some(())?;
        let images =
            event.present.map(|present| (present, (0..event.width).filter(|index| present.has(*index)).count()));
        images.iter().any(|(_, columns)| *columns > 0).then_some(())?;
        let (mut cursor, mut rows) = (Cursor(&event.rows), 0);
        while !cursor.is_empty() {
            self.pass(&mut cursor, images[0])?;
            if event.partial && cursor.packed()? != 0 {
                cursor.bitmap(self.documents)?;
            }
            if event.kind == RowsKind::Update {
                self.pass(&mut cursor, images[1])?;
            }
            rows += 1;
        }
        Some(rows)
    }

    fn pass(&self, cursor: &mut Cursor<'_>, (present, columns): (Bitmap<'_>, usize)) -> Option<()> {
        let nulls = cursor.bitmap(columns)?;
        let extents = self.extents.iter().enumerate().filter(|(index, _)| present.has(*index));
        for (_, (_, extent)) in extents.enumerate().filter(|(place, _)| !nulls.has(*place)) {
            match *extent {
                Fixed(size) => cursor.take(size)?,
                Prefixed(width) => cursor.prefixed(width)?,
            };
        }
        Some(())
    }
}
