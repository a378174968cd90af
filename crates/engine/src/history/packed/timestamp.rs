//! A text such as `2026-12-25T09:00:00.25Z` as a number, which takes a fraction of the room beside its neighbours.
//!
//! The number counts the text's fields in a mixed radix. It knows no calendar, so zero and invalid dates fit too.

/// This has a `0` wherever a digit stands.
const PATTERN: &[u8; 19] = b"0000-00-00T00:00:00";
/// Each field after the year has two digits, which begin at this place, and is less than this radix.
const FIELDS: [(usize, i64); 5] = [(5, 13), (8, 32), (11, 24), (14, 60), (17, 60)];
const MOST_DECIMALS: u8 = 6;
pub const FORMS: u8 = 2 * (MOST_DECIMALS + 1);

/// Returns the text's form and its number, unless [`write`] would not give that very text back. The form is below
/// [`FORMS`]: twice the count of decimals, and one more with a `Z`.
#[inline]
pub fn read(text: &[u8]) -> Option<(u8, i64)> {
    let (whole, rest) = text.split_first_chunk::<19>()?;
    let fits = |(byte, wanted): (&u8, &u8)| if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    if rest.len() > 8 || !whole.iter().zip(PATTERN).all(fits) {
        return None;
    }
    let without_zone = rest.strip_suffix(b"Z");
    let decimals = match without_zone.unwrap_or(rest) {
        [] => &[],
        [b'.', decimals @ ..] if (1..=MOST_DECIMALS.into()).contains(&decimals.len()) => decimals,
        _ => return None,
    };
    if !decimals.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let mut number = append_digits(0, &whole[..4]);
    for (place, radix) in FIELDS {
        let field = append_digits(0, &whole[place..place + 2]);
        if field >= radix {
            return None;
        }
        number = number * radix + field;
    }
    Some((2 * decimals.len() as u8 + u8::from(without_zone.is_some()), append_digits(number, decimals)))
}

fn append_digits(number: i64, digits: &[u8]) -> i64 {
    digits.iter().fold(number, |number, digit| 10 * number + i64::from(digit - b'0'))
}

/// Replaces the contents of `out` with the text.
#[inline]
pub fn write(form: u8, number: i64, out: &mut Vec<u8>) {
    let mut number = number.unsigned_abs();
    let decimals = usize::from(form / 2);
    out.clear();
    out.extend_from_slice(PATTERN);
    if decimals > 0 {
        out.push(b'.');
        out.resize(PATTERN.len() + 1 + decimals, b'0');
        number = take_digits(number, &mut out[PATTERN.len() + 1..]);
    }
    for (place, radix) in FIELDS.into_iter().rev() {
        take_digits(number % radix as u64, &mut out[place..place + 2]);
        number /= radix as u64;
    }
    take_digits(number, &mut out[..4]);
    if form % 2 == 1 {
        out.push(b'Z');
    }
}

/// Fills `digits` with the number's last digits, and returns what is left of it.
fn take_digits(mut number: u64, digits: &mut [u8]) -> u64 {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_comes_back_as_it_was_written() {
        for text in
            ["0000-00-00T00:00:00", "9999-12-31T23:59:59.999999Z", "2026-02-31T09:08:07.10", "2026-01-01T00:00:00Z"]
        {
            let (form, number) = read(text.as_bytes()).unwrap();
            let mut written = vec![1];
            write(form, number, &mut written);
            assert_eq!(written, text.as_bytes());
            assert!(form < FORMS);
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        for end in ["T24:00:00", " 09:00:00", "T09:00:00.", "T09:00:00.1234567", "T09:00:00.1x", "T09:00:00ZZ", ""] {
            assert_eq!(read(format!("2026-12-25{end}").as_bytes()), None, "{end}");
        }
    }
}
