//! Tells which types round the values of another. MySQL does that with nothing but a note, even in strict mode.

/// Returns a number that grows with the decimals that a type keeps, or `None` for a type that holds no numbers or
/// times. The type is spelled as in DDL.
pub fn decimals(kind: &str) -> Option<i32> {
    let name = kind.split(['(', ' ']).next()?;
    let arguments = kind[name.len()..].strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let last_argument = arguments.and_then(|(list, _)| list.rsplit(',').next()?.parse().ok());
    match name {
        "date" => Some(-1),
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Some(0),
        "decimal" | "time" | "datetime" | "timestamp" => Some(last_argument.unwrap_or(0)),
        "float" => Some(f32::DIGITS as i32),
        "double" => Some(f64::DIGITS as i32),
        _ => None,
    }
}

/// Whether a column of the type `to` rounds some values of the type `from`.
pub fn rounds(from: &str, to: &str) -> bool {
    decimals(from).zip(decimals(to)).is_some_and(|(from, to)| to < from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_with_fewer_decimals_rounds() {
        for (wide, narrow) in [
            ("decimal(10,4) NULL", "decimal(12,2)"),
            ("decimal(10,1) NULL", "int(11) unsigned"),
            ("datetime(6) NULL", "datetime"),
            ("datetime NOT NULL", "date"),
            ("double NULL", "float"),
        ] {
            assert!(rounds(wide, narrow) && !rounds(narrow, wide), "{wide}");
        }
        assert!(!rounds("decimal(10,4) NULL", "varchar(1)") && !rounds("bigint NULL", "int(11)"));
    }
}
