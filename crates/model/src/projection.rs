//! A row stored under one version, as it reads under another. DDL moves no stored data: it is applied here.

use std::borrow::Cow;

use super::charset::Charset;
use super::jsonb::{Cells, Container, Kind, TooLarge, Value, write_json, write_object};
use super::layout::Layout;
use super::schema::{Column, Type};

#[derive(Debug)]
enum Source {
    Slot(usize),
    Widened(usize, Widening),
    /// The row is older than the column.
    Fill(Kind, Vec<u8>),
}

#[derive(Debug)]
enum Widening {
    Scale(u8),
    Fraction(u8),
    /// Shows only in text that is kept as bytes.
    Charset(Charset, Charset),
}

/// Has one source for each slot of the target.
#[derive(Debug)]
pub struct Projection {
    sources: Vec<Source>,
    identity: bool,
}

impl Projection {
    pub fn new(from: &Layout, to: &Layout) -> Self {
        Self::by(from, to, |column| from.slot(column.id))
    }

    /// Like [`Self::new`], but a column that was dropped and added again reads as the one that had its name.
    pub fn through_namesakes(from: &Layout, to: &Layout) -> Self {
        Self::by(from, to, |column| from.slot_for(column, to))
    }

    fn by(from: &Layout, to: &Layout, slot_in_from: impl Fn(&Column) -> Option<usize>) -> Self {
        let source = |column: &Column| match slot_in_from(column) {
            Some(slot) => Widening::between(&from.column(slot).kind, &column.kind)
                .map_or(Source::Slot(slot), |widening| Source::Widened(slot, widening)),
            None => {
                let mut bytes = Vec::new();
                let kind = column.fill.as_deref().and_then(|fill| write_json(fill, &mut bytes));
                Source::Fill(kind.unwrap_or(Kind::Null), bytes)
            }
        };
        let sources: Vec<_> = to.columns().map(source).collect();
        let identity = from.columns().map(|column| &column.name).eq(to.columns().map(|column| &column.name))
            && sources.iter().enumerate().all(|(slot, source)| matches!(source, Source::Slot(from) if *from == slot));
        Self { sources, identity }
    }

    /// Whether a row of `to` still tells all that the same row of `from` did.
    pub fn is_reversible(from: &Layout, to: &Layout) -> bool {
        let unwidened = |old: &Column| {
            to.slot(old.id).is_some_and(|slot| Widening::between(&old.kind, &to.column(slot).kind).is_none())
        };
        from.columns().all(unwidened)
    }

    /// The value of one slot of the target.
    pub fn value<'a>(&'a self, row: &'a [u8], slot: usize, scratch: &'a mut Vec<u8>) -> Value<'a> {
        match &self.sources[slot] {
            Source::Slot(from) => Container(row).value(*from),
            Source::Fill(kind, bytes) => Value { kind: *kind, bytes },
            Source::Widened(from, widening) => {
                let value = Container(row).value(*from);
                scratch.clear();
                widening.write(value, scratch).map_or(value, |kind| Value { kind, bytes: scratch })
            }
        }
    }

    pub fn row<'a>(&self, row: Cow<'a, [u8]>, to: &Layout) -> Result<Cow<'a, [u8]>, TooLarge> {
        if self.identity {
            return Ok(row);
        }
        let (mut cells, mut scratch, mut out) = (Cells::default(), Vec::new(), Vec::new());
        (0..self.sources.len()).for_each(|slot| cells.push(self.value(&row, slot, &mut scratch)));
        to.write_row(&cells, &mut out)?;
        Ok(out.into())
    }
}

impl Widening {
    fn between(from: &Type, to: &Type) -> Option<Self> {
        // After a heal, a value that it left alone may be stored under any type.
        match (from, to) {
            _ if from == to => None,
            (&Type::Decimal { scale: old, .. }, &Type::Decimal { scale, .. }) if old >= scale => None,
            (_, &Type::Decimal { scale, .. }) => (scale > 0).then_some(Self::Scale(scale)),
            (_, &(Type::Time { digits } | Type::DateTime { digits } | Type::Timestamp { digits })) => {
                (digits > 0).then_some(Self::Fraction(digits))
            }
            _ => {
                let (old, new) = (from.charset()?, to.charset()?);
                (old != new).then(|| Self::Charset(old.clone(), new.clone()))
            }
        }
    }

    /// `None` leaves the value as it is.
    fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Option<Kind> {
        match self {
            Self::Scale(scale) => Some(
                value
                    .as_number()
                    .filter(|number| number.scale < (*scale).into())?
                    .write_with_scale((*scale).into(), out),
            ),
            Self::Fraction(digits) => {
                let text = value.as_str()?;
                let (time, zone) = text.split_at(text.trim_end_matches('Z').len());
                let (seconds, fraction) = time.split_once('.').unwrap_or((time, ""));
                out.extend(format!("{seconds}.{fraction:0<width$}{zone}", width = usize::from(*digits)).bytes());
                Some(Kind::String)
            }
            Self::Charset(old, new) => {
                let stored = hex::decode(value.escaped("$bytes")?.strip_prefix("\\x")?).ok()?;
                let recoded = format!("\\x{}", hex::encode(new.encode(&old.decode(&stored)?)?));
                write_object([("$bytes", Value::string(&recoded))].into_iter(), out).ok().map(|()| Kind::Container)
            }
        }
    }
}
