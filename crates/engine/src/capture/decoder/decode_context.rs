//! What the decoder lends to each of its parts for the length of a call.

use model::resume_point::ResumePoint;

use super::batch_builder::BatchBuilder;

/// A part asks its questions of `host`, and puts its steps into `batch`.
pub(super) struct DecodeContext<'a, H> {
    pub host: &'a mut H,
    pub batch: &'a mut BatchBuilder,
    /// Where the stream is. Inside a transaction, this is the point just after that transaction.
    pub at: &'a ResumePoint,
}

impl<'a, H> DecodeContext<'a, H> {
    pub fn new(host: &'a mut H, batch: &'a mut BatchBuilder, at: &'a ResumePoint) -> Self {
        Self { host, batch, at }
    }

    /// Lends the context on to a part that holds it by value.
    pub fn reborrow(&mut self) -> DecodeContext<'_, H> {
        DecodeContext::new(self.host, self.batch, self.at)
    }
}
