//! Tells which types round the values of another. MySQL does that with nothing but a note, even in strict mode.
//!
//! Types are spelled as in DDL.

const MAX_DECIMAL_DIGITS: u32 = 65;

/// This is how finely a type keeps numbers or times.
#[derive(Clone, Copy)]
enum Precision {
    Exact {
        whole_digits: u32,
        scale: u32,
    },
    Floating {
        digits: u32,
    },
    /// A date has no digits of a second at all.
    Time {
        digits: Option<u32>,
    },
}

impl Precision {
    fn of(kind: &str) -> Option<Self> {
        let name = kind.split(['(', ' ']).next()?;
        let list = kind[name.len()..].strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or_default().0;
        let argument = |place: usize| list.split(',').nth(place).and_then(|text| text.parse().ok()).unwrap_or(0);
        let integer = |whole_digits| Self::Exact { whole_digits, scale: 0 };
        Some(match name {
            "tinyint" => integer(3),
            "smallint" => integer(5),
            "mediumint" => integer(8),
            "int" => integer(10),
            "bigint" => integer(20),
            "decimal" => {
                Self::Exact { whole_digits: u32::saturating_sub(argument(0), argument(1)), scale: argument(1) }
            }
            "float" => Self::Floating { digits: f32::DIGITS },
            "double" => Self::Floating { digits: f64::DIGITS },
            "date" => Self::Time { digits: None },
            "time" | "datetime" | "timestamp" => Self::Time { digits: Some(argument(0)) },
            _ => return None,
        })
    }
}

/// Whether a column of the type `to` rounds some values of the type `from`.
pub fn rounds(from: &str, to: &str) -> bool {
    use Precision::{Exact, Floating, Time};
    match Precision::of(from).zip(Precision::of(to)) {
        Some((Exact { scale: from, .. }, Exact { scale: to, .. })) => to < from,
        Some((Exact { whole_digits, scale }, Floating { digits })) => digits < whole_digits + scale,
        Some((Floating { .. }, Exact { .. })) => true,
        Some((Floating { digits: from }, Floating { digits: to })) => to < from,
        Some((Time { digits: from }, Time { digits: to })) => to < from,
        _ => false,
    }
}

/// Returns a type that rounds the values of neither, if there is one. That is `own` if it will do.
pub fn common_type(own: &str, other: &str) -> Option<String> {
    let null = if own.ends_with("NOT NULL") { "NOT NULL" } else { "NULL" };
    if let Some(Precision::Exact { whole_digits: own_digits, scale: own_scale }) = Precision::of(own)
        && let Some(Precision::Exact { whole_digits, scale }) = Precision::of(other)
        && (scale > own_scale || (own_scale > 0 && whole_digits > own_digits))
    {
        let scale = scale.max(own_scale);
        let digits = MAX_DECIMAL_DIGITS.min(whole_digits.max(own_digits) + scale);
        return Some(format!("decimal({digits},{scale}) {null}"));
    }
    if !rounds(other, own) {
        return Some(own.to_owned());
    }
    let candidates = [other.split(' ').next()?, "double"];
    let common = candidates.into_iter().find(|kind| !rounds(own, kind) && !rounds(other, kind))?;
    Some(format!("{common} {null}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_with_fewer_digits_rounds() {
        for (wide, narrow) in [
            ("decimal(10,4) NULL", "decimal(12,2)"),
            ("decimal(10,1) NULL", "int(11) unsigned"),
            ("datetime(6) NULL", "datetime"),
            ("datetime NOT NULL", "date"),
            ("double NULL", "float"),
            ("double NULL", "int"),
        ] {
            assert!(rounds(wide, narrow) && !rounds(narrow, wide), "{wide}");
        }
        assert!(rounds("decimal(12,2) NULL", "float") && rounds("bigint NULL", "double"));
        assert!(!rounds("decimal(10,4) NULL", "varchar(1)") && !rounds("bigint NULL", "int(11)"));
    }

    #[test]
    fn the_common_type_holds_the_values_of_both() {
        for (own, other, common) in [
            ("decimal(10,4) NULL", "smallint NULL", Some("decimal(10,4) NULL")),
            ("decimal(6,3) NULL", "decimal(10,2) NULL", Some("decimal(11,3) NULL")),
            ("decimal(14,2) NOT NULL", "decimal(10,4) NULL", Some("decimal(16,4) NOT NULL")),
            ("datetime NULL", "datetime(6) NOT NULL", Some("datetime(6) NULL")),
            ("decimal(12,2) NULL", "float NULL", Some("double NULL")),
            ("bigint NULL", "float NULL", None),
        ] {
            assert_eq!(common_type(own, other).as_deref(), common, "{own}");
        }
    }
}
