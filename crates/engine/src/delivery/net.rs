//! The net effect of many changes on one table: at most one write for each row.
//!
//! Only what a key's first change found and what its last change left matter:
//!
//! | found | left | table with a key | table without one |
//! |---|---|---|---|
//! | nothing | nothing | no write | no write |
//! | nothing | a row | insert | insert |
//! | a row | nothing | remove | remove the row that was found |
//! | a row | a row | replace | remove the row that was found, and insert |

use std::borrow::Cow;
use std::ops::Range;

use model::change::{Change, Op, Seq};
use model::jsonb::TooLarge;
use model::key::KeyHead;

use super::row_versions::{EndedVersion, NewVersion, VersionBound, VersionWrites};

/// These are whole rows, to be written in the order of the fields.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Writes {
    /// These rows are found by their key, or else by all their values.
    pub removed: Vec<Vec<u8>>,
    /// Each takes the place of the row with its key, if there is one.
    pub replaced: Vec<Vec<u8>>,
    /// No row of the target has the key of any of these.
    pub inserted: Vec<Vec<u8>>,
}

struct PendingChange {
    /// The range lies in the buffer of all keys.
    key: Range<usize>,
    txn: Seq,
    /// This is the row that the change found. For a table with a key it is empty, as only its presence matters.
    found: Option<Vec<u8>>,
    image: Vec<u8>,
    leaves_row: bool,
}

/// This gathers the changes of one table until their net effect is taken.
pub struct NetChanges {
    has_key: bool,
    /// Whether the target is known to hold what each change found.
    is_exact: bool,
    changes: Vec<PendingChange>,
    keys: Vec<u8>,
}

impl NetChanges {
    pub fn new(has_key: bool, is_exact: bool) -> Self {
        Self { has_key, is_exact, changes: Vec::new(), keys: Vec::new() }
    }

    /// Adds a change, and returns the bytes that it takes. Changes must come in the order of their `Seq`s. `project`
    /// gives a row the columns of all the others.
    pub fn add(
        &mut self,
        change: Change<&[u8]>,
        project: impl Fn(Cow<'_, [u8]>) -> Result<Vec<u8>, TooLarge>,
    ) -> Result<usize, TooLarge> {
        let is_new = matches!(change.op, Op::Insert | Op::Rekey | Op::Snapshot);
        let found = if !self.has_key {
            change.before()?.map(&project).transpose()?
        } else if is_new && self.is_exact {
            None
        } else {
            Some(Vec::new())
        };
        let size =
            size_of::<PendingChange>() + change.key.len() + change.image.len() + found.as_ref().map_or(0, Vec::len);
        let key = self.keys.len()..self.keys.len() + change.key.len();
        self.keys.extend_from_slice(change.key);
        let image = project(change.image.into())?;
        self.changes.push(PendingChange { key, txn: change.txn, found, image, leaves_row: change.op.leaves_row() });
        Ok(size)
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Shows `take` the changes of each key, in their order. The keys come in order too, which is quickest for an index.
    fn take_by_key(&mut self, mut take: impl FnMut(&mut [PendingChange])) {
        let keys = std::mem::take(&mut self.keys);
        let key_of = |change: &PendingChange| &keys[change.key.clone()];
        let mut changes = std::mem::take(&mut self.changes);
        // The heads lie side by side in memory, so few keys have to be fetched and compared.
        changes.sort_by_cached_key(|change| (KeyHead::of(key_of(change)), key_of(change)));
        for of_key in changes.chunk_by_mut(|a, b| key_of(a) == key_of(b)) {
            take(of_key);
        }
    }

    /// Returns what each transaction left of each key. `bound_of` is asked for the transactions in their order.
    pub fn take_versions(&mut self, mut bound_of: impl FnMut(Seq) -> VersionBound) -> VersionWrites {
        let mut bounds = Vec::new();
        for transaction in self.changes.chunk_by(|a, b| a.txn == b.txn) {
            bounds.push((transaction[0].txn, bound_of(transaction[0].txn)));
        }
        let bound = |txn: Seq| bounds[bounds.partition_point(|(other, _)| *other < txn)].1;
        let mut writes = VersionWrites::default();
        let has_key = self.has_key;
        self.take_by_key(|of_key| {
            if let Some(found) = of_key[0].found.take() {
                let row = if has_key { of_key[0].image.clone() } else { found };
                writes.ended.push(EndedVersion { row, to: bound(of_key[0].txn) });
            }
            for index in 0..of_key.len() {
                let next_txn = of_key.get(index + 1).map(|next| next.txn);
                let change = &mut of_key[index];
                if change.leaves_row && next_txn != Some(change.txn) {
                    let row = std::mem::take(&mut change.image);
                    writes.new.push(NewVersion { row, from: bound(change.txn), to: next_txn.map(bound) });
                }
            }
        });
        writes
    }

    /// Returns what all the changes together left of each key.
    pub fn take(&mut self) -> Writes {
        let has_key = self.has_key;
        let mut writes = Writes::default();
        self.take_by_key(|of_key| {
            let found = of_key[0].found.take();
            let last = &mut of_key[of_key.len() - 1];
            let image = std::mem::take(&mut last.image);
            match (found, last.leaves_row) {
                (None, false) => {}
                (None, true) => writes.inserted.push(image),
                (Some(_), true) if has_key => writes.replaced.push(image),
                (Some(_), false) if has_key => writes.removed.push(image),
                (Some(found), leaves_row) => {
                    writes.removed.push(found);
                    if leaves_row {
                        writes.inserted.push(image);
                    }
                }
            }
        });
        writes
    }
}

#[cfg(test)]
mod tests {
    use model::change::Origin;
    use model::version::VersionId;

    use super::*;

    fn net(is_exact: bool, changes: &[(Op, &str)]) -> [String; 3] {
        let mut net = NetChanges::new(true, is_exact);
        for &(op, row) in changes {
            let image = row.as_bytes();
            let change = Change {
                seq: Seq(1),
                txn: Seq(1),
                version: VersionId(1),
                op,
                origin: Origin::Binlog,
                key: &image[..1],
                image,
                previous: &[],
            };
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
