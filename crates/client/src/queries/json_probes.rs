//! Learns the types inside the `JSON` documents of a copy.
//!
//! A `SELECT` returns a document as text, in which a date is a string and a decimal is like any other number. Only
//! `JSON_TYPE` tells more, for one path at a time. So a copy notes the paths at which its rows have such scalars, and
//! adds a *probe* of each to its select list. The documents of one column are mostly alike, so the probes of one
//! statement serve the next, and rows are read again only when they turn out to need others.
//!
//! Where rows share no paths, as when ids are keys, each row would pay for the probes of all the others. Then only the
//! common paths are probed, and the other scalars are taken to have their usual types.

use std::collections::HashMap;
use std::fmt::Write;

use model::jsonb::Value;
use model::schema::{TableName, quote};
use model::value::{JsonScalarType, JsonTypes, is_ambiguous_scalar, text_literal};

/// So many paths of a column are always probed.
const FEW_PATHS: usize = 256;
/// Beyond that, a row pays for at most so many probes for each one that it needs.
const PROBES_PER_SCALAR: usize = 16;
/// No more paths than this are noted for a column.
const MAX_PATHS: usize = 100_000;
/// The probes of all columns take at most so many bytes of a statement, which is half of the least `max_allowed_packet`
/// that a server has by default.
const MAX_SQL_BYTES: usize = 2 << 20;

/// These are the probes of a table's `JSON` columns, in the order of its select list.
pub struct JsonProbes {
    pub table: TableName,
    pub columns: Vec<ColumnProbes>,
}

impl JsonProbes {
    /// Whether both are for the same columns of the same table.
    pub fn is_like(&self, other: &Self) -> bool {
        let names = self.columns.iter().map(|probes| &probes.column);
        self.table == other.table && names.eq(other.columns.iter().map(|probes| &probes.column))
    }

    /// Returns the select list with an item for each column's probes at its end.
    pub fn after(&self, select_list: &str) -> String {
        let items = self.columns.iter().map(|probes| probes.selection.as_str());
        Vec::from_iter(std::iter::once(select_list).chain(items)).join(", ")
    }

    /// Fits the probes to the rows that were decoded since the last call. Returns whether it pays to read those again.
    pub fn revise(&mut self) -> bool {
        let count = self.columns.len();
        let mut has_grown = false;
        for probes in &mut self.columns {
            has_grown |= probes.revise(count);
        }
        has_grown
    }
}

/// These are the probes of one `JSON` column.
pub struct ColumnProbes {
    column: String,
    /// Each path that is probed has its place among the answers.
    asked: HashMap<String, usize>,
    /// This is the item of the select list that gives the answers, with commas between them.
    selection: String,
    /// Each path has the number of documents that needed it, since the probes were last revised.
    needed: HashMap<String, usize>,
    documents: usize,
}

impl ColumnProbes {
    pub fn new(column: &str) -> Self {
        let selection = "NULL".into();
        Self { column: column.into(), asked: HashMap::new(), selection, needed: HashMap::new(), documents: 0 }
    }

    /// Returns a document's types, as far as the answers tell, and notes the paths that it needs.
    pub fn types(&mut self, document: Value<'_>, answers: &[u8]) -> JsonTypes {
        let answers = Vec::from_iter(answers.split(|byte| *byte == b','));
        let mut actual = Vec::new();
        self.documents += 1;
        visit_scalars(document, &mut "$".into(), true, &mut |path| {
            let answer = path.and_then(|path| answers.get(self.note(path)?));
            actual.push(answer.and_then(|name| JsonScalarType::from_name(name)));
        });
        JsonTypes::new(document, &actual)
    }

    /// Notes that a document needs the path, and returns its place among the answers if it is probed.
    fn note(&mut self, path: &str) -> Option<usize> {
        if let Some(count) = self.needed.get_mut(path) {
            *count += 1;
        } else if self.needed.len() < MAX_PATHS {
            self.needed.insert(path.into(), 1);
        }
        self.asked.get(path).copied()
    }

    /// Fits the probes to the documents that were seen since the last call. Returns whether those lacked a probe that
    /// they now have. The table has `column_count` such columns.
    fn revise(&mut self, column_count: usize) -> bool {
        let paths = self.take_paths_worth_probing();
        let has_all = paths.iter().all(|path| self.asked.contains_key(path));
        if has_all && self.asked.len() <= FEW_PATHS.max(2 * paths.len()) {
            return false;
        }
        // Paths that only some rows have come and go, so while there are few, the old ones stay.
        let mut old_paths = Vec::from_iter(self.asked.keys().cloned());
        if old_paths.len() + paths.len() > FEW_PATHS {
            old_paths.clear();
        }
        let before = std::mem::take(&mut self.asked);
        self.ask(paths.into_iter().chain(old_paths), MAX_SQL_BYTES / column_count);
        self.asked.keys().any(|path| !before.contains_key(path))
    }

    /// The commonest paths come first.
    fn take_paths_worth_probing(&mut self) -> Vec<String> {
        let documents = std::mem::take(&mut self.documents);
        let mut needed = Vec::from_iter(self.needed.drain());
        let scalars: usize = needed.iter().map(|(_, count)| count).sum();
        if needed.len() > FEW_PATHS && needed.len() * documents > PROBES_PER_SCALAR * scalars {
            needed.retain(|(_, count)| count * PROBES_PER_SCALAR >= documents);
        }
        needed.sort_by(|(a, a_count), (b, b_count)| b_count.cmp(a_count).then_with(|| a.cmp(b)));
        needed.into_iter().map(|(path, _)| path).collect()
    }

    fn ask(&mut self, paths: impl Iterator<Item = String>, max_bytes: usize) {
        let column = quote(&self.column);
        let mut probes = String::new();
        for path in paths {
            let probe = format!(", IFNULL(JSON_TYPE(JSON_EXTRACT({column}, {})), '')", text_literal(&path));
            if probes.len() + probe.len() <= max_bytes && !self.asked.contains_key(&path) {
                probes += &probe;
                self.asked.insert(path, self.asked.len());
            }
        }
        self.selection = if probes.is_empty() { "NULL".into() } else { format!("CONCAT_WS(','{probes})") };
    }
}

/// Visits each scalar in order, with its path if it needs a probe and can have one. `is_named` says that the path so far
/// is one that every server reads.
fn visit_scalars(value: Value<'_>, path: &mut String, is_named: bool, visit: &mut impl FnMut(Option<&str>)) {
    let Some(container) = value.as_container() else {
        return visit((is_named && is_ambiguous_scalar(value)).then_some(path));
    };
    let length = path.len();
    if container.is_object() {
        for (key, member) in container.pairs() {
            push_key(key, path);
            visit_scalars(member, path, is_named && !key.is_empty() && !key.contains('\0'), visit);
            path.truncate(length);
        }
    } else {
        for (index, element) in container.values().enumerate() {
            _ = write!(path, "[{index}]");
            visit_scalars(element, path, is_named, visit);
            path.truncate(length);
        }
    }
}

fn push_key(key: &str, path: &mut String) {
    if key.contains(|character: char| character == '"' || character == '\\' || character.is_control()) {
        _ = write!(path, ".{}", Value::string(key).to_json());
    } else {
        path.extend([".\"", key, "\""]);
    }
}
