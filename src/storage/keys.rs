//! The history by key. A key's changes may lie in any of the [stripes](model::stripe) of the index, which this merges.

use std::ops::ControlFlow;

use engine::history::{AsOfRule, Claim, KeyIndex, KeyRange, Side, SourceId};
use model::change::{Change, Seq};
use model::stripe::Stripe;
use model::version::KeySpace;
use rustc_hash::FxHashMap;

use super::columns::history;
use super::lane::Lane;
use super::partitions::{bound, read_change, scan_partition};
use crate::ffi::datum::Cell;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::{Address, Scan, Visibility};

/// The stripes that hold anything of a key space. Most key spaces have one. It is true of all that was written before
/// it was found.
#[derive(Clone, Copy)]
pub struct UsedStripes([bool; Stripe::ALL.len()]);

impl UsedStripes {
    fn iter(self) -> impl Iterator<Item = Stripe> {
        Stripe::ALL.into_iter().zip(self.0).filter_map(|(stripe, is_used)| is_used.then_some(stripe))
    }
}

/// What the index entries of one key tell, without a look at the rows.
enum IndexVerdict {
    NoClaim,
    /// This entry has the greatest claim. But it may be of a transaction that never committed, or of a row that was
    /// rewritten or freed.
    Candidate(Address),
    /// The key has too many entries to go through, or the best one has no address.
    Unknown,
}

/// It sees all stripes as of one instant, and must be opened again for what was written since.
pub struct StripedKeyIndex {
    scan: Scan,
    stripes_by_keyspace: FxHashMap<Vec<u8>, UsedStripes>,
}

impl StripedKeyIndex {
    pub fn open(source: SourceId, visibility: Visibility) -> Self {
        Self { scan: scan_partition(source, "history", "key", visibility), stripes_by_keyspace: FxHashMap::default() }
    }

    /// The stripes of the key space that the key starts with.
    pub fn used_stripes(&mut self, key: &[u8]) -> UsedStripes {
        let keyspace = KeySpace::prefix_of(key);
        if let Some(known) = self.stripes_by_keyspace.get(keyspace) {
            return *known;
        }
        let range = KeyRange::with_prefix(keyspace.to_vec());
        let used = UsedStripes(Stripe::ALL.map(|stripe| Lane::start(&self.scan, stripe, &range).key().is_some()));
        self.stripes_by_keyspace.insert(range.from, used);
        used
    }

    /// The key's nearest visible change on one side of a seq.
    fn find(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<(Seq, Address)> {
        let mut stored_key = Vec::new();
        let in_each_stripe = self.used_stripes(key).iter().filter_map(|stripe| {
            stripe.write(key, &mut stored_key);
            let scan = self.scan.seek(&[Cell::bytes(&stored_key)], &[bound(side, seq)]);
            let found = Seq(scan.next(side.direction())?.bigint(history::SEQ)?);
            Some((found, scan.address()))
        });
        in_each_stripe.min_by_key(|(found, _)| found.0.abs_diff(seq.0))
    }

    /// Shows `visit` the change that decides each key, in one pass over each stripe. If `visit` stops it before the last
    /// key, it returns the key at which to go on.
    pub fn walk(
        &mut self,
        range: &KeyRange,
        stripes: UsedStripes,
        rule: AsOfRule,
        mut visit: impl FnMut(Change<&[u8]>) -> ControlFlow<()>,
    ) -> Option<Vec<u8>> {
        let mut lanes: Vec<_> = stripes.iter().map(|stripe| Lane::start(&self.scan, stripe, range)).collect();
        let mut key = Vec::new();
        let mut flow = ControlFlow::Continue(());
        loop {
            lanes.iter().filter_map(Lane::key).min()?.clone_into(&mut key);
            if flow.is_break() {
                return Some(key);
            }
            check_interrupts();
            let candidate = match self.pass_key(&mut lanes, &key, rule) {
                IndexVerdict::NoClaim => continue,
                IndexVerdict::Candidate(address) => self.scan.fetch(address),
                IndexVerdict::Unknown => None,
            };
            if let Some(row) = candidate {
                flow = visit(read_change(&row).borrowed());
            } else if let Some(row) = self.seek_deciding(&key, rule).and_then(|address| self.scan.fetch(address)) {
                flow = visit(read_change(&row).borrowed());
            }
        }
    }

    /// Moves the lanes past the key.
    fn pass_key(&self, lanes: &mut [Lane], key: &[u8], rule: AsOfRule) -> IndexVerdict {
        let mut best_claim: Option<Claim> = None;
        let mut best_address = None;
        let mut saw_all = true;
        for lane in lanes.iter_mut().filter(|lane| lane.key() == Some(key)) {
            saw_all &= lane.pass(&self.scan, |seq, address| {
                let claim = rule.claim(seq);
                if claim > best_claim {
                    best_claim = claim;
                    best_address = address;
                }
            });
        }
        match (best_claim, best_address) {
            (None, _) if saw_all => IndexVerdict::NoClaim,
            (_, Some(address)) if saw_all => IndexVerdict::Candidate(address),
            _ => IndexVerdict::Unknown,
        }
    }

    /// Seeks the change that decides a key, among those that are visible.
    fn seek_deciding(&mut self, key: &[u8], rule: AsOfRule) -> Option<Address> {
        let earlier = self.find(key, Side::AtOrBefore, rule.moment);
        let may_later_decide = rule.is_before_copy_end(rule.moment.next());
        let later = if may_later_decide { self.find(key, Side::After, rule.moment) } else { None };
        let claims = earlier.into_iter().chain(later).filter_map(|(seq, address)| Some((rule.claim(seq)?, address)));
        claims.max_by_key(|(claim, _)| *claim).map(|(_, address)| address)
    }
}

impl KeyIndex for StripedKeyIndex {
    fn nearest(&mut self, key: &[u8], side: Side, seq: Seq) -> Option<Change<Vec<u8>>> {
        check_interrupts();
        let (_, address) = self.find(key, side, seq)?;
        self.scan.fetch(address).map(|row| read_change(&row).owned())
    }

    fn first_in(&mut self, range: &KeyRange) -> Option<Vec<u8>> {
        let lanes = self.used_stripes(&range.from).iter().map(|stripe| Lane::start(&self.scan, stripe, range));
        lanes.filter_map(|lane| lane.key().map(<[u8]>::to_vec)).min()
    }
}
