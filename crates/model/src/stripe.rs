//! The stored keys lie in a few stripes, which a table's changes take in turns.
//!
//! In one order by key, each new row would land among all the older ones of its key. Changes all over a table would
//! then write, and after a checkpoint log, every page of its index. In turns, they touch the pages of one stripe.
//!
//! Readers merge all stripes by `Seq`, so the choice of a stripe bears on speed alone.

/// A stripe is stored as one byte before the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripe(u8);

impl Stripe {
    /// These are part of the stored format. `_free` in `sql/65-retention.sql` goes through the same stripes.
    pub const ALL: [Self; 4] = [Self(0), Self(1), Self(2), Self(3)];

    /// Returns the stripe for a table that has had so many changes, and so many rows in all. A turn lasts two to four
    /// changes a row, so a table whose rows only come and go has one stripe.
    pub fn after(changes: u64, added: u64) -> Self {
        let turn = changes / 2 / (added + 1).next_power_of_two();
        Self::ALL[turn as usize % Self::ALL.len()]
    }

    /// Replaces the contents of `stored` with the stripe and the key.
    pub fn write(self, key: &[u8], stored: &mut Vec<u8>) {
        stored.clear();
        stored.push(self.0);
        stored.extend_from_slice(key);
    }

    /// Returns the key in what [`Self::write`] wrote. It is empty if `stored` is.
    pub fn key_of(stored: &[u8]) -> &[u8] {
        stored.get(1..).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_whose_rows_only_come_and_go_stays_in_one_stripe() {
        assert!((0..5000).all(|rows| Stripe::after(2 * rows, rows) == Stripe::ALL[0]));
    }

    #[test]
    fn a_table_that_churns_takes_all_stripes_in_long_turns() {
        let stripes = Vec::from_iter((0..10 * 2048).map(|changes| Stripe::after(changes, 1000)));
        let turns = Vec::from_iter(stripes.chunk_by(PartialEq::eq).map(|turn| (turn[0], turn.len())));
        assert_eq!(turns, Vec::from_iter(Stripe::ALL.into_iter().cycle().take(10).map(|stripe| (stripe, 2048))));
    }
}
