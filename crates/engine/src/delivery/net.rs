//! The net effect of many changes on one table: at most one write for each row.

use std::borrow::Cow;

use model::change::{Change, Op};
use model::jsonb::TooLarge;

/// Whole rows, to be written in this order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Writes {
    /// Found by their key, or else by all their values.
    pub removed: Vec<Vec<u8>>,
    /// Each takes the place of the row with its key, if there is one.
    pub replaced: Vec<Vec<u8>>,
    /// No row has their key.
    pub inserted: Vec<Vec<u8>>,
}

struct Entry {
    key: Vec<u8>,
    /// The row that the change found. Of a table with a key it is empty, as only its presence matters.
    found: Option<Vec<u8>>,
    image: Vec<u8>,
    leaves_row: bool,
}

pub struct Net {
    has_key: bool,
    /// Whether the target is known to hold what each change found.
    is_exact: bool,
    entries: Vec<Entry>,
}

impl Net {
    pub fn new(has_key: bool, is_exact: bool) -> Self {
        Self { has_key, is_exact, entries: Vec::new() }
    }

    /// In the order of their `Seq`s. `project` gives a row the columns of all the others. Returns the bytes that it takes.
    pub fn add(
        &mut self,
        change: Change<&[u8]>,
        project: impl Fn(Cow<'_, [u8]>) -> Result<Vec<u8>, TooLarge>,
    ) -> Result<usize, TooLarge> {
        let is_new = matches!(change.op, Op::Insert | Op::Rekey | Op::Snapshot);
        let found = match self.has_key {
            true => (!is_new || !self.is_exact).then(Vec::new),
            false => change.before()?.map(&project).transpose()?,
        };
        let size = size_of::<Entry>() + change.key.len() + change.image.len() + found.as_ref().map_or(0, Vec::len);
        let (key, image) = (change.key.to_vec(), project(change.image.into())?);
        self.entries.push(Entry { key, found, image, leaves_row: change.op.leaves_row() });
        Ok(size)
    }

    /// Each list is in the order of the keys, which is the quickest for an index.
    pub fn take(&mut self) -> Writes {
        let (mut entries, mut writes) = (std::mem::take(&mut self.entries), Writes::default());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        for changes in entries.chunk_by_mut(|a, b| a.key == b.key) {
            let (found, last) = (changes[0].found.take(), &mut changes[changes.len() - 1]);
            let image = std::mem::take(&mut last.image);
            match (found, last.leaves_row) {
                (None, false) => {}
                (None, true) => writes.inserted.push(image),
                (Some(_), true) if self.has_key => writes.replaced.push(image),
                (Some(_), false) if self.has_key => writes.removed.push(image),
                (Some(found), leaves_row) => {
                    writes.removed.push(found);
                    writes.inserted.extend(leaves_row.then_some(image));
                }
            }
        }
        writes
    }
}

#[cfg(test)]
mod tests {
    use model::change::{Origin, Seq};
    use model::version::VersionId;

    use super::*;

    fn net(is_exact: bool, changes: &[(Op, &str)]) -> [String; 3] {
        let mut net = Net::new(true, is_exact);
        for &(op, row) in changes {
            let (seq, version, origin, image) = (Seq(1), VersionId(1), Origin::Binlog, row.as_bytes());
            let change = Change { seq, txn: seq, version, op, origin, key: &image[..1], image, previous: &[] };
            net.add(change, |row| Ok(row.into())).unwrap();
        }
        let Writes { removed, replaced, inserted } = net.take();
        [removed, replaced, inserted].map(|rows| String::from_utf8(rows.concat()).unwrap())
    }

    #[test]
    fn each_key_is_written_once_as_its_last_change_left_it() {
        use Op::*;
        let changes = [
            (Insert, "b1"),
            (Update, "a1"),
            (Insert, "c1"),
            (Update, "b2"),
            (Delete, "c1"),
            (Rekey, "e1"),
            (Vacate, "d1"),
            (Delete, "a1"),
            (Insert, "a2"),
        ];
        assert_eq!(net(true, &changes), ["d1", "a2", "b2e1"]);
        assert_eq!(net(false, &changes), ["c1d1", "a2b2e1", ""]);
    }
}
