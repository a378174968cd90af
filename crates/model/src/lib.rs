//! The words that all other crates share: positions, GTIDs, schemas, values, keys, spans and errors.
//!
//! | Subject | Modules |
//! |---|---|
//! | A server, and places in its binlog | [`server`], [`position`], [`gtid`], [`resume_point`], [`probe`] |
//! | Tables and their schemas | [`schema`], [`details`], [`version`], [`listing`], [`formulas`], [`pattern`] |
//! | Values and rows | [`value`], [`charset`], [`jsonb`], [`layout`], [`projection`], [`multiset`] |
//! | The history | [`change`], [`key`], [`span`], [`moment`], [`progress`], [`ledger`] |
//! | Failures | [`error`] |
//!
//! # Adding a column type
//!
//! Add a variant to [`schema::Type`]. The compiler then points at the matches that must cover it, but some matches have
//! a default, so go through all of these steps. A search for `Type::Inet6` shows them for a small type.
//!
//! 1. Read the type's name in DDL, in `crates/ddl/src/parse/datatype.rs`. The comment of that crate says what else to
//!    consider there.
//! 2. Read its values from the binlog, and match it with a table map's type, in `crates/binlog/src/rows`.
//! 3. Read its values from a `SELECT`, in `value/selected.rs`. This must give the same bytes as step 2.
//! 4. Write its values as SQL, in `value/literal.rs`. Compare them in `crates/engine/src/render/compare.rs`, and
//!    declare the type in a sink's table in `crates/engine/src/render/target.rs`.
//! 5. If it can be part of a key, see [`key::write_value`], `crates/client/src/queries/key.rs` for copies in chunks,
//!    and `crates/engine/src/query/key.rs` for keys that users type.
//! 6. Give it a Postgres type for foreign tables, in the extension's `src/fdw/convert.rs`.
//! 7. Add it to `tests/servers/values/types.rs` and `docs/types.md`.
//!
//! To add a form of DDL, see the comment of the crate `ddl`.

pub mod account;
pub mod change;
pub mod charset;
mod declaration;
pub mod details;
pub mod dump;
pub mod error;
pub mod formulas;
pub mod gtid;
pub mod jsonb;
pub mod key;
pub mod layout;
pub mod ledger;
pub mod listing;
pub mod moment;
pub mod multiset;
pub mod pattern;
pub mod position;
pub mod probe;
pub mod progress;
pub mod projection;
pub mod resume_point;
pub mod schema;
pub mod server;
pub mod span;
pub mod value;
pub mod version;
