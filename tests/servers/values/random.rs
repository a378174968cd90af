//! SQL expressions for random values, with the edges of each type made likely.

use fastrand::Rng;
use model::charset::Charset;
use model::schema::Type;

const ALPHABET: &str = "ab Z09  '\"\\/%_?,~\t\n\u{1}\u{7f}éßÿ€ЖяΩשก東京表ソｱ바😀";

pub fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

fn digits(rng: &mut Rng, count: usize) -> String {
    let pool = pick(rng, &["0123456789", "0123456789", "9", "0", "0001"]);
    (0..count).map(|_| char::from(pick(rng, pool.as_bytes()))).collect()
}

fn bytes(rng: &mut Rng, most: usize) -> String {
    let length = rng.usize(..=most);
    let bytes: Vec<_> =
        (0..pick(rng, &[length, most])).map(|_| if rng.bool() { rng.u8(..) } else { pick(rng, b"\0\0 a") }).collect();
    format!("X'{}'", hex::encode(bytes))
}

pub fn text(rng: &mut Rng, most: usize) -> String {
    let mut alphabet: Vec<_> = ALPHABET.chars().collect();
    alphabet.extend((rng.u8(..8) == 0).then_some('\0'));
    let text: String = (0..rng.usize(..=most)).map(|_| pick(rng, &alphabet)).collect();
    format!("_utf8mb4 X'{}'", hex::encode(text))
}

fn stored_text(rng: &mut Rng, charset: &Charset, most: usize) -> String {
    if charset.max_bytes() == Some(1) && rng.bool() { bytes(rng, most) } else { text(rng, most) }
}

fn double(rng: &mut Rng) -> String {
    let number = match rng.u8(..4) {
        0 => f64::from_bits(rng.u64(..)),
        1 => f64::from(rng.i16(..)) * 10_f64.powi(rng.i32(-20..20)),
        2 => rng.f64() * 10_f64.powi(rng.i32(-20..20)),
        _ => pick(rng, &[0.0, -0.0, 1.0, 1e14, 1e15, 1e16, 1e23, 5e-324, f64::MAX, f64::MIN]),
    };
    format!("{:e}", if number.is_finite() { number } else { 0.1 })
}

fn float(rng: &mut Rng) -> f32 {
    Some(f32::from_bits(rng.u32(..))).filter(|number| number.is_finite()).unwrap_or(f32::MAX)
}

fn date(rng: &mut Rng) -> String {
    let (year, month, day) = (rng.u16(..10_000), rng.u8(..13), rng.u8(..29));
    if rng.u8(..8) == 0 { "0000-00-00".into() } else { format!("{year:04}-{month:02}-{day:02}") }
}

fn clock(rng: &mut Rng, hours: u16) -> String {
    let whole = format!("{:02}:{:02}:{:02}", rng.u16(..hours), rng.u8(..60), rng.u8(..60));
    format!("{}.{}", if rng.u8(..4) == 0 { "00:00:00" } else { &whole }, digits(rng, 6))
}

pub fn value(rng: &mut Rng, kind: &Type) -> String {
    let sign = pick(rng, &["", "-"]);
    match kind {
        // The server clips what is out of range, which gives the limits.
        Type::Integer { bytes, .. } => format!(
            "{sign}{}",
            rng.u64(..) >> rng.u8(..64).max(62_u8.saturating_sub(8 * bytes)).saturating_sub(rng.u8(..40))
        ),
        Type::Decimal { precision, scale } => {
            format!("'{sign}0{}.{}0'", digits(rng, (precision - scale).into()), digits(rng, (*scale).into()))
        }
        Type::Float if rng.bool() => format!("{:e}", f64::from(float(rng))),
        Type::Float | Type::Double => double(rng),
        Type::Bit { bits } => (rng.u64(..) >> (64 - bits)).to_string(),
        Type::Year => rng.u16(1850..2156).to_string(),
        Type::Date => format!("'{}'", date(rng)),
        Type::Time { .. } => format!("'{sign}{}'", clock(rng, 839)),
        Type::DateTime { .. } => format!("'{} {}'", date(rng), clock(rng, 24)),
        Type::Timestamp { .. } if rng.u8(..8) == 0 => "0".into(),
        Type::Timestamp { .. } => format!("FROM_UNIXTIME({}.{})", rng.i32(1..), digits(rng, 6)),
        Type::Char { length, charset } | Type::VarChar { length, charset } => {
            stored_text(rng, charset, *length as usize)
        }
        Type::Text { charset, .. } => stored_text(rng, charset, 200),
        Type::Binary { length } | Type::VarBinary { length } => bytes(rng, *length as usize),
        Type::Blob { .. } => format!("REPEAT({}, {})", bytes(rng, 20), rng.u8(..40)),
        Type::Enum { labels, .. } => rng.usize(..=labels.len()).to_string(),
        Type::Set { labels, .. } => (rng.u64(..) >> (64 - labels.len())).to_string(),
        Type::Json => format!("CAST({} AS JSON)", json(rng, 3)),
        Type::Geometry => {
            format!("ST_GeomFromText('POINT({} {})', {})", rng.f64(), rng.i8(..) / 2, pick(rng, &[0, 4326]))
        }
        Type::Vector => {
            format!("X'{}'", (0..rng.u8(1..5)).map(|_| hex::encode(float(rng).to_le_bytes())).collect::<String>())
        }
        Type::Uuid => {
            let uuid = rng.u128(..) << pick(rng, &[0, 0, 24, 80]);
            // MariaDB refuses some with a version above 7.
            format!("'{:032x}'", uuid & !(1 << 79))
        }
        Type::Inet4 => format!("X'{:08x}'", rng.u32(..) << pick(rng, &[0, 8, 24])),
        Type::Inet6 => {
            let zeros = pick(rng, &[0, 0, 5, 6]);
            let group = |index| if index < zeros { "0000" } else { pick(rng, &["0000", "0000", "ffff", "0a01"]) };
            format!("X'{}'", (0..8).map(group).collect::<String>())
        }
    }
}

pub fn json(rng: &mut Rng, depth: u8) -> String {
    let count = pick(rng, &[0, 1, 2, 3, 5]);
    match rng.u8(..if depth == 0 { 9 } else { 16 }) {
        0 => format!("CAST('{}' AS JSON)", pick(rng, &["null", "true", "false", r#"{"$json": 1}"#, "[]"])),
        1 => (rng.i64(..) >> rng.u8(..64)).to_string(),
        2 => format!("CAST({} AS UNSIGNED)", rng.u64(..) >> rng.u8(..64)),
        3 | 4 => double(rng),
        5 => {
            let (whole, scale) = (rng.usize(1..30), rng.usize(1..30));
            format!("{}{}.{}", pick(rng, &["", "-"]), digits(rng, whole), digits(rng, scale))
        }
        6 => format!("JSON_QUOTE({})", text(rng, 20)),
        7 => match rng.u8(..3) {
            0 => format!("DATE'{}-02-03'", rng.u16(1000..10_000)),
            1 => format!("TIME'{}{}'", pick(rng, &["", "-"]), clock(rng, 838)),
            _ => format!("TIMESTAMP'2020-02-29 {}'", clock(rng, 24)),
        },
        8 => {
            let most = pick(rng, &[3, 57, 114, 200]);
            format!("JSON_ARRAY({}, CAST('x' AS BINARY), ST_AsWKB(POINT(1, 2)))", bytes(rng, most))
        }
        9..12 => format!("JSON_ARRAY({})", (0..count).map(|_| json(rng, depth - 1)).collect::<Vec<_>>().join(", ")),
        _ => {
            let pairs: Vec<_> = (0..count).map(|_| format!("{}, {}", text(rng, 3), json(rng, depth - 1))).collect();
            format!("JSON_OBJECT({})", pairs.join(", "))
        }
    }
}
