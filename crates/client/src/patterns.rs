//! Holds a source's patterns against the tables that there are, to catch a misspelt name before it does harm.
//!
//! A pattern may be meant for a table or column that is still to be made. So one that matches nothing is an error only
//! where a slip is by far the likelier cause, and otherwise a warning.

use model::error::{Error, ErrorCode};
use model::pattern::{Filter, PatternLists, split_list};
use model::schema::{Definition, TableName};

use crate::options::SourceOptions;

/// Two names this few edits apart are taken for one.
const MOST_EDITS: usize = 2;

/// The check is shown each table in turn, so that no catalogue need be held whole.
pub struct PatternCheck {
    filter: Filter,
    includes: Vec<IncludePattern>,
    excluded_columns: Vec<ExcludedColumnPattern>,
    captures_any: bool,
}

impl PatternCheck {
    pub fn new(options: &SourceOptions, lower_case_names: bool) -> Self {
        let lists = PatternLists::read(&options.patterns);
        let includes = split_list(lists.include);
        let excluded_columns = split_list(lists.exclude_columns);
        Self {
            filter: folded_if(lower_case_names, options.filter.clone()),
            includes: includes.into_iter().map(|text| IncludePattern::new(text, lower_case_names)).collect(),
            excluded_columns: excluded_columns
                .into_iter()
                .map(|text| ExcludedColumnPattern::new(text, lower_case_names))
                .collect(),
            captures_any: false,
        }
    }

    pub fn see(&mut self, name: &TableName, definition: &Definition) -> Result<(), Error> {
        for pattern in &mut self.includes {
            pattern.see(name);
        }
        for pattern in &mut self.excluded_columns {
            pattern.see(name, definition, &self.filter);
        }
        if !self.filter.captures(name) {
            return Ok(());
        }
        self.captures_any = true;
        for column in definition.key.iter().filter_map(|id| definition.column(*id)) {
            if self.filter.excludes_column(name, &column.name) {
                let detail = format!("{} is part of the key of {name}.", column.name);
                let hint = "Take that column out of exclude_columns, or exclude the whole table.";
                return Err(invalid("exclude_columns names a key column", detail, hint));
            }
        }
        Ok(())
    }

    /// Returns the warnings.
    pub fn finish(self) -> Result<Vec<Error>, Error> {
        for pattern in &self.includes {
            pattern.finish()?;
        }
        let mut warnings = Vec::new();
        if !self.captures_any {
            warnings.push(invalid(
                "the source has no table to capture yet",
                "No table that the MySQL user can see matches the source's include and exclude patterns.",
                "Check the names with mysql_cdc.discover(). They are case-sensitive. A matching table that \
                    is created later will be captured.",
            ));
        }
        for pattern in &self.excluded_columns {
            warnings.extend(pattern.finish()?);
        }
        Ok(warnings)
    }
}

struct IncludePattern {
    text: String,
    exact: Filter,
    in_any_case: Filter,
    matches: bool,
    /// The pattern would match this table if letter case did not count.
    near_miss: Option<TableName>,
}

impl IncludePattern {
    fn new(text: String, lower_case_names: bool) -> Self {
        let filter = Filter::new(std::slice::from_ref(&text), &[], &[]).unwrap_or_default();
        let exact = folded_if(lower_case_names, filter.clone());
        let in_any_case = folded_if(true, filter);
        Self { text, exact, in_any_case, matches: false, near_miss: None }
    }

    fn see(&mut self, name: &TableName) {
        self.matches |= self.exact.captures(name);
        if self.near_miss.is_none() && self.in_any_case.captures(name) {
            self.near_miss = Some(name.clone());
        }
    }

    fn finish(&self) -> Result<(), Error> {
        if !self.matches
            && let Some(table) = &self.near_miss
        {
            let message = format!("the pattern \"{}\" matches no table", self.text);
            let detail = format!("The server has {table}, and its names are case-sensitive.");
            return Err(invalid(message, detail, "Write the pattern in the same letter case."));
        }
        Ok(())
    }
}

struct ExcludedColumnPattern {
    text: String,
    /// This filter has the one pattern alone.
    own_filter: Filter,
    matches: bool,
    /// The pattern is about this captured table.
    table: Option<TableName>,
    /// The whole name of this captured column is nearly the pattern.
    near_miss: Option<String>,
}

impl ExcludedColumnPattern {
    fn new(text: String, lower_case_names: bool) -> Self {
        let filter = Filter::new(&[], &[], std::slice::from_ref(&text)).unwrap_or_default();
        Self { text, own_filter: folded_if(lower_case_names, filter), matches: false, table: None, near_miss: None }
    }

    fn see(&mut self, name: &TableName, definition: &Definition, source_filter: &Filter) {
        let is_about_table = self.own_filter.excludes_columns_of(name);
        if is_about_table {
            // With column grants, the excluded columns are those that cannot be seen.
            self.matches |= definition.granted.is_some();
            self.matches |= definition.columns.iter().any(|column| self.own_filter.excludes_column(name, &column.name));
        }
        if self.matches || !source_filter.captures(name) {
            return;
        }
        if is_about_table && self.table.is_none() {
            self.table = Some(name.clone());
        }
        let unquoted = self.text.replace('`', "");
        let [database, table, column] = Vec::from_iter(unquoted.splitn(3, '.'))[..] else { return };
        let fits = |part: &str, actual: &str| part == "*" || is_near(part, actual);
        let may_mean_table = is_about_table || (fits(database, &name.database) && fits(table, &name.table));
        if self.near_miss.is_none() && may_mean_table {
            let mut stored = definition.columns.iter().filter(|own| !source_filter.excludes_column(name, &own.name));
            self.near_miss = stored.find(|own| is_near(column, &own.name)).map(|own| format!("{name}.{}", own.name));
        }
    }

    /// Returns the warning, if there is one.
    fn finish(&self) -> Result<Option<Error>, Error> {
        if self.matches {
            return Ok(None);
        }
        let message = format!("\"{}\" in exclude_columns matches no column", self.text);
        let hint = "Correct the name, or the column's values would be stored.";
        if let Some(column) = &self.near_miss {
            return Err(invalid(message, format!("The closest name is {column}."), hint));
        }
        if let Some(table) = &self.table
            && !self.text.contains('*')
        {
            return Err(invalid(message, format!("{table} has no such column."), hint));
        }
        Ok(Some(invalid(message, "The pattern is kept, and applies to matching columns that are created later.", hint)))
    }
}

fn folded_if(ignores_case: bool, mut filter: Filter) -> Filter {
    if ignores_case {
        filter.fold_case();
    }
    filter
}

fn invalid(message: impl Into<String>, detail: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

/// A name of up to three bytes may differ by one edit only.
fn is_near(written: &str, actual: &str) -> bool {
    let edits = strsim::osa_distance(&written.to_lowercase(), &actual.to_lowercase());
    edits <= MOST_EDITS.min(written.len().div_ceil(3))
}

#[cfg(test)]
mod tests {
    use model::schema::Column;

    use super::*;

    /// The number of warnings for a server that has `shop.users (id, ssn, card)`, or the error's detail.
    fn check(option: &str, value: &str) -> Result<usize, String> {
        let pairs = [("host", "h"), ("user", "u"), (option, value)].map(|(name, value)| (name.into(), value.into()));
        let columns = ["id", "ssn", "card"].map(|name| Column { name: name.into(), ..Column::default() }).to_vec();
        let mut check = PatternCheck::new(&SourceOptions::parse(&pairs).unwrap(), false);
        check.see(&TableName::new("shop", "users"), &Definition { columns, ..Definition::default() }).unwrap();
        check.finish().map(|warnings| warnings.len()).map_err(|error| error.detail)
    }

    #[test]
    fn a_slip_in_any_part_of_an_excluded_column_is_an_error() {
        for slip in
            ["shop.users.snn", "shop.user.ssn", "Shop.users.ssn", "*.*.snn", "shop.u*.crad", "shop.users.tax_id"]
        {
            assert!(check("exclude_columns", slip).is_err(), "{slip}");
        }
    }

    #[test]
    fn a_pattern_for_what_is_still_to_come_is_a_warning() {
        assert_eq!(check("exclude_columns", "{shop.users.SSN,*.*.card}"), Ok(0));
        assert_eq!(check("exclude_columns", "shop.payments.pin, *.*.password"), Ok(2));
        assert_eq!(check("include", "later.*"), Ok(1));
    }

    #[test]
    fn an_included_name_in_the_wrong_case_is_an_error() {
        assert!(check("include", "shop.Users").unwrap_err().contains("shop.users"));
    }
}
