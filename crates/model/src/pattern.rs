//! Names and patterns as users write them: `db.table`, with backticks and `*`.

use std::collections::BTreeSet;

use super::schema::TableName;

/// A glob is one dotted part of a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Glob {
    /// These are the literal pieces around its wildcards, so there is one more of them than of wildcards.
    pieces: Vec<String>,
}

impl Glob {
    /// The error says what the part has that it must not.
    fn parse(part: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut quoted = false;
        let mut chars = part.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '`' if quoted && chars.next_if_eq(&'`').is_some() => piece.push('`'),
                '`' => quoted = !quoted,
                '*' if !quoted => pieces.push(std::mem::take(&mut piece)),
                // A stray one would make a pattern that matches nothing.
                '{' | '}' | '"' | '\'' if !quoted => return Err(format!("a {c} outside backticks")),
                _ => piece.push(c),
            }
        }
        if quoted {
            return Err("a backtick that is not closed".into());
        }
        if pieces.is_empty() && piece.is_empty() {
            return Err("an empty name".into());
        }
        pieces.push(piece);
        Ok(Self { pieces })
    }

    /// Returns the name that the glob stands for, if it has no wildcard.
    fn as_name(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [name] => Some(name),
            _ => None,
        }
    }

    /// The leftmost match of each piece leaves the most for the rest, so nothing is tried twice.
    fn matches(&self, name: &str) -> bool {
        let [first, middle @ .., last] = self.pieces.as_slice() else { return self.as_name() == Some(name) };
        let inner = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
        let Some(mut rest) = inner else { return false };
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece.as_str()) else { return false };
            rest = after;
        }
        true
    }

    fn matches_all(&self) -> bool {
        self.pieces.len() > 1 && self.pieces.iter().all(String::is_empty)
    }

    fn fold_case(&mut self) {
        for piece in &mut self.pieces {
            *piece = fold(piece);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct TablePattern {
    database: Glob,
    table: Glob,
}

impl TablePattern {
    fn parse(text: &str, examples: &str) -> Result<Self, String> {
        let [database, table] = exact_globs(text, &format!("db.table, such as {examples}"))?;
        Ok(Self { database, table })
    }

    fn matches(&self, name: &TableName) -> bool {
        self.database.matches(&name.database) && self.table.matches(&name.table)
    }

    fn fold_case(&mut self) {
        self.database.fold_case();
        self.table.fold_case();
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct ColumnPattern {
    tables: TablePattern,
    /// It is always folded, because MySQL ignores the case of a column's name.
    column: Glob,
}

impl ColumnPattern {
    fn parse(text: &str) -> Result<Self, String> {
        let [database, table, mut column] = exact_globs(text, "db.table.column, such as shop.*.password")?;
        column.fold_case();
        Ok(Self { tables: TablePattern { database, table }, column })
    }
}

/// Folds letter by letter: `str::to_lowercase` looks at a letter's neighbours, which a piece of a pattern lacks.
fn fold(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

/// Splits at each separator that is outside backticks.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c| {
        if c == '`' {
            quoted = !quoted;
        }
        c == separator && !quoted
    })
    .map(str::trim)
}

fn globs(text: &str) -> Result<Vec<Glob>, String> {
    let parse = |part| Glob::parse(part).map_err(|fault| format!("\"{text}\" has {fault}"));
    split(text, '.').map(parse).collect()
}

/// Reads a pattern that must have `N` parts. `form` describes it to the user.
fn exact_globs<const N: usize>(text: &str, form: &str) -> Result<[Glob; N], String> {
    globs(text)?.try_into().map_err(|_| format!("the pattern \"{text}\" is not of the form {form}"))
}

/// Returns the items of a list that is written as `a,b`, or as the Postgres array `{a,b}` or `{"a","b"}`. A comma
/// inside backticks belongs to its item.
pub fn split_list(text: &str) -> Vec<String> {
    let text = text.trim();
    let items = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let unquoted =
        |item: &str| item.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(item).to_owned();
    split(items, ',').filter(|item| !item.is_empty()).map(unquoted).collect()
}

/// Where names are case-sensitive, `MySQL` and `SYS` are ordinary databases.
pub fn is_system_database(name: &str) -> bool {
    matches!(name, "mysql" | "sys" | "performance_schema") || name.eq_ignore_ascii_case("information_schema")
}

/// This is a table as a user names it, with or without its database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRef {
    pub database: Option<String>,
    pub table: String,
}

impl TableRef {
    pub fn parse(text: &str) -> Result<Self, String> {
        let globs = globs(text)?;
        let Some(names) = globs.iter().map(Glob::as_name).collect::<Option<Vec<_>>>() else {
            return Err(format!("\"{text}\" is a pattern, and one table is wanted"));
        };
        match names[..] {
            [table] => Ok(Self { database: None, table: table.into() }),
            [database, table] => Ok(Self { database: Some(database.into()), table: table.into() }),
            _ => Err(format!("\"{text}\" is not of the form db.table; a name that holds a dot needs backticks")),
        }
    }
}

/// A filter says which tables and columns a source captures. The default captures all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    include: Vec<TablePattern>,
    exclude: Vec<TablePattern>,
    exclude_columns: Vec<ColumnPattern>,
    folded: bool,
}

impl Filter {
    /// An empty `include` means every table.
    pub fn new(include: &[String], exclude: &[String], exclude_columns: &[String]) -> Result<Self, String> {
        let mut filter = Self::default();
        for text in include {
            filter.include.push(TablePattern::parse(text, "shop.* or *.orders")?);
        }
        for text in exclude {
            filter.exclude.push(TablePattern::parse(text, "shop.tmp_* or *.sessions")?);
        }
        for text in exclude_columns {
            filter.exclude_columns.push(ColumnPattern::parse(text)?);
        }
        Ok(filter)
    }

    /// Makes it ignore the case of database and table names, as a server with `lower_case_table_names` does.
    pub fn fold_case(&mut self) {
        for pattern in self.include.iter_mut().chain(&mut self.exclude) {
            pattern.fold_case();
        }
        for pattern in &mut self.exclude_columns {
            pattern.tables.fold_case();
        }
        self.folded = true;
    }

    /// Returns the name as the patterns must see it.
    fn comparable(&self, name: &str) -> String {
        if self.folded { fold(name) } else { name.to_owned() }
    }

    fn comparable_table(&self, name: &TableName) -> TableName {
        TableName::new(self.comparable(&name.database), self.comparable(&name.table))
    }

    pub fn captures(&self, name: &TableName) -> bool {
        let name = self.comparable_table(name);
        let matches = |pattern: &TablePattern| pattern.matches(&name);
        !is_system_database(&name.database)
            && (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }

    /// Returns false only if no table of that database can be captured, whatever its name.
    pub fn may_capture_in(&self, database: &str) -> bool {
        let database = self.comparable(database);
        let matches = |pattern: &TablePattern| pattern.database.matches(&database);
        !is_system_database(&database)
            && (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(|pattern| matches(pattern) && pattern.table.matches_all())
    }

    pub fn excludes_columns(&self) -> bool {
        !self.exclude_columns.is_empty()
    }

    /// Whether a pattern of `exclude_columns` is about this table.
    pub fn excludes_columns_of(&self, name: &TableName) -> bool {
        let name = self.comparable_table(name);
        self.exclude_columns.iter().any(|pattern| pattern.tables.matches(&name))
    }

    pub fn excludes_column(&self, name: &TableName, column: &str) -> bool {
        let name = self.comparable_table(name);
        let column = fold(column);
        self.exclude_columns.iter().any(|pattern| pattern.tables.matches(&name) && pattern.column.matches(&column))
    }

    /// Returns the databases that `include` names without a wildcard.
    pub fn named_databases(&self) -> BTreeSet<&str> {
        self.include.iter().filter_map(|pattern| pattern.database.as_name()).collect()
    }
}

/// These are a source's three options with patterns, each as a list with commas. Joined in one text, they are stored with
/// the catalogue, so that a change of them is noticed.
pub struct PatternLists<'a> {
    pub include: &'a str,
    pub exclude: &'a str,
    pub exclude_columns: &'a str,
}

impl<'a> PatternLists<'a> {
    pub fn read(joined: &'a str) -> Self {
        let mut lines = joined.split('\n');
        let mut next = || lines.next().unwrap_or_default();
        Self { include: next(), exclude: next(), exclude_columns: next() }
    }

    pub fn joined(&self) -> String {
        [self.include, self.exclude, self.exclude_columns].join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &str, exclude: &str, columns: &str) -> Filter {
        Filter::new(&split_list(include), &split_list(exclude), &split_list(columns)).unwrap()
    }

    #[test]
    fn a_printed_name_reads_back() {
        for (database, table) in [("a", "b"), ("a.b", " c "), ("`", "``x`"), ("*", "é,ü"), ("my-db", "1")] {
            let read = TableRef::parse(&format!("  {} ", TableName::new(database, table))).unwrap();
            assert_eq!(read, TableRef { database: Some(database.into()), table: table.into() });
        }
        assert_eq!(TableRef::parse("orders").unwrap().database, None);
    }

    #[test]
    fn malformed_names_and_patterns_are_refused() {
        for text in ["", " ", "a.", ".b", "a.b.c", "`a", "a.``", "a.*"] {
            assert!(TableRef::parse(text).is_err(), "{text}");
        }
        assert!(Filter::new(&["shop".into()], &[], &[]).unwrap_err().contains("shop.*"));
        assert!(Filter::new(&[], &[], &["shop.orders".into()]).is_err());
    }

    #[test]
    fn wildcards_work_outside_backticks_only() {
        let filter = filter("shop.a*b*a, `x*`.`y,z`", "", "");
        let captures = |database, table| filter.captures(&TableName::new(database, table));
        assert!(captures("shop", "aba") && captures("shop", "a1b2ba") && captures("x*", "y,z"));
        assert!(!captures("shop", "a") && !captures("shop", "aa") && !captures("xx", "y,z"));
    }

    #[test]
    fn exclusion_wins_and_system_schemas_are_never_captured() {
        let filter = filter("", "old.*, shop.tmp_*", "");
        assert!(filter.captures(&TableName::new("shop", "t")) && !filter.captures(&TableName::new("shop", "tmp_1")));
        assert!(filter.may_capture_in("shop") && !filter.may_capture_in("old") && !filter.may_capture_in("mysql"));
    }

    #[test]
    fn columns_always_ignore_case_and_tables_do_when_folded() {
        let mut filter = filter("Shop.*", "", "Shop.*.Card*");
        assert!(filter.excludes_column(&TableName::new("Shop", "t"), "CARD_NO"));
        let lower = TableName::new("shop", "t");
        assert!(!filter.captures(&lower));
        filter.fold_case();
        assert!(filter.captures(&lower) && filter.excludes_column(&lower, "card") && filter.may_capture_in("SHOP"));
    }
}
