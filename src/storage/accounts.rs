//! Reads the accounts behind a source's connections.

use engine::history::{AccountIndex, Direction, SourceId};
use model::change::Seq;

use super::columns::account;
use crate::ffi::datum::Cell;
use crate::ffi::scan::{Compare, Scan, Visibility};

pub struct PostgresAccountIndex {
    source: SourceId,
    ranges: Scan,
}

impl PostgresAccountIndex {
    pub fn open(source: SourceId) -> Self {
        Self { source, ranges: Scan::open("account_pkey", Visibility::Fresh) }
    }
}

impl AccountIndex for PostgresAccountIndex {
    fn account(&mut self, connection_id: u32, seq: Seq) -> Option<String> {
        let connection = [Cell::Int(self.source.0), Cell::BigInt(connection_id.into())];
        let begun = [(Compare::AtMost, Cell::BigInt(seq.0))];
        let range = self.ranges.seek(&connection, &begun).next(Direction::Backward)?;
        if range.bigint(account::LAST_SEQ)? < seq.0 {
            return None;
        }
        range.text(account::ACCOUNT)
    }
}
