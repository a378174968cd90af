//! Any bytes as a row block, a log block, an index block and a directory, with no checksum in the way.

#![no_main]

use engine::history::packed::read_untrusted;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    read_untrusted(bytes);
});
