//! Reads the schema in the output of `mysqldump` or `mariadb-dump`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use model::charset::Charset;
use model::listing::Listed;
use model::schema::{Encoding, TableName};
use model::server::Server;

use crate::apply::{alter, create};
use crate::context::{Context, catalog_context};
use crate::parse::{ScriptCommand, next_command};
use crate::statement::{Statement, TableBody};

/// The header that names the database comes within so many lines.
const HEADER_LINES: usize = 8;

#[derive(Debug, Default)]
pub struct Dump {
    pub databases: BTreeMap<String, Encoding>,
    pub tables: BTreeMap<TableName, Listed>,
}

/// The error is a sentence, and quotes nothing of the file.
pub fn read_dump(bytes: &[u8], server: Server, lower_case_names: bool) -> Result<Dump, String> {
    let text = without_byte_order_mark(bytes).ok_or("It is not valid UTF-16, though it starts as that does.")?;
    let mut rest = &*text;
    let mut dump = Dump::default();
    let mut database = header_database(&text).unwrap_or_default();
    let mut charset = Charset::named("utf8mb4");
    while !rest.is_empty() {
        let context = Context { charset: charset.clone(), ..catalog_context(server, &database, lower_case_names) };
        let command = next_command(&mut rest, &context);
        let refusal = |why: &str| {
            let line = 1 + text.iter().take(text.len() - rest.len()).filter(|&&byte| byte == b'\n').count();
            format!("{why} (line {line}).")
        };
        match command.ok_or_else(|| refusal("What follows is cut short, or is not SQL"))? {
            ScriptCommand::Use(name) => database = name,
            ScriptCommand::SetNames(names) => charset = names,
            ScriptCommand::Define(Statement::Unknown { .. }) if database.is_empty() => {
                return Err(refusal("No database is named; put a USE statement first"));
            }
            ScriptCommand::Define(statement) => dump.apply(statement).map_err(refusal)?,
            ScriptCommand::Other => {}
        }
    }
    if dump.tables.is_empty() && dump.databases.is_empty() {
        return Err("It defines no table and no database.".into());
    }
    Ok(dump)
}

impl Dump {
    fn apply(&mut self, statement: Statement) -> Result<(), &'static str> {
        let unread = || Listed::Unreadable("its definition in schema_file was not understood".into());
        match statement {
            Statement::CreateTable { name, body, .. } => {
                let definition = match body {
                    TableBody::Columns(spec) => create(&spec, &name, self.databases.get(&name.database)),
                    _ => None,
                };
                self.tables.insert(name, definition.map_or_else(unread, Listed::Table));
            }
            Statement::CreateSequence(name) => {
                self.tables.insert(name, Listed::Sequence);
            }
            // Other tools add the keys afterwards.
            Statement::AlterTable { name, rename: None, alteration } => {
                if let Some(Listed::Table(old)) = self.tables.get(&name) {
                    let altered = alter(old, &name, &alteration, self.databases.get(&name.database));
                    self.tables.insert(name, altered.map_or_else(unread, |altered| Listed::Table(altered.definition)));
                }
            }
            // A table stands in for each view until all that the view reads exists.
            Statement::DropTables(names) => {
                for name in &names {
                    self.tables.remove(name);
                }
            }
            Statement::CreateDatabase { name, encoding, .. } => {
                if let Some(encoding) = encoding {
                    self.databases.insert(name, encoding);
                }
            }
            Statement::AlterDatabase { name, encoding: Some(new) } => {
                self.databases.entry(name).and_modify(|encoding| *encoding = new);
            }
            Statement::Harmless | Statement::Trigger(_) | Statement::Optimize(..) => {}
            Statement::DropDatabase(_) | Statement::AlterDatabase { .. } => {}
            _ => return Err("A statement is not one that a dump holds"),
        }
        Ok(())
    }
}

/// Windows editors put a byte-order mark first, and PowerShell's `>` writes UTF-16.
fn without_byte_order_mark(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16_to_utf8(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => utf16_to_utf8(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xef, 0xbb, 0xbf, rest @ ..] => Some(Cow::Borrowed(rest)),
        _ => Some(Cow::Borrowed(bytes)),
    }
}

fn utf16_to_utf8(bytes: &[u8], read_unit: fn([u8; 2]) -> u16) -> Option<Vec<u8>> {
    let (pairs, _) = bytes.as_chunks();
    let units = pairs.iter().copied().map(read_unit);
    let text: String = char::decode_utf16(units).collect::<Result<_, _>>().ok()?;
    Some(text.into_bytes())
}

/// A dump of one database names it only in a comment: `-- Host: localhost    Database: shop`.
fn header_database(text: &[u8]) -> Option<String> {
    let line = text.split(|&byte| byte == b'\n').take(HEADER_LINES).find(|line| line.starts_with(b"-- Host: "))?;
    let (_, database) = str::from_utf8(line).ok()?.split_once("    Database: ")?;
    Some(database.trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUMP: &str = r"/*M!999999\- enable the sandbox mode */
-- Host: localhost    Database: shop
/*!40101 SET NAMES utf8 */;
CREATE TABLE `a` (`id` int NOT NULL COMMENT 'it''s; fine', PRIMARY KEY (`id`)) ENGINE=InnoDB DEFAULT CHARSET=latin1;
/*!50001 CREATE TABLE `v` (`id` tinyint NOT NULL) ENGINE=MyISAM */;
DELIMITER ;;
CREATE DEFINER=`root`@`%` PROCEDURE `p`() BEGIN SELECT '\'; CREATE TABLE inside (id INT); END ;;
DELIMITER ;
/*!50001 DROP TABLE IF EXISTS `v`*/;
CREATE DATABASE /*!32312 IF NOT EXISTS*/ `é` /*!40100 DEFAULT CHARACTER SET latin1 */;
USE `é`;
CREATE TABLE `b` (`name` char(1));
-- Dump completed";

    fn read(bytes: &[u8]) -> Result<Dump, String> {
        read_dump(bytes, Server::parse("10.11.19-MariaDB").unwrap(), false)
    }

    #[test]
    fn a_dump_reads_the_same_however_it_was_saved() {
        let windows = format!("\u{feff}{}", DUMP.replace('\n', "\r\n"));
        let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [DUMP.as_bytes(), windows.as_bytes(), &wide] {
            let tables = read(bytes).unwrap().tables;
            assert_eq!(Vec::from_iter(tables.keys().map(TableName::to_string)), ["shop.a", "é.b"]);
            assert!(tables.values().all(|table| matches!(table, Listed::Table(_))));
        }
    }

    #[test]
    fn what_is_no_dump_is_refused() {
        for text in ["", "port = 5432", "USE a; SELECT '", "CREATE TABLE t (id INT);"] {
            assert!(read(text.as_bytes()).is_err(), "{text}");
        }
        for length in 0..DUMP.len() {
            _ = read(&DUMP.as_bytes()[..length]);
        }
    }
}
