//! The numbers of the columns that the library reads directly, counted from 0. They follow `sql/10-tables.sql`.

use model::jsonb::Container;

use crate::fault::stored;
use crate::ffi::scan::Tuple;

pub mod source {
    pub const ID: usize = 0;
    pub const NAME: usize = 1;
    pub const PAUSED: usize = 2;
    pub const FAILURE: usize = 3;
    pub const HORIZON: usize = 4;
}

pub mod live {
    pub const DATABASE: usize = 1;
}

pub mod watermark {
    pub const SEQ: usize = 4;
    pub const COMMITTED_AT: usize = 5;
    pub const PROGRESS: usize = 11;
    pub const CATALOG: usize = 12;
    pub const EPOCHS: usize = 15;
}

pub mod block {
    pub const PIECE: usize = 1;
    pub const ADDRESS: usize = 2;
    pub const BYTES: usize = 3;
}

pub mod account {
    pub const LAST_SEQ: usize = 3;
    pub const ACCOUNT: usize = 4;
}

pub mod version {
    pub const ID: usize = 1;
    pub const TABLE_ID: usize = 2;
    pub const SINCE: usize = 3;
    pub const UNTIL: usize = 4;
    pub const CAPTURED: usize = 5;
    pub const NAME: usize = 6;
    pub const BODY: usize = 10;
    pub const KEY_PREFIX: usize = 11;
}

pub mod span {
    pub const OPENED: usize = 2;
    pub const KEYSPACE: usize = 3;
    pub const SINCE: usize = 4;
    pub const UNTIL: usize = 5;
    pub const ENDED_BY: usize = 6;
    pub const FLOOR: usize = 7;
    pub const COPIED: usize = 8;
    pub const VERIFIED: usize = 9;
    pub const COPY: usize = 10;
}

pub mod table_status {
    pub const STATE: usize = 2;
    pub const ERROR: usize = 7;
    pub const ROWS: usize = 8;
}

/// Reads a `jsonb` column, and gives `None` for NULL.
pub fn json<T: serde::de::DeserializeOwned>(row: &Tuple<'_>, column: usize) -> Option<T> {
    let bytes = row.bytes(column);
    if bytes.is_empty() {
        return None;
    }
    Some(stored(Container(&bytes).document().to_json().as_bytes()))
}
