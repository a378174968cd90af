//! Reads the model's catalogue as the client does: through the text of `SHOW CREATE`.

use model::listing::{Listed, Listing, PackedListed};
use model::schema::{Definition, TableName};
use model::server::Server;

use crate::mysql::database::{DATABASE, ModelDatabase};
use crate::mysql::events::VERSION;
use crate::mysql::server::ModelServer;

fn flavor() -> Server {
    Server::parse(VERSION).unwrap()
}

pub fn definition(database: &ModelDatabase, name: &TableName) -> Option<Definition> {
    let text = database.create_table_sql(database.named(&name.table)?);
    Some(ddl::parse_definition(text.as_bytes(), name, flavor(), false).unwrap())
}

pub fn listing(server: &ModelServer) -> Listing {
    let now = server.last();
    let mut listing = Listing::empty(now.end.clone(), now.end.clone(), false);
    let text = format!("CREATE DATABASE {DATABASE} DEFAULT CHARACTER SET utf8mb4");
    listing.databases.insert(DATABASE.into(), ddl::parse_database(text.as_bytes(), flavor()).unwrap());
    for table in now.database.tables() {
        let name = TableName::new(DATABASE, table.name);
        let listed = Listed::Table(definition(&now.database, &name).unwrap());
        listing.tables.push((name, PackedListed::new(&listed)));
    }
    listing
}
