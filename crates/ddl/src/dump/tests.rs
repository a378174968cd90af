use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::listing::Listed;
use model::schema::TableName;
use model::server::Server;
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::*;

const SCHEMA: &str = r"/*M!999999\- enable the sandbox mode */
-- Host: localhost    Database: shop
/*!40101 SET NAMES utf8 */;
CREATE TABLE `a` (`id` int NOT NULL COMMENT 'it''s; fine', PRIMARY KEY (`id`)) ENGINE=InnoDB DEFAULT CHARSET=latin1;
/*!50001 CREATE TABLE `v` (`id` tinyint NOT NULL) ENGINE=MyISAM */;
DELIMITER ;;
CREATE DEFINER=`root`@`%` PROCEDURE `p`() BEGIN SELECT '\'; CREATE TABLE inside (id INT); END ;;
DELIMITER ;
/*!50001 DROP TABLE IF EXISTS `v`*/;
CREATE DATABASE /*!32312 IF NOT EXISTS*/ `é` /*!40100 DEFAULT CHARACTER SET latin1 */; USE `é`;
CREATE TABLE `b` (`name` char(1)) /* the last; it has no semicolon */";

const WHOLE: &str = r"-- MySQL dump 10.13  Distrib 8.4.2, for Linux (x86_64)
-- Host: localhost    Database: shop
/*!50503 SET NAMES utf8mb4 */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ 'e2a2b0d1-03e3-11f2-9693-02fc00000001:1-10,
f2a2b0d1-03e3-11f2-9693-02fc00000001:1';
-- CHANGE REPLICATION SOURCE TO SOURCE_LOG_FILE='binlog.000001', SOURCE_LOG_POS=3014;
CREATE TABLE `a` (`id` int NOT NULL, `note` text) ENGINE=InnoDB DEFAULT CHARSET=latin1;
-- Dumping data for table `a`
LOCK TABLES `a` WRITE;
INSERT INTO `a` VALUES (1,'é;\n\'\\'),(-2,NULL);
UNLOCK TABLES;
CREATE TABLE `b` (`id` int NOT NULL) ENGINE=InnoDB DEFAULT CHARSET=latin1;
-- Dumping data for table `b`
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
-- Dump completed";

fn settings() -> DumpSettings {
    DumpSettings { server: Server::parse("8.4.2").unwrap(), lower_case_names: false, database: String::new() }
}

fn contents(text: &str) -> Result<DumpContents, DumpError> {
    DumpReader::new(text.as_bytes(), settings()).finish().map(|(contents, _)| contents)
}

fn flaws(text: &str) -> Vec<Option<&'static str>> {
    let contents = contents(text).unwrap();
    contents.tables.values().map(|table| contents.flaw(table)).collect()
}

/// Returns the rows of all tables, each as its values in the order of `jsonb`'s keys.
fn rows(bytes: &[u8], accepts_losses: bool) -> Result<Vec<String>, String> {
    let mut reader = DumpReader::new(bytes, DumpSettings { database: "shop".into(), ..settings() });
    let mut rows = Vec::new();
    while let Some(insert) = reader.next_insert().unwrap() {
        let Listed::Table(definition) = insert.dumped.unwrap().listed() else { panic!("it is not defined") };
        let layout = Layout::new(Version {
            id: VersionId(1),
            table: TableId(1),
            name: insert.table.clone(),
            keyspace: KeySpace(1),
            captured: true,
            schema_state: SchemaState::Known,
            definition,
            omitted: Vec::new(),
        });
        let mut decoder = DumpRowDecoder::new(&insert, &layout, accepts_losses).unwrap();
        let mut tuples = insert.tuples();
        while let Some(cells) = decoder.next_row(&mut tuples, &layout).map_err(|error| error.to_string())? {
            let mut row = Vec::new();
            layout.write_row(cells, &mut row).unwrap();
            rows.push(Vec::from_iter(Container(&row).values().map(Value::to_json)).join(" "));
        }
    }
    Ok(rows)
}

fn row(preamble: &str, columns: &str, insert: &str) -> Result<String, String> {
    let text = format!("{preamble} CREATE TABLE t ({columns}) CHARSET=utf8mb4; INSERT INTO t {insert};");
    rows(text.as_bytes(), false).map(|rows| rows.join("; "))
}

#[test]
fn a_schema_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [SCHEMA.as_bytes(), windows.as_bytes(), &wide] {
        let tables = read_schema_dump(bytes, settings()).unwrap().tables;
        assert_eq!(Vec::from_iter(tables.keys().map(TableName::to_string)), ["shop.a", "é.b"]);
        assert!(tables.values().all(|table| matches!(table.listed(), Listed::Table(_))));
    }
}

#[test]
fn what_is_no_dump_is_refused() {
    for text in ["", "port = 5432", "USE a; SELECT '", "CREATE TABLE t (id INT);"] {
        assert!(read_schema_dump(text.as_bytes(), settings()).is_err(), "{text}");
    }
    assert!(matches!(contents("CREATE TABLE t (id INT);"), Err(DumpError::NoDatabase { line: 1 })));
    assert!(matches!(contents("USE a;\nUPDATE t SET id = 1;"), Err(DumpError::Invalid { line: 2, .. })));
}

#[test]
fn a_dump_tells_its_place_and_its_rows() {
    for text in [WHOLE.to_owned(), WHOLE.replace('\n', "\r\n")] {
        let contents = contents(&text).unwrap();
        assert_eq!(contents.position.unwrap().to_string(), "binlog.000001:3014");
        assert_eq!(contents.gtids.unwrap().ranges().count(), 2);
        assert_eq!(flaws(&text), [None, None]);
        assert_eq!(rows(text.as_bytes(), false).unwrap(), [r#"1 "é;\n'\\""#, "-2 null"]);
    }
}

#[test]
fn a_dump_that_is_cut_anywhere_is_refused() {
    for length in "-- MySQL dump 1".len()..WHOLE.len() {
        let outcome = DumpReader::new(&WHOLE.as_bytes()[..length], settings()).finish();
        assert!(matches!(outcome, Err(DumpError::CutShort { .. })), "{length}");
    }
    assert!(contents(&format!("{}\n{WHOLE}", &WHOLE[..WHOLE.find("CREATE").unwrap()])).is_err());
}

#[test]
fn rows_that_may_be_missing_are_a_flaw() {
    let flawed = |from: &str, to: &str| Vec::from_iter(flaws(&WHOLE.replace(from, to)).iter().map(Option::is_some));
    assert_eq!(flawed("LOCK TABLES `a`", "-- WHERE:  id < 2\nLOCK TABLES `a`"), [true, false]);
    assert_eq!(flawed("UNLOCK TABLES;", ""), [true, false]);
    assert_eq!(flawed("-- Dumping data for table `b`", ""), [false, true]);
    assert!(contents(&format!("{WHOLE}\n{WHOLE}")).is_err());

    let compact = "USE d; CREATE TABLE a (n INT); CREATE TABLE b (n INT); INSERT INTO b VALUES (1);";
    assert!(matches!(flaws(compact)[..], [None, Some(_)]));
    assert_eq!(flaws(&format!("{compact}\n-- Dump completed\n")), [None, None]);
}

#[test]
fn a_value_is_the_stored_one_or_is_refused() {
    let values =
        row("", "a BIT(10), b BLOB, c DOUBLE(5,2), d FLOAT, e FLOAT(5,2)", r"VALUES ('\0\'',0xFF,1.14,0,1.10)");
    assert_eq!(values.unwrap(), r#"39 "\\xff" 1.1400000000000001 0 1.1"#);
    assert!(row("", "f FLOAT", "VALUES (1.5)").unwrap_err().contains("column f is a FLOAT"));
    assert_eq!(rows(b"CREATE TABLE t (f FLOAT); INSERT INTO t VALUES (1.5);", true).unwrap(), ["1.5"]);

    assert_eq!(row("SET NAMES utf8mb4;", "a TEXT", "VALUES ('?')").unwrap(), r#""?""#);
    assert!(row("SET NAMES utf8;", "a TEXT", "VALUES ('?')").unwrap_err().contains("question mark"));

    let local = "SET @OLD_SQL_MODE=@@SQL_MODE;";
    assert!(row(local, "a TIMESTAMP NULL", "VALUES ('2020-01-01 00:00:00')").unwrap_err().contains("--skip-tz-utc"));
    assert!(row(local, "a TIMESTAMP NULL", "VALUES ('0000-00-00 00:00:00'),(NULL)").is_ok());
    assert!(row("", "a INT, b INT", "VALUES (1)").unwrap_err().contains("not understood"));
}

#[test]
fn the_second_byte_of_a_character_is_no_backslash() {
    let dump =
        b"SET NAMES sjis; CREATE TABLE t (a TEXT) CHARSET=utf8mb4; INSERT INTO t VALUES ('\x95\x5c'),('\\\x95');";
    assert!(rows(dump, false).unwrap_err().contains("not valid"));
    let (valid, _) = dump.split_at(dump.len() - r",('\x');".len());
    assert_eq!(rows(&[valid, b";"].concat(), false).unwrap(), [r#""表""#]);
}

#[test]
fn a_generated_column_is_computed_where_that_is_exact() {
    let computed = |column: &str, values: &str| {
        let columns = format!("a DECIMAL(6,2), b VARCHAR(9), c JSON, g {column}");
        let row = row("", &columns, &format!("(a, b, c) VALUES ({values})")).ok()?;
        Some(row.rsplit(' ').next()?.to_owned())
    };
    let gross = "DECIMAL(4,2) AS (((`a` * 1.5) - ifnull(-(`a`),0))) STORED";
    assert_eq!(computed(gross, "-0.01,'',NULL").unwrap(), "-0.03");
    assert_eq!(computed(gross, "NULL,'',NULL").unwrap(), "null");
    assert_eq!(computed(gross, "40.00,'',NULL"), None);

    let label = "VARCHAR(4) AS (concat(`b`,_utf8mb4'-',json_unquote(json_extract(`c`,_utf8mb4'$.k'))))";
    assert_eq!(computed(label, r#"1,'é','{"k":"x"}'"#).unwrap(), r#""é-x""#);
    assert_eq!(computed(label, "1,'é','{}'").unwrap(), "null");
    assert_eq!(computed(label, r#"1,'long','{"k":"x"}'"#), None);
    let chained = "CHAR(9) AS (concat(`b`,' ')), h VARCHAR(9) AS (concat(`g`,'!'))";
    assert_eq!(computed(chained, "1,'Ann',NULL").unwrap(), r#""Ann!""#);
    assert_eq!(computed("INT AS ((`a` / 3))", "1,'',NULL"), None);
}
