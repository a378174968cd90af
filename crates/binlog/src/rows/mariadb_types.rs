//! Writes `UUID`, `INET4` and `INET6` as MariaDB prints them. It logs them as `BINARY`, and so without their trailing
//! zero bytes.

use std::io::Write;
use std::net::Ipv4Addr;

use model::jsonb::Kind;

fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(whole)
}

pub fn write_uuid(bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let mut digits = [0; 32];
    hex::encode_to_slice(padded::<16>(bytes)?, &mut digits).ok()?;
    for group in [0..8, 8..12, 12..16, 16..20] {
        out.extend_from_slice(&digits[group]);
        out.push(b'-');
    }
    out.extend_from_slice(&digits[20..]);
    Some(Kind::String)
}

pub fn write_inet4(bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let address = Ipv4Addr::from(padded::<4>(bytes)?);
    write!(out, "{address}").ok()?;
    Some(Kind::String)
}

/// Unlike RFC 5952, MariaDB also shortens a single zero group, and prints `::1.2.3.4` with dots.
pub fn write_inet6(bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let bytes = padded::<16>(bytes)?;
    let groups: [u16; 8] = std::array::from_fn(|index| u16::from_be_bytes([bytes[2 * index], bytes[2 * index + 1]]));
    let zeros_from = |start: usize| groups[start..].iter().take_while(|group| **group == 0).count();
    // The longest run of zero groups is shortened. Of two that are equally long, it is the first.
    let start = (0..groups.len()).rev().max_by_key(|start| zeros_from(*start))?;
    let zeros = zeros_from(start);
    if start == 0 && (zeros == 6 || (zeros == 5 && groups[5] == 0xFFFF)) {
        out.extend_from_slice(if zeros == 6 { b"::" } else { b"::ffff:" });
        return write_inet4(&bytes[12..], out);
    }
    write_groups(&groups[..start], out)?;
    if zeros > 0 {
        out.extend_from_slice(b"::");
    }
    write_groups(&groups[start + zeros..], out)?;
    Some(Kind::String)
}

fn write_groups(groups: &[u16], out: &mut Vec<u8>) -> Option<()> {
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            out.push(b':');
        }
        write!(out, "{group:x}").ok()?;
    }
    Some(())
}
