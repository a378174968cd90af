//! The built-in character tables, against each server's own.

use model::charset::Charset;

use super::{charsets_of, sessions, texts};

#[test]
fn every_collation_number_has_its_character_set() {
    for mut session in sessions("values_collations") {
        let view = if session.flavor == "mariadb" { "collation_character_set_applicability" } else { "collations" };
        let sql = format!(
            "SELECT id, character_set_name, maxlen FROM information_schema.{view}
             JOIN information_schema.character_sets USING (character_set_name)"
        );
        for row in texts(&mut session, &sql) {
            let charset = Charset::named(&row[1]);
            assert_eq!(charset.max_bytes(), row[2].parse().ok());
            assert_eq!(Charset::of_collation_id(row[0].parse().unwrap()), Some(charset));
        }
    }
}

#[test]
fn characters_convert_as_the_server_converts_them() {
    let everything: String = ('\u{1}'..='\u{FFFC}').chain(('\u{10000}'..=char::MAX).step_by(997)).collect();
    for mut session in sessions("values_charsets") {
        session.run(&format!("SET @all = _utf8mb4 X'{}'", hex::encode(&everything)));
        for charset in charsets_of(&mut session) {
            let name = charset.name();
            session.run(&format!("SET @stored = CONVERT(@all USING {name})"));
            session.run("SET @text = CONVERT(@stored USING utf8mb4)");
            let row = session.rows(&format!("SELECT @stored, @text, CONVERT(@text USING {name})")).remove(0);
            let [stored, text, stored_again] = [0, 1, 2].map(|index| row[index].as_deref().unwrap());
            let text = str::from_utf8(text).unwrap();
            assert!(charset.decode(stored).as_deref() == Some(text), "reading {name} on {}", session.flavor);
            assert!(charset.encode(text).as_deref() == Some(stored_again), "writing {name} on {}", session.flavor);
        }
    }
}
