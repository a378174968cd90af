//! One line of the preflight's report.

use model::error::Error;

/// This is the item of the check that the included databases exist.
pub const INCLUDE_ITEM: &str = "include";

#[derive(Clone, Debug)]
pub struct PreflightCheck {
    pub item: String,
    pub ok: bool,
    pub found: String,
    pub wanted: String,
    /// The hint is empty if the check is `ok`.
    pub hint: String,
    /// The check failed, and that rules capture out.
    pub blocks: bool,
    /// This error says why the server could not be asked.
    pub error: Option<Error>,
}

impl PreflightCheck {
    /// Makes a check whose failure rules capture out.
    pub(super) fn required(item: &str, ok: bool, found: &str, wanted: &str, hint: &str) -> Self {
        let hint = if ok { "" } else { hint }.to_owned();
        Self { item: item.into(), ok, found: found.into(), wanted: wanted.into(), hint, blocks: !ok, error: None }
    }

    /// Makes a check whose failure is only reported.
    pub(super) fn advised(item: &str, ok: bool, found: &str, wanted: &str, hint: &str) -> Self {
        Self { blocks: false, ..Self::required(item, ok, found, wanted, hint) }
    }

    /// Tells whether this check makes a running source unhealthy.
    pub fn degrades(&self) -> bool {
        self.blocks || (!self.ok && self.item == INCLUDE_ITEM)
    }
}
