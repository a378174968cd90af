//! The sink's own indexes. The name of each ends in a checksum of what it covers, which tells it from those of users.

use engine::delivery::indexes::TargetIndex;
use engine::delivery::shape::TargetShape;
use engine::delivery::target::search_slots;
use model::error::Result;
use model::layout::Layout;

use super::catalog::CatalogTable;
use super::database::{MirrorDatabase, comma_list};
use super::form::TableForm;
use super::tables::change;
use crate::postgres::names::{cut_with_suffix, identifier};

const OWN_MARK: &str = "_cdc";
/// An index that takes random writes settles at about this fill. If it were loaded fuller, a backlog would split most pages.
pub const INDEX_STORAGE: &str = "WITH (fillfactor = 70)";
/// A B-tree refuses an entry of over 2,704 bytes. This leaves room for a tenant's name.
const MOST_ENTRY_BYTES: u32 = 2400;

pub struct WantedIndex {
    /// This is what follows `USING`.
    definition: String,
    /// It goes by the numbers of the columns, so it stays the same when one is renamed.
    checksum: u32,
}

impl WantedIndex {
    /// `define` is given a way to write a column.
    fn new(held: &CatalogTable, define: impl Fn(&dyn Fn(&str) -> String) -> String) -> Self {
        let number = |name: &str| held.find_column(name).map_or(0, |column| column.number).to_string();
        Self { definition: define(&identifier), checksum: crc32fast::hash(define(&number).as_bytes()) }
    }

    fn suffix(&self) -> String {
        format!("{OWN_MARK}{:08x}", self.checksum)
    }
}

/// Returns the expression by which a row without a key is indexed.
pub fn row_hash(values: impl IntoIterator<Item = String>) -> String {
    format!("hash_record_extended(ROW({}), 0)", comma_list(values))
}

/// Returns the source's indexes, and one by which the sink finds its rows unless the primary key does that.
pub fn wanted_indexes(
    held: &CatalogTable,
    form: &TableForm,
    shape: &TargetShape,
    layout: &Layout,
    of_source: &[TargetIndex],
) -> Result<Vec<WantedIndex>> {
    let mut wanted = Vec::from_iter(of_source.iter().map(|index| from_source(held, form, index)));
    if !held.has_key_on(&form.primary_key(shape.key_fields())) {
        let search = search_slots(shape, layout)?;
        wanted.push(WantedIndex::new(held, |write| {
            let mut parts = Vec::from_iter(search.iter().map(|column| write(&column.field.name)));
            if shape.key.is_empty() {
                parts = vec![row_hash(parts)];
            }
            parts.extend(form.keeps_history.then(|| write("to_seq")));
            btree(form, write, parts)
        }));
    }
    wanted.sort_by_key(|index| index.checksum);
    wanted.dedup_by_key(|index| index.checksum);
    Ok(wanted)
}

fn btree(form: &TableForm, write: &dyn Fn(&str) -> String, parts: Vec<String>) -> String {
    format!("btree ({})", comma_list(form.tenant_column.as_deref().map(write).into_iter().chain(parts)))
}

/// A B-tree takes the first columns whose values are sure to fit. If there is none, a hash index takes the first.
fn from_source(held: &CatalogTable, form: &TableForm, index: &TargetIndex) -> WantedIndex {
    let mut room = Some(MOST_ENTRY_BYTES);
    let mut fitting = Vec::new();
    for part in &index.parts {
        room = room.zip(part.most_bytes()).and_then(|(room, bytes)| room.checked_sub(bytes));
        fitting.extend(room.map(|_| &part.column));
    }
    WantedIndex::new(held, |write| match fitting.as_slice() {
        [] => format!("hash ({})", write(&index.parts[0].column)),
        columns => btree(form, write, columns.iter().map(|name| write(name)).collect()),
    })
}

/// Returns the end of an index's name, if the sink made the index.
pub fn own_suffix(name: &str) -> Option<&str> {
    let suffix = &name[name.rfind(OWN_MARK)?..];
    let digits = &suffix[OWN_MARK.len()..];
    (digits.len() == 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(suffix)
}

/// Returns whether there was any to drop.
pub fn drop_others(database: &mut dyn MirrorDatabase, held: &CatalogTable, wanted: &[WantedIndex]) -> Result<bool> {
    let is_unwanted = |suffix: &str| wanted.iter().all(|index| index.suffix() != suffix);
    let unwanted = Vec::from_iter(held.indexes.iter().filter(|name| own_suffix(name).is_some_and(is_unwanted)));
    for name in &unwanted {
        change(database, held, &format!("DROP INDEX {}.{}", identifier(&held.name.database), identifier(name)))?;
    }
    Ok(!unwanted.is_empty())
}

/// Returns whether there was any to add.
pub fn add_missing(database: &mut dyn MirrorDatabase, held: &CatalogTable, wanted: &[WantedIndex]) -> Result<bool> {
    let is_missing = |index: &&WantedIndex| held.indexes.iter().all(|name| !name.ends_with(&index.suffix()));
    let missing = Vec::from_iter(wanted.iter().filter(is_missing));
    for index in &missing {
        // A table that had this one's name may have taken the same index along.
        let name = cut_with_suffix(&held.name.table, &format!("_{:x}{}", held.oid, index.suffix()));
        let sql =
            format!("CREATE INDEX {} ON {} USING {} {INDEX_STORAGE}", identifier(&name), held.sql(), index.definition);
        change(database, held, &sql)?;
    }
    Ok(!missing.is_empty())
}
