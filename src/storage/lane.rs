//! A way through one [stripe](model::stripe) of the index on keys, key by key.

use std::cmp::Ordering;

use engine::history::KeyRange;
use model::change::Seq;
use model::stripe::Stripe;

use crate::ffi::leaves::Leaves;
use crate::ffi::process::check_interrupts;
use crate::ffi::scan::{Address, Scan};

/// Past more leaves than this under one key, it is quicker to seek than to step.
const LONG_HISTORY: usize = 2;

/// The keys in its fields are as they are stored, with the stripe's byte.
#[derive(Default)]
pub struct Lane {
    leaves: Leaves,
    /// The lane stands at this key. It is empty at the end of the range.
    key: Vec<u8>,
    end: Vec<u8>,
}

impl Lane {
    /// Starts at the first key of a range.
    pub fn start(scan: &Scan, stripe: Stripe, range: &KeyRange) -> Self {
        let mut lane = Self::default();
        stripe.write(&range.from, &mut lane.key);
        stripe.write(&range.to, &mut lane.end);
        lane.leaves.seek(scan, &lane.key);
        lane.settle(scan);
        lane
    }

    pub fn key(&self) -> Option<&[u8]> {
        (!self.key.is_empty()).then(|| Stripe::key_of(&self.key))
    }

    /// Goes on to the next key, and shows `note` the entries of this one. Returns whether it showed them all.
    pub fn pass(&mut self, scan: &Scan, mut note: impl FnMut(Seq, Option<Address>)) -> bool {
        let mut turns = 0;
        while turns <= LONG_HISTORY {
            while let Some(entry) = self.leaves.entry() {
                match (*entry.bytes).cmp(&self.key) {
                    Ordering::Less => {}
                    Ordering::Equal => note(Seq(entry.number), entry.address),
                    Ordering::Greater => break,
                }
                self.leaves.advance();
            }
            if !self.leaves.turn(scan) {
                break;
            }
            turns += 1;
        }
        self.key.push(0);
        if turns > LONG_HISTORY {
            self.leaves.seek(scan, &self.key);
        }
        self.settle(scan);
        turns <= LONG_HISTORY
    }

    /// Moves `key` up to the first that has an entry. It never goes back, whatever is written meanwhile.
    fn settle(&mut self, scan: &Scan) {
        loop {
            if self.leaves.turn(scan) {
                check_interrupts();
                continue;
            }
            match self.leaves.entry().map(|entry| entry.bytes) {
                Some(key) if *key < *self.key => {}
                Some(key) if *key < *self.end => return key.as_ref().clone_into(&mut self.key),
                _ => return self.key.clear(),
            }
            self.leaves.advance();
        }
    }
}
