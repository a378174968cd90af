//! Answers from the history: exact, or a refusal that says why not.
//!
//! A read starts from a [`Source`]. It turns the user's [`FixedMoment`] into a seq, finds the [`TableAt`] that moment,
//! and goes through its [`TableRows`] by the [as-of rule](crate::history::AsOfRule).

pub mod activity;
pub mod blame;
pub mod consumer;
pub mod counts;
pub mod coverage;
pub mod diff;
pub mod export;
pub mod feed;
pub mod key;
mod key_pager;
pub mod lineage;
mod locate;
pub mod lookalike;
pub mod moment;
pub mod names;
pub(crate) mod paging;
pub mod range;
pub mod row_cursor;
pub mod row_history;
pub mod rows;
pub mod sample;
pub mod selection;
mod source;
pub mod table_at;
pub mod value_filter;
pub mod values;
pub mod versions;
pub mod views;

pub use feed::{Feed, FeedEntry};
pub use locate::Located;
pub use moment::FixedMoment;
pub use rows::TableRows;
pub use selection::Selection;
pub use source::{Caller, Source};
pub use table_at::TableAt;
