//! What an alteration did to the stored rows.

/// Each cause is a phrase for the user. The worse of two effects is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowEffect {
    /// Every row reads as it did.
    Kept,
    /// Unusual values may have changed, and most likely there are none.
    Doubtful(&'static str),
    /// Rows are likely to differ or be gone.
    Rewritten(&'static str),
}
