//! Names and patterns as users write them: `db.table`, with backticks and `*`.

use super::schema::TableName;

/// One dotted part of a pattern: the literal pieces between its wildcards. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Glob(Vec<String>);

impl Glob {
    /// The leftmost match of each piece leaves the most for the rest, so nothing is tried twice.
    fn matches(&self, name: &str) -> bool {
        match self.0.as_slice() {
            [first, middle @ .., last] => {
                let inner = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
                let find = |rest| middle.iter().try_fold(rest, |rest: &str, piece| Some(rest.split_once(piece)?.1));
                inner.and_then(find).is_some()
            }
            whole => whole.first().is_some_and(|whole| whole == name),
        }
    }

    fn matches_all(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(String::is_empty)
    }

    fn fold_case(&mut self) {
        self.0.iter_mut().for_each(|piece| *piece = fold(piece));
    }
}

/// Letter by letter: `str::to_lowercase` looks at a letter's neighbours, which a piece of a pattern lacks.
fn fold(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

/// Splits at each separator that is outside backticks.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |c| {
        quoted ^= c == '`';
        c == separator && !quoted
    })
    .map(str::trim)
}

fn globs(text: &str) -> Result<Vec<Glob>, String> {
    let glob = |part: &str| {
        let (mut pieces, mut piece, mut quoted) = (Vec::new(), String::new(), false);
        let mut chars = part.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '`' if quoted && chars.next_if_eq(&'`').is_some() => piece.push('`'),
                '`' => quoted = !quoted,
                '*' if !quoted => pieces.push(std::mem::take(&mut piece)),
                // A stray one would make a pattern that matches nothing.
                '{' | '}' | '"' | '\'' if !quoted => {
                    return Err(format!("\"{text}\" has a {c} outside backticks"));
                }
                _ => piece.push(c),
            }
        }
        if quoted {
            return Err(format!("\"{text}\" has a backtick that is not closed"));
        }
        if pieces.is_empty() && piece.is_empty() {
            return Err(format!("\"{text}\" has an empty name"));
        }
        pieces.push(piece);
        Ok(Glob(pieces))
    };
    split(text, '.').map(glob).collect()
}

/// The items of a list that is written as `a,b`, or as the Postgres array `{a,b}` or `{"a","b"}`. A comma inside
/// backticks belongs to its item.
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

/// A table as an argument names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableRef {
    pub database: Option<String>,
    pub table: String,
}

impl TableRef {
    pub fn parse(text: &str) -> Result<Self, String> {
        let name = |glob: Glob| match <[String; 1]>::try_from(glob.0) {
            Ok([name]) => Ok(name),
            Err(_) => Err(format!("\"{text}\" is a pattern, and one table is wanted")),
        };
        let mut names = globs(text)?.into_iter().map(name).collect::<Result<Vec<_>, _>>()?;
        match (names.pop(), names.pop(), names.is_empty()) {
            (Some(table), database, true) => Ok(Self { database, table }),
            _ => Err(format!("\"{text}\" is not of the form db.table; a name that holds a dot needs backticks")),
        }
    }
}

/// Which tables and columns a source captures. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    include: Vec<[Glob; 2]>,
    exclude: Vec<[Glob; 2]>,
    exclude_columns: Vec<[Glob; 3]>,
    folded: bool,
}

impl Filter {
    /// An empty `include` means every table.
    pub fn new(include: &[String], exclude: &[String], exclude_columns: &[String]) -> Result<Self, String> {
        fn patterns<const N: usize>(texts: &[String], form: &str) -> Result<Vec<[Glob; N]>, String> {
            let wrong = |text| format!("the pattern \"{text}\" is not of the form {form}");
            texts.iter().map(|text| globs(text)?.try_into().map_err(|_| wrong(text))).collect()
        }
        let mut filter = Self {
            include: patterns(include, "db.table, such as shop.* or *.orders")?,
            exclude: patterns(exclude, "db.table, such as shop.tmp_* or *.sessions")?,
            exclude_columns: patterns(exclude_columns, "db.table.column, such as shop.*.password")?,
            folded: false,
        };
        filter.exclude_columns.iter_mut().for_each(|[_, _, column]| column.fold_case());
        Ok(filter)
    }

    /// Makes it ignore the case of database and table names, as a server with `lower_case_table_names` does.
    pub fn fold_case(&mut self) {
        let tables = self.include.iter_mut().chain(&mut self.exclude).flatten();
        tables.chain(self.exclude_columns.iter_mut().flatten()).for_each(Glob::fold_case);
        self.folded = true;
    }

    fn name(&self, name: &str) -> String {
        if self.folded { fold(name) } else { name.to_owned() }
    }

    pub fn captures(&self, name: &TableName) -> bool {
        let (database, table) = (self.name(&name.database), self.name(&name.table));
        let matches = |[d, t]: &[Glob; 2]| d.matches(&database) && t.matches(&table);
        !is_system_database(&database)
            && (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }

    /// False only if no table of that database can be captured, whatever its name.
    pub fn may_capture_in(&self, database: &str) -> bool {
        let database = self.name(database);
        !is_system_database(&database)
            && (self.include.is_empty() || self.include.iter().any(|[d, _]| d.matches(&database)))
            && !self.exclude.iter().any(|[d, t]| d.matches(&database) && t.matches_all())
    }

    pub fn excludes_columns(&self) -> bool {
        !self.exclude_columns.is_empty()
    }

    /// Whether a pattern of `exclude_columns` is about this table.
    pub fn excludes_columns_of(&self, name: &TableName) -> bool {
        let (database, table) = (self.name(&name.database), self.name(&name.table));
        self.exclude_columns.iter().any(|[d, t, _]| d.matches(&database) && t.matches(&table))
    }

    pub fn excludes_column(&self, name: &TableName, column: &str) -> bool {
        let (database, table, column) = (self.name(&name.database), self.name(&name.table), fold(column));
        self.exclude_columns.iter().any(|[d, t, c]| d.matches(&database) && t.matches(&table) && c.matches(&column))
    }

    /// The databases that `include` names without a wildcard.
    pub fn named_databases(&self) -> std::collections::BTreeSet<&str> {
        let named = self.include.iter().filter(|[database, _]| database.0.len() == 1);
        named.flat_map(|[database, _]| database.0.first()).map(String::as_str).collect()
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
