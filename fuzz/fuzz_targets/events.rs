//! A binlog file's bytes through the assembler, and every transaction walked. Real files make good seeds.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mysql_cdc::binlog::events::Assembler;
use mysql_cdc::binlog::events::header::{FIRST_OFFSET, Header};
use mysql_cdc::model::bookmark::Bookmark;
use mysql_cdc::model::position::Position;

fuzz_target!(|file: &[u8]| {
    let top = Bookmark::new("fuzz", Position::new("binlog.000001", FIRST_OFFSET));
    let mut assembler = Assembler::new(top, std::env::temp_dir());
    assembler.ignore_checksums();
    let mut rest = file.strip_prefix(b"\xfebin").unwrap_or(file);
    while let Some(event) = Header::parse(rest).ok().and_then(|header| rest.split_off(..header.length as usize)) {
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
