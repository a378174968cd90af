//! A pack's outline lists its changes in the order of their seqs, as [streaks](Streak). So an accident can be looked
//! for, and changes counted, without a row block being unpacked.
//!
//! ```text
//! effects │ for each streak: its effect │ its length │ the seqs left out before it │ where its transaction begins
//! ```

use model::change::{Change, Op, Origin, Seq};
use model::jsonb::{Value, split_object};
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::batch::{PackBatch, PackRow};
use super::wire::{Corrupt, Unpacked, WireReader, WireWriter};
use crate::history::ranges::SeqRange;
use crate::history::streak::{ChangeEffect, Streak};

struct PackedStreak {
    seqs: SeqRange,
    txn: Seq,
    /// This is the number of its effect.
    effect: usize,
}

pub struct PackOutline {
    effects: Vec<ChangeEffect>,
    streaks: Vec<PackedStreak>,
}

/// Numbers the effects of a batch, in the order in which they first occur.
#[derive(Default)]
struct EffectList<'a> {
    numbers: FxHashMap<Vec<u8>, usize>,
    /// This has all effects as they are stored, and `effect` has the last one that was looked up.
    bytes: Vec<u8>,
    effect: Vec<u8>,
    parts: Vec<Value<'a>>,
}

impl<'a> EffectList<'a> {
    fn number_of(&mut self, change: Change<PackRow<'a>>) -> usize {
        self.parts.clear();
        let is_object = split_object(change.previous.bytes, &mut self.parts).is_some();
        let names = if is_object { &self.parts[..self.parts.len() / 2] } else { &[] };
        self.effect.clear();
        self.effect.put_number(change.version.0.into());
        self.effect.extend_from_slice(&[change.op as u8, change.origin as u8]);
        self.effect.put_size(names.len());
        for name in names {
            self.effect.put_bytes(name.bytes);
        }
        if let Some(&number) = self.numbers.get(&self.effect) {
            return number;
        }
        let number = self.numbers.len();
        self.numbers.insert(self.effect.clone(), number);
        self.bytes.extend_from_slice(&self.effect);
        number
    }
}

pub fn encode_outline(batch: &PackBatch) -> Vec<u8> {
    let mut effects = EffectList::default();
    let mut streaks: Vec<PackedStreak> = Vec::new();
    for change in batch.in_seq_order().filter(|change| change.op.is_in_feed()) {
        let effect = effects.number_of(change);
        match streaks.last_mut() {
            Some(last) if (last.effect, last.txn, last.seqs.last.next()) == (effect, change.txn, change.seq) => {
                last.seqs.last = change.seq;
            }
            _ => streaks.push(PackedStreak { seqs: SeqRange::only(change.seq), txn: change.txn, effect }),
        }
    }
    let mut out = Vec::new();
    out.put_size(effects.numbers.len());
    out.extend_from_slice(&effects.bytes);
    out.put_size(streaks.len());
    let mut seq_before = Seq::NONE;
    let mut txn_before = Seq::NONE;
    for PackedStreak { seqs, txn, effect } in streaks {
        out.put_size(effect);
        out.put_delta(seqs.last.0, seqs.after.0);
        out.put_delta(seqs.after.0, seq_before.0);
        // A transaction that goes on from the streak before is written as 0.
        out.put_number(if txn == txn_before { 0 } else { 1 + seqs.after.next().0.abs_diff(txn.0) });
        seq_before = seqs.last;
        txn_before = txn;
    }
    out
}

fn read_effect(reader: &mut WireReader<'_>) -> Unpacked<ChangeEffect> {
    Ok(ChangeEffect {
        version: VersionId(reader.small()?),
        op: Op::from_letter(reader.byte()?).ok_or(Corrupt)?,
        origin: Origin::from_letter(reader.byte()?).ok_or(Corrupt)?,
        changed: reader.list(|reader| Ok(reader.text()?.to_owned()))?,
    })
}

impl PackOutline {
    pub fn read(bytes: &[u8]) -> Unpacked<Self> {
        let mut reader = WireReader(bytes);
        let effects = reader.list(read_effect)?;
        let mut last = Seq::NONE;
        let mut txn = Seq::NONE;
        let streaks = reader.list(|reader| {
            let effect = Some(reader.size()?).filter(|&effect| effect < effects.len()).ok_or(Corrupt)?;
            let length = reader.signed()?;
            let after = Seq(reader.delta(last.0)?);
            last = Seq(after.0.wrapping_add(length));
            if let Some(distance) = reader.number()?.checked_sub(1) {
                txn = Seq(after.next().0.wrapping_sub_unsigned(distance));
            }
            Ok(PackedStreak { seqs: SeqRange::new(after, last), txn, effect })
        })?;
        Ok(Self { effects, streaks })
    }

    pub fn memory(&self) -> usize {
        let names: usize = self.effects.iter().map(|effect| effect.changed.len()).sum();
        200 + size_of_val(&self.streaks[..]) + size_of_val(&self.effects[..]) + 64 * names
    }

    /// The streaks that reach into a range, cut to it.
    pub fn within(&self, range: SeqRange) -> impl DoubleEndedIterator<Item = Streak<'_>> {
        let from_first = &self.streaks[self.streaks.partition_point(|streak| streak.seqs.last <= range.after)..];
        let reaching = &from_first[..from_first.partition_point(|streak| streak.seqs.after < range.last)];
        reaching.iter().map(move |streak| Streak {
            seqs: SeqRange::new(streak.seqs.after.max(range.after), streak.seqs.last.min(range.last)),
            txn: streak.txn,
            effect: &self.effects[streak.effect],
        })
    }
}
