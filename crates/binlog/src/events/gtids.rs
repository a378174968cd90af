//! The events that open a transaction, and those that list the transactions before a file.

use model::gtid::{Gtid, GtidOrigin, GtidSet};
use model::position::Time;

use super::Cause;
use super::bytes::Bytes;
use super::header::{Header, kind};

/// What a transaction's first event says of it.
#[derive(Default)]
pub struct Opening {
    pub gtid: Option<Gtid>,
    pub committed: Option<Time>,
    /// In bytes of the file, from the start of this event.
    pub length: Option<u64>,
    /// It stands for `BEGIN`.
    pub begins: bool,
    /// The start or the rollback of a two-phase `ALTER`: the statement takes effect only with its commit half.
    pub void: bool,
}

impl Opening {
    /// `last` lends its tag, which most often is the same again.
    pub fn parse(header: &Header, body: &[u8], last: Option<&Gtid>) -> Result<Self, Cause> {
        match header.kind {
            kind::MARIADB_GTID => Self::mariadb(Bytes(body), header.server_id),
            kind::TAGGED_GTID => Self::tagged(Bytes(body), last),
            other => Self::mysql(Bytes(body), other == kind::GTID),
        }
    }

    fn mysql(mut bytes: Bytes, named: bool) -> Result<Self, Cause> {
        const ORIGINAL_TIME_FOLLOWS: u64 = 1 << 55;
        let (_flags, uuid, number) = (bytes.u8()?, bytes.array()?, bytes.u64()?);
        let gtid = named.then(|| mysql_gtid(GtidOrigin::MySql { uuid, tag: None }, number)).transpose()?;
        let mut opening = Self { gtid, ..Self::default() };
        // 5.7's event ends with the logical clock.
        if let Ok(time) = bytes.take(17).and_then(|_| bytes.uint(7)) {
            opening.committed = commit_time(time & !ORIGINAL_TIME_FOLLOWS);
            if time & ORIGINAL_TIME_FOLLOWS != 0 {
                bytes.take(7)?;
            }
            opening.length = bytes.packed().ok();
        }
        Ok(opening)
    }

    /// Numbered fields in rising order, of which some may be left out.
    fn tagged(mut bytes: Bytes, last: Option<&Gtid>) -> Result<Self, Cause> {
        let (_version, _size, _last_needed_field) = (bytes.varint()?, bytes.varint()?, bytes.varint()?);
        let (mut opening, mut uuid, mut number, mut tag) = (Self::default(), [0; 16], 0, &[][..]);
        while opening.length.is_none() {
            match bytes.varint()? {
                1 => uuid.iter_mut().try_for_each(|byte| bytes.varint().map(|value| *byte = value as u8))?,
                // Signed, with the sign in the lowest bit.
                2 => number = bytes.varint()? >> 1,
                3 => tag = read_tag(&mut bytes)?,
                6 => opening.committed = commit_time(bytes.varint()?),
                8 => opening.length = Some(bytes.varint()?),
                _ => _ = bytes.varint()?,
            }
        }
        let origin = match last.map(|last| &last.origin) {
            Some(GtidOrigin::MySql { tag: Some(same), .. }) if same.as_bytes() == tag => {
                GtidOrigin::MySql { uuid, tag: Some(same.clone()) }
            }
            _ => mysql_origin(uuid, tag)?,
        };
        Ok(Self { gtid: Some(mysql_gtid(origin, number)?), ..opening })
    }

    fn mariadb(mut bytes: Bytes, server_id: u32) -> Result<Self, Cause> {
        const STANDALONE: u8 = 0x01;
        const HAS_COMMIT_ID: u8 = 0x02;
        const HAS_XID: u8 = 0x40 | 0x80;
        const START_OR_ROLLBACK_OF_ALTER: u8 = 0x02 | 0x08;
        let (number, domain, flags) = (bytes.u64()?, bytes.u32()?, bytes.u8()?);
        if flags & HAS_COMMIT_ID != 0 {
            bytes.u64()?;
        }
        if flags & HAS_XID != 0 {
            let (_format, global, branch) = (bytes.u32()?, bytes.u8()?, bytes.u8()?);
            bytes.take(u64::from(global) + u64::from(branch))?;
        }
        Ok(Self {
            gtid: Some(Gtid { origin: GtidOrigin::MariaDb { domain, server_id }, number }),
            begins: flags & STANDALONE == 0,
            void: bytes.u8().is_ok_and(|more_flags| more_flags & START_OR_ROLLBACK_OF_ALTER != 0),
            ..Self::default()
        })
    }
}

/// MySQL's previous-GTIDs event.
pub fn previous(body: &[u8]) -> Result<GtidSet, Cause> {
    let (mut bytes, mut set) = (Bytes(body), GtidSet::default());
    let count = bytes.u64()?;
    // The form with tags has a 1 in the first and in the last byte of the count.
    let tagged = count >> 56 == 1;
    for _ in 0..if tagged { count << 8 >> 16 } else { count } {
        let origin = mysql_origin(bytes.array()?, if tagged { read_tag(&mut bytes)? } else { &[] })?;
        for _ in 0..bytes.u64()? {
            set.insert_range(&origin, bytes.u64()?.max(1)..=bytes.u64()?.saturating_sub(1));
        }
    }
    Ok(set)
}

/// MariaDB's GTID list. It has an entry for each server of a domain, the latest last.
pub fn list(body: &[u8]) -> Result<GtidSet, Cause> {
    let (mut bytes, mut set) = (Bytes(body), GtidSet::default());
    for _ in 0..bytes.u32()? & 0x0fff_ffff {
        let origin = GtidOrigin::MariaDb { domain: bytes.u32()?, server_id: bytes.u32()? };
        set.insert(&Gtid { origin, number: bytes.u64()? });
    }
    Ok(set)
}

fn read_tag<'a>(bytes: &mut Bytes<'a>) -> Result<&'a [u8], Cause> {
    let length = bytes.varint()?;
    bytes.take(length)
}

fn mysql_origin(uuid: [u8; 16], tag: &[u8]) -> Result<GtidOrigin, Cause> {
    if tag.is_empty() {
        return Ok(GtidOrigin::MySql { uuid, tag: None });
    }
    str::from_utf8(tag)
        .ok()
        .and_then(|tag| GtidOrigin::tagged(uuid, tag))
        .ok_or(Cause::Bytes("a GTID's tag is no name"))
}

fn mysql_gtid(origin: GtidOrigin, number: u64) -> Result<Gtid, Cause> {
    (number > 0).then_some(Gtid { origin, number }).ok_or(Cause::Bytes("a GTID has no number"))
}

fn commit_time(microseconds: u64) -> Option<Time> {
    i64::try_from(microseconds).ok().filter(|&time| time > 0).map(Time)
}
