//! A *span* is a period of one table's history within which every change is known.
//!
//! Whatever is not understood ends the table's span, and a new one is opened. A span has a *base* if the table was empty
//! at its start, or once a copy has finished inside it. Only then can its moments be answered, by the engine's as-of
//! rule.
//!
//! ```text
//!   opened      since      floor          copied       verified        until
//! ────┼───────────┼──────────┼──────────────┼─────────────┼──────────────┼────▶ seq
//!                 ├──────── every change is known ───────────────────────┤
//!                            ├──── can be answered, given a base ────────┤
//! ```

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::change::{Change, Op, Seq};
use super::dump::DumpState;
use super::jsonb::TooLarge;
use super::layout::merge;
use super::position::Time;
use super::version::{KeySpace, TableId};

/// One row of the table `span`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    #[serde(rename = "table_id")]
    pub table: TableId,
    /// The seq at which the span was opened names it within its table.
    pub opened: Seq,
    pub keyspace: KeySpace,
    /// Every change after this one is known. Breaks in a row move it on, while the span is empty.
    pub since: Seq,
    /// This is the first moment outside the span.
    pub until: Option<Seq>,
    pub ended_by: Option<String>,
    /// This is the first moment that can be answered, once there is a base.
    pub floor: Seq,
    /// The copy ended here. It is set if the span has a base.
    pub copied: Option<Seq>,
    /// A copy or `verify` last found the table to agree with MySQL here.
    pub verified: Option<Seq>,
    pub copy: CopyState,
}

/// What lets a copy go on after a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyState {
    /// The key after which to go on, in the form that `source` gave it.
    pub cursor: Option<serde_json::Value>,
    /// The key space may have rows from before the span, which the copy must confirm or delete.
    pub has_past: bool,
    /// The table was whole once, so what the copy adds is a repair and not a snapshot.
    pub heals: bool,
    /// `verify` found differences, and no repair was asked for yet.
    pub diverged: bool,
    /// A cascade may have moved rows past the copy, so it must be followed by another.
    pub again: bool,
    /// A cascade within the table may have passed through rows that were not stored yet, and left orphans.
    pub orphans: bool,
    pub rows: u64,
    /// Why the span before this one ended, if that is why this one waits for a copy.
    pub cause: Option<BreakCause>,
    /// Set while the table is only in doubt: no difference has shown since this moment, and the feed has no `gap` row.
    pub unchanged_since: Option<Seq>,
    /// The span began with a doubt that came to nothing, so no change is missing between it and the one before.
    pub cleared: bool,
    /// The source's time at which a copy or a comparison last ended.
    pub verified_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<DumpState>,
    /// The span began while cascades that cannot be followed could reach the table. The feed's last `gap` row stands
    /// for all its breaks until that is over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub within_gap: bool,
}

/// Why a table needs a copy. The view `_problems` reads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BreakCause {
    /// Completes "The history ends here because …".
    pub text: String,
    /// A heal after DDL is routine, and does not degrade health.
    pub routine: bool,
}

impl BreakCause {
    pub fn routine(text: impl Into<String>) -> Self {
        Self { text: text.into(), routine: true }
    }

    pub fn trouble(text: impl Into<String>) -> Self {
        Self { text: text.into(), routine: false }
    }
}

impl Span {
    pub fn has_base(&self) -> bool {
        self.copied.is_some()
    }

    /// Says why the source's dump gave the span no base, if it had the table.
    pub fn dump_flaw(&self) -> Option<String> {
        let Some(DumpState::Unusable(why)) = &self.copy.dump else { return None };
        Some(format!("the dump cannot serve as its copy, because {why}"))
    }

    pub fn holds(&self, moment: Seq) -> bool {
        self.since <= moment && self.until.is_none_or(|until| moment < until)
    }

    pub fn answers(&self, moment: Seq) -> bool {
        self.has_base() && self.floor <= moment && self.holds(moment)
    }
}

impl<'a> Change<&'a [u8]> {
    /// The row that its key has from here on.
    pub fn after(self) -> Option<&'a [u8]> {
        self.op.leaves_row().then_some(self.image)
    }

    /// The row as the feed shows it before the change.
    pub fn before(self) -> Result<Option<Cow<'a, [u8]>>, TooLarge> {
        Ok(match self.op {
            Op::Update | Op::Rekey => Some(merge(self.image, self.previous)?.into()),
            Op::Delete | Op::Vacate => Some(self.image.into()),
            _ => None,
        })
    }

    /// The row that its key had from the span's start, if this is the key's first row in the span.
    pub fn found(self) -> Result<Option<Cow<'a, [u8]>>, TooLarge> {
        match self.op {
            _ if self.origin.is_copy() => Ok(self.after().map(Cow::from)),
            Op::Rekey => Ok(None),
            _ => self.before(),
        }
    }
}
