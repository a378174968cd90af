use super::Charset;

#[test]
fn text_converts_both_ways() {
    for (name, bytes, text) in [
        ("latin1", &b"\x80\x81\xE9"[..], "€\u{81}é"),
        ("swe7", b"[", "Ä"),
        ("sjis", b"\x95\x5C\xB1", "表ｱ"),
        ("ujis", b"\x8F\xB0\xA1", "丂"),
        ("gb18030", b"a\x94\x39\xFC\x36\x81\x30\x81\x30", "a😀\u{80}"),
        ("utf16le", b"\x3D\xD8\x00\xDE", "😀"),
        ("utf32", b"\0\0\0a", "a"),
    ] {
        assert_eq!(Charset::named(name).decode(bytes).as_deref(), Some(text), "{name}");
        assert_eq!(Charset::named(name).encode(text).as_deref(), Some(bytes), "{name}");
    }
}

#[test]
fn what_a_character_set_lacks_is_refused() {
    let undefined = [
        ("ascii", &b"\x80"[..]),
        ("tis620", b"\xFF"),
        ("gbk", b"\x95"),
        ("ucs2", b"\xD8\x3D\xDE\x00"),
        ("utf16", b"a"),
    ];
    for (name, bytes) in undefined.into_iter().chain([("utf8", &b"\xF0\x9F"[..]), ("klingon", b"a")]) {
        assert_eq!(Charset::named(name).decode(bytes), None, "{name}");
    }
    for name in ["latin1", "ucs2", "utf8", "gbk", "klingon"] {
        assert_eq!(Charset::named(name).encode("😀"), None, "{name}");
    }
    assert_eq!(Charset::named("klingon").max_bytes(), None);
}
