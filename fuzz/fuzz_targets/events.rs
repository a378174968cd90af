//! A binlog file's bytes through the assembler, and every transaction walked. Real files make good seeds.

#![no_main]

use binlog::events::Assembler;
use binlog::events::header::{EventHeader, FIRST_OFFSET};
use libfuzzer_sys::fuzz_target;
use model::position::Position;
use model::resume_point::ResumePoint;

fuzz_target!(|file: &[u8]| {
    let top = ResumePoint::new("fuzz", Position::new("binlog.000001", FIRST_OFFSET));
    let mut assembler = Assembler::new(top, std::env::temp_dir());
    assembler.ignore_checksums();
    let mut rest = file.strip_prefix(b"\xfebin").unwrap_or(file);
    while let Some(event) = EventHeader::parse(rest).ok().and_then(|header| rest.split_off(..header.length as usize)) {
        match assembler.push(event) {
            Ok(true) => {
                let mut transaction = assembler.transaction();
                while let Ok(Some(_)) = transaction.next_event() {}
            }
            Ok(false) => {}
            Err(_) => return,
        }
    }
});
