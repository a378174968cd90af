//! Exports changes, and remembers how far it came.
//!
//! A file is named after its first seq, and ends where its table's columns change. The place to go on from is saved
//! after the files. So a run that follows a crash writes files of the same names again, and no change is there twice.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::column::ParquetType;
use super::file::{ExportColumn, ExportStruct, ParquetFile, UnfitColumns};
use super::folder::ExportFolder;
use crate::database::{PostgresSession, QueryParameters, TableColumn, queries};
use crate::failure::{CommandError, FailureClass, Outcome};
use crate::output::note;

/// Readers of Parquet pass over a file whose name starts with `_`.
const PLACE_FILE: &str = "_exported.json";

const LAST_CHANGE: &str = "
    SELECT concat_ws(' ', seq, position, table_name, op) FROM mysql_cdc.changes
    WHERE source = $source AND seq <= $until::bigint ORDER BY seq DESC LIMIT 1";

const BIGINT: ParquetType = ParquetType::Integer { bits: 64, is_signed: true };
/// These columns of the view `changes` come before `before` and `after`.
const CHANGE_COLUMNS: [(&str, ParquetType); 8] = [
    ("seq", BIGINT),
    ("txn", BIGINT),
    ("committed_at", ParquetType::Timestamp { is_utc: true }),
    ("op", ParquetType::Text),
    ("origin", ParquetType::Text),
    ("gtid", ParquetType::Text),
    ("ddl_kind", ParquetType::Text),
    ("statement", ParquetType::Text),
];

/// What a folder holds, and the moment that it reaches.
#[derive(Deserialize, Serialize)]
struct ExportPlace {
    source: String,
    tables: Vec<String>,
    until: String,
    /// This describes the last change up to there, so that another history of the same name is told apart.
    last_change: Option<String>,
}

/// The part of a change that decides which file it goes to.
#[derive(Deserialize)]
struct ChangeHeading {
    table_name: String,
    seq: i64,
    before: Option<BTreeMap<String, IgnoredAny>>,
    after: Option<BTreeMap<String, IgnoredAny>>,
}

impl ChangeHeading {
    /// DDL and gaps have no row.
    fn has_row(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }

    /// Tells whether these columns hold each of its values.
    fn fits(&self, columns: &[TableColumn]) -> bool {
        let mut rows = self.before.iter().chain(&self.after);
        rows.all(|row| columns.iter().filter(|column| row.contains_key(&column.column_name)).count() == row.len())
    }
}

struct OpenChangeFile {
    table: String,
    columns: Vec<TableColumn>,
    file: ParquetFile,
}

/// `feed` streams the changes, and `catalog` meanwhile tells their tables' columns. The parameters are `source` and
/// `table`.
pub async fn changes(
    feed: &PostgresSession,
    catalog: &PostgresSession,
    parameters: &QueryParameters,
    since: &str,
    path: &Path,
) -> Outcome {
    let mut folder = ExportFolder::open(path)?;
    let mut place = starting_place(catalog, parameters, since, &folder).await?;
    let until = catalog.seq_of("latest", parameters).await?;
    let range = parameters.with("since", &place.until).with("until", &until);

    let mut unfit = UnfitColumns::default();
    let count = loop {
        let known_unfit = unfit.count();
        let count = write_files(feed, catalog, &range, &mut folder, &mut unfit).await?;
        if unfit.count() == known_unfit {
            break count;
        }
    };
    folder.replace(PLACE_FILE, &serde_json::to_string(&place)?)?;
    let files = folder.publish()?;
    place.until = until;
    place.last_change = last_change(catalog, &place).await?;
    folder.replace(PLACE_FILE, &serde_json::to_string(&place)?)?;
    note(format!("Wrote {count} changes, up to seq {}, to {files} file(s) in {}.", place.until, path.display()));
    Ok(())
}

async fn starting_place(
    session: &PostgresSession,
    parameters: &QueryParameters,
    since: &str,
    folder: &ExportFolder,
) -> Outcome<ExportPlace> {
    let source = session.source_name(parameters).await?;
    let mut tables = parameters.all("table");
    tables.sort();

    let path = folder.path.join(PLACE_FILE);
    let saved = fs::read(&path).and_then(|json| Ok(serde_json::from_slice::<ExportPlace>(&json)?));
    match saved {
        Ok(place) if place.source == source && place.tables == tables => {
            if place.last_change.is_some()
                && last_change(session, &place).await?.is_some_and(|found| Some(found) != place.last_change)
            {
                let message = format!("{} holds the changes of another history", folder.path.display());
                return Err(CommandError::new(message).hint("The source was added anew. Export it to another folder."));
            }
            note(format!("Going on after {}, where the last export into this folder ended.", place.until));
            Ok(place)
        }
        Ok(_) => Err(CommandError::new(format!("{} holds the changes of other tables", folder.path.display()))
            .hint("Give the same --source and --table as before, or another folder.")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Ok(ExportPlace { source, tables, until: session.fixed_start(since, parameters).await?, last_change: None })
        }
        Err(error) => Err(CommandError::doing(format!("read {}", path.display()))(error)),
    }
}

/// Returns `None` if the changes up to the place are pruned, or there were none.
async fn last_change(session: &PostgresSession, place: &ExportPlace) -> Outcome<Option<String>> {
    let parameters = QueryParameters::default().with("source", &place.source).with("until", &place.until);
    session.texts(LAST_CHANGE, &parameters).await?.try_next().await
}

/// Postgres sorts the changes by table, so only one file is open at a time. Returns the number of changes.
async fn write_files(
    feed: &PostgresSession,
    catalog: &PostgresSession,
    range: &QueryParameters,
    folder: &mut ExportFolder,
    unfit: &mut UnfitColumns,
) -> Outcome<u64> {
    let query = format!("{} ORDER BY table_name COLLATE \"C\", seq", queries::CHANGES);
    let mut changes = feed.rows(&query, range).await?;
    let mut open: Option<OpenChangeFile> = None;
    let mut may_have_new_columns = true;
    let mut count = 0;
    while let Some(json) = changes.try_next().await? {
        let change: ChangeHeading = serde_json::from_str(&json)?;
        let is_same_table = open.as_ref().is_some_and(|open| open.table == change.table_name);
        let fits = open.as_ref().is_some_and(|open| change.fits(&open.columns));
        if !is_same_table || !fits || (may_have_new_columns && change.has_row()) {
            let columns = columns_of(catalog, range, &change).await?;
            if let Some(ended) = open.take_if(|open| !is_same_table || open.columns != columns) {
                ended.file.finish()?;
            }
            if open.is_none() {
                open = Some(begin_file(folder, &change, columns, unfit)?);
            }
        }
        may_have_new_columns = !change.has_row();
        if let Some(open) = &mut open {
            open.file.push(&json, unfit)?;
        }
        count += 1;
    }
    open.map(|open| open.file.finish()).transpose()?;
    Ok(count)
}

/// A change that has no row needs no columns, and after a `DROP` there are none.
async fn columns_of(
    catalog: &PostgresSession,
    parameters: &QueryParameters,
    change: &ChangeHeading,
) -> Outcome<Vec<TableColumn>> {
    match catalog.table_columns(&parameters.with("table", &change.table_name).with("at", change.seq)).await {
        Err(error) if !change.has_row() && matches!(error.class, FailureClass::NoSuchTable | FailureClass::Refusal) => {
            Ok(Vec::new())
        }
        Ok(columns) if !change.fits(&columns) => {
            let message = format!("change {} of {} has a column of unknown type", change.seq, change.table_name);
            Err(CommandError::new(message).hint("Leave the table out with --table, or read it with mysql-cdc changes."))
        }
        outcome => outcome,
    }
}

fn begin_file(
    folder: &mut ExportFolder,
    first: &ChangeHeading,
    columns: Vec<TableColumn>,
    unfit: &UnfitColumns,
) -> Outcome<OpenChangeFile> {
    let table = first.table_name.clone();
    let path = folder.stage(&table, &format!("changes-{:019}.parquet", first.seq));
    let facts = CHANGE_COLUMNS.map(|(name, parquet_type)| ExportColumn::new(name, parquet_type));
    let rows = ["before", "after"].map(|name| ExportStruct { name, columns: unfit.typed(&table, &columns) });
    // Parquet has no struct without members.
    let rows = rows.into_iter().filter(|row| !row.columns.is_empty()).collect();
    let file = ParquetFile::create(&path, &table, facts.into(), rows)?;
    Ok(OpenChangeFile { table, columns, file })
}
