//! MySQL's character sets and collations.
//!
//! A [`Charset`] is a name. Its [`Codec`] converts text: by rule for the forms of Unicode, and for all others by tables
//! that were taken from real servers.

mod codec;
mod encoding;
mod named;
mod table;
#[cfg(test)]
mod tests;

pub use codec::Codec;
pub use encoding::Encoding;
pub use named::Charset;
