use fastrand::Rng;

use super::*;

fn parsed(text: &str) -> Option<(Kind, Vec<u8>)> {
    let mut bytes = Vec::new();
    write_json(text, &mut bytes).map(|kind| (kind, bytes))
}

fn reprinted(text: &str) -> String {
    let (kind, bytes) = parsed(text).unwrap();
    Value { kind, bytes: &bytes }.to_json()
}

fn document(text: &str) -> Vec<u8> {
    let ((kind, bytes), mut document) = (parsed(text).unwrap(), Vec::new());
    Value { kind, bytes: &bytes }.write_document(&mut document).unwrap();
    document
}

fn random_json(rng: &mut Rng, depth: u8) -> serde_json::Value {
    let text = |rng: &mut Rng| {
        (0..rng.u8(..4))
            .map(|_| rng.choice(['a', 'b', '"', '\\', '\n', '\u{1}', 'é', '😀']).unwrap())
            .collect::<String>()
    };
    let count = if rng.u8(..8) == 0 { 70 } else { rng.u8(..4) };
    match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => serde_json::Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(..64)).into(),
        3 => text(rng).into(),
        4 => (0..count).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..count).map(|_| (text(rng), random_json(rng, depth - 1))).collect(),
    }
}

/// The expected bytes are PostgreSQL's, through `CREATE CAST (jsonb AS bytea) WITHOUT FUNCTION`.
#[test]
#[cfg(target_endian = "little")]
fn bytes_are_those_of_postgres() {
    assert_eq!(hex::encode(document(r#""x""#)), "010000500100008078");
    let text = r#"{"bb": [1, -0.50, "é", null, {}], "a": true, "a": "x", "": 1e300,
                   "c": [-1.5e-300, false, 0.000, -0, 12345678.9]}"#;
    let expected = "04000020000000800100000001000000020000000a000010010000004100005030000050616362622800000000004b00\
                    01007800050000400c0000900000002006000010080000100e000010300000002d41b5ff010088131800000080810000\
                    1800000000800000300000008180d2042e16282305000040080000900800001002000000000000400600005020000000\
                    00800100200000007fa18813c3a9000000000020";
    assert_eq!(hex::encode(document(text)), expected);

    let pairs: Vec<_> = (1..=40).map(|number| format!(r#""{number}": {number}"#)).collect();
    let wide = document(&format!("{{{}}}", pairs.join(",")));
    assert_eq!([32, 64].map(|entry| hex::encode(&wide[4 + 4 * entry..][..4])), ["39000080", "10010090"]);
}

#[test]
fn random_documents_read_back() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let json = random_json(&mut rng, 3);
        let bytes = document(&format!("{json:#}"));
        let value = Container(&bytes).document();
        assert_eq!(serde_json::from_str::<serde_json::Value>(&value.to_json()).unwrap(), json);
        if let Some(container) = value.as_container() {
            assert!(container.values().enumerate().all(|(index, value)| container.value(index) == value));
            assert!(container.pairs().all(|(key, value)| container.get(key) == Some(value)));
            assert_eq!((container.value(container.len()), container.get("absent")), (Value::NULL, None));
        }
    }
}

#[test]
fn numbers_keep_their_scale() {
    for (text, printed) in
        [("-0.0", "0.0"), ("1.50", "1.50"), ("1.50e1", "15.0"), ("1E+5", "100000"), ("-12e-6", "-0.000012")]
    {
        assert_eq!(reprinted(text), printed);
    }
    let mut rng = Rng::with_seed(2);
    for _ in 0..500 {
        let mut digits =
            |most| (0..rng.usize(..most)).map(|_| rng.choice(['0', '0', '1', '9']).unwrap()).collect::<String>();
        let text = format!("-7{}.{}0", digits(300), digits(100));
        assert_eq!(reprinted(&text), text);
    }
}

#[test]
fn an_integer_has_one_form() {
    let mut rng = Rng::with_seed(3);
    for number in (0..500).map(|_| rng.i64(..) >> rng.u8(..64)).chain([0, 10_000, i64::MIN, i64::MAX]) {
        let mut bytes = Vec::new();
        let kind = write_integer(number < 0, number.unsigned_abs(), &mut bytes);
        assert_eq!(Value { kind, bytes: &bytes }.as_number().unwrap().to_i64(), Some(number));
        assert_eq!(parsed(&number.to_string()), Some((kind, bytes)));
    }
}

#[test]
fn what_postgres_refuses_is_refused() {
    let deep = "[".repeat(100_000);
    let texts =
        ["", "[1,]", "[,1]", "[1 2]", "{1:2}", r#"{"a":1,}"#, "01", "+1", "1.", "1e", "nul", "1 1", "1e99999", &deep];
    let strings = [r#""\u0000""#, r#"{"\u0000": 1}"#, r#""\ud83d""#, r#""\ude00\ud83d""#, r#""\é""#, "\"\n\"", "\""];
    texts.iter().chain(&strings).for_each(|text| assert_eq!(parsed(text), None, "{text:.20}"));
    assert_eq!(reprinted(r#""\ud83d\ude00\/""#), "\"😀/\"");
}
