//! Any bytes as a statement: read them, and apply what they say. The first byte picks the server and its settings.

#![no_main]

use ddl::{Context, Statement, TableBody};
use libfuzzer_sys::fuzz_target;
use model::charset::Charset;
use model::schema::{Encoding, TableName};
use model::server::Server;

const TABLE: &[u8] = b"CREATE TABLE t (a int NOT NULL, b varchar(9), c decimal(6,2), d datetime(3), e enum('x','y'), \
    f text, PRIMARY KEY (a), UNIQUE KEY b (b(3)), CONSTRAINT t_ibfk_1 FOREIGN KEY (a) REFERENCES p (a)) CHARSET=latin1";

fuzz_target!(|data: &[u8]| {
    let Some((&settings, text)) = data.split_first() else { return };
    let two_bits = |shift: u8| usize::from(settings >> shift & 3);
    let server = Server::parse(["5.7.20", "8.0.33", "9.6.0", "10.11.19-MariaDB"][two_bits(0)]).unwrap();
    let context = Context {
        server,
        database: "d",
        sql_mode: [0, 1 << 2, 1 << 20, 1 << 21][two_bits(2)],
        charset: Charset::named(["utf8mb4", "latin1", "sjis", "binary"][two_bits(4)]),
        server_encoding: None,
        explicit_defaults_for_timestamp: Some(settings & 64 != 0),
        lower_case_names: settings & 128 != 0,
        used_temporary_table: text.len() % 2 == 1,
        uses_shifting_zone: text.len() % 3 == 1,
        uses_local_time: text.len() % 3 == 1,
    };
    let database = Encoding { charset: Charset::named("utf8mb4"), collation: None };
    let name = TableName::new("d", "t");
    let mut table = ddl::parse_definition(TABLE, &name, server, false).unwrap();
    ddl::parse_definition(text, &name, server, false);
    ddl::tables_read(text, &context);
    // A NUL parts statements, so that one can alter what another made.
    for text in [text].into_iter().chain(text.split(|&byte| byte == 0).take(8)) {
        let changed = match ddl::parse(text, &context) {
            Statement::CreateTable { body: TableBody::Columns(spec), .. } => ddl::create(&spec, &name, Some(&database)),
            Statement::AlterTable { alteration, .. } => {
                ddl::alter(&table, &name, &alteration, Some(&database)).map(|altered| altered.definition)
            }
            _ => None,
        };
        table = changed.unwrap_or(table);
        assert!(table.key.iter().all(|id| table.column(*id).is_some_and(|column| !column.nullable)));
    }
});
