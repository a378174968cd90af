//! The numbers of the columns that the library reads directly, counted from 0. They follow `sql/10-tables.sql`.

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
    pub const FREED: usize = 13;
}

pub mod history {
    pub const SEQ: usize = 0;
    pub const TXN: usize = 1;
    pub const VERSION: usize = 3;
    pub const OP: usize = 4;
    pub const ORIGIN: usize = 5;
    pub const KEY: usize = 6;
    pub const IMAGE: usize = 7;
    pub const PREVIOUS: usize = 8;
}

pub mod transaction {
    pub const SEQ: usize = 0;
    pub const COMMITTED_AT: usize = 1;
    pub const BINLOG_POS: usize = 2;
    pub const GTID_NUMBER: usize = 3;
    pub const CONNECTION_ID: usize = 4;
    pub const SEGMENT: usize = 6;
    pub const HAS_GTID: usize = 7;
}

pub mod lookup {
    pub const ENTRY: usize = 1;
}

pub mod segment {
    pub const BINLOG_FILE: usize = 2;
    pub const GTID_PREFIX: usize = 3;
    pub const GTID_NUMBER: usize = 4;
    pub const GTID_SET: usize = 5;
}

pub mod statement {
    pub const LAST_SEQ: usize = 1;
    pub const FIRST_SEQ: usize = 2;
    pub const TEXT: usize = 3;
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
