use super::{literal, write_selected};
use crate::charset::Charset;
use crate::jsonb::Value;
use crate::schema::Type;

/// The value's JSON text, and its literal.
fn selected(kind: &Type, text: &[u8]) -> [String; 2] {
    let mut bytes = Vec::new();
    let value = Value { kind: write_selected(kind, text, &mut bytes).unwrap(), bytes: &bytes };
    [value.to_json(), literal(kind, value).unwrap()]
}

#[test]
fn text_is_quoted_only_where_every_sql_mode_agrees() {
    let kind = Type::Char { length: 9, charset: Charset::named("cp1250") };
    assert_eq!(selected(&kind, b"it's \xE9  "), [r#""it's é""#, "'it''s é'"]);
    assert_eq!(selected(&kind, b"\\"), [r#""\\""#, "_cp1250 X'5c'"]);
    assert_eq!(selected(&kind, b""), [r#""""#, "_cp1250 X''"]);
}

#[test]
fn text_that_jsonb_cannot_hold_keeps_its_bytes() {
    let kind = Type::VarChar { length: 9, charset: Charset::named("cp1250") };
    assert_eq!(selected(&kind, b"a\0b"), [r#"{"$bytes": "\\x610062"}"#, "_cp1250 X'610062'"]);
    assert_eq!(selected(&kind, b"\x81"), [r#"{"$bytes": "\\x81"}"#, "_cp1250 X'81'"]);
}

#[test]
fn documents_that_cannot_stand_for_themselves_are_escaped() {
    assert_eq!(selected(&Type::Json, b"null"), [r#"{"$json": "null"}"#, "CAST('null' AS JSON)"]);
    assert_eq!(selected(&Type::Json, br#"{"$json":1}"#)[0], r#"{"$json": "{\"$json\": 1}"}"#);
    assert_eq!(selected(&Type::Json, br#"{"$redacted":true}"#)[0], r#"{"$json": "{\"$redacted\": true}"}"#);
    assert_eq!(selected(&Type::Json, b"[{\"\0\": 1}]")[0], r#"{"$json": "[{\"\\u0000\": 1}]"}"#);
    assert_eq!(selected(&Type::Json, br#"[null, {"$json": 1}]"#)[0], r#"[null, {"$json": 1}]"#);
}

#[test]
fn a_decimal_inside_json_is_not_left_to_the_json_parser() {
    assert_eq!(selected(&Type::Json, b"[0.5]")[1], "CAST('[0.5]' AS JSON)");
    assert_eq!(selected(&Type::Json, b"[0.50]")[1], "JSON_ARRAY(CAST(0.50 AS JSON))");
}

#[test]
fn floats_are_shortest() {
    assert_eq!(selected(&Type::Float, b"0.10000000149011612"), ["0.1", "0.10000000149011612e0"]);
    assert_eq!(selected(&Type::Double, b"-0"), ["0", "0.0e0"]);
    assert_eq!(selected(&Type::Double, b"1e20"), ["100000000000000000000", "1e20"]);
}
