//! Holds a source's patterns against the tables that there are, to catch a misspelt name before it does harm.
//!
//! A pattern may be meant for a table or column that is still to be made. So one that matches nothing is an error only
//! where a slip is by far the likelier cause, and otherwise a warning.

use model::error::{Error, ErrorCode};
use model::pattern::{Filter, split_list};
use model::schema::{Definition, TableName};

use super::options::SourceOptions;

/// Two names this few edits apart are taken for one.
const MOST_EDITS: usize = 2;

/// Is shown each table in turn, so that no catalogue need be held whole.
pub struct PatternCheck {
    filter: Filter,
    includes: Vec<Included>,
    columns: Vec<ExcludedColumn>,
    captures_any: bool,
}

struct Included {
    text: String,
    exact: Filter,
    in_any_case: Filter,
    matches: bool,
    /// A table that it would match if letter case did not count.
    near_miss: Option<TableName>,
}

struct ExcludedColumn {
    text: String,
    own: Filter,
    matches: bool,
    /// A captured table that it is about.
    table: Option<TableName>,
    /// A captured column whose whole name is nearly the pattern.
    near_miss: Option<String>,
}

fn invalid(message: String, detail: String, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

fn is_near(a: &str, b: &str) -> bool {
    strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= MOST_EDITS.min(a.len().div_ceil(3))
}

impl PatternCheck {
    pub fn new(options: &SourceOptions, lower_case_names: bool) -> Self {
        let adapted = |mut filter: Filter, folds: bool| {
            if folds {
                filter.fold_case();
            }
            filter
        };
        let mut lists = options.patterns.split('\n').map(split_list);
        let includes = lists.next().unwrap_or_default().into_iter().map(|text| {
            let own = Filter::new(std::slice::from_ref(&text), &[], &[]).unwrap_or_default();
            let (exact, in_any_case) = (adapted(own.clone(), lower_case_names), adapted(own, true));
            Included { text, exact, in_any_case, matches: false, near_miss: None }
        });
        let columns = lists.next_back().unwrap_or_default().into_iter().map(|text| {
            let own = adapted(Filter::new(&[], &[], std::slice::from_ref(&text)).unwrap_or_default(), lower_case_names);
            ExcludedColumn { text, own, matches: false, table: None, near_miss: None }
        });
        Self {
            filter: adapted(options.filter.clone(), lower_case_names),
            includes: includes.collect(),
            columns: columns.collect(),
            captures_any: false,
        }
    }

    pub fn see(&mut self, name: &TableName, definition: &Definition) -> Result<(), Error> {
        for include in &mut self.includes {
            include.matches |= include.exact.captures(name);
            if include.in_any_case.captures(name) {
                include.near_miss.get_or_insert_with(|| name.clone());
            }
        }
        let is_captured = self.filter.captures(name);
        self.captures_any |= is_captured;
        for pattern in &mut self.columns {
            pattern.see(name, definition, is_captured.then_some(&self.filter));
        }
        let mut key = definition.key.iter().filter_map(|id| definition.column(*id));
        match key.find(|column| is_captured && self.filter.excludes_column(name, &column.name)) {
            Some(column) => Err(invalid(
                "exclude_columns names a key column".into(),
                format!("{} is part of the key of {name}.", column.name),
                "Exclude the whole table, or other columns.",
            )),
            None => Ok(()),
        }
    }

    /// Returns the warnings.
    pub fn finish(self) -> Result<Vec<Error>, Error> {
        if let Some((text, table)) =
            self.includes.iter().find_map(|own| Some((&own.text, own.near_miss.as_ref().filter(|_| !own.matches)?)))
        {
            let detail = format!("There is {table}, and this server's names are case-sensitive.");
            return Err(invalid(format!("the pattern \"{text}\" matches no table"), detail, "Write it in that case."));
        }
        let mut warnings = Vec::new();
        if !self.captures_any {
            warnings.push(invalid(
                "the source has no table to capture yet".into(),
                "None that the MySQL user can see matches its patterns.".into(),
                "Check the names, which are case-sensitive, with mysql_cdc.discover(). Tables made later are captured.",
            ));
        }
        for pattern in self.columns.into_iter().filter(|pattern| !pattern.matches) {
            let message = format!("\"{}\" in exclude_columns matches no column", pattern.text);
            let hint = "Correct the name, or the column's values would be stored.";
            match (pattern.near_miss, pattern.table.filter(|_| !pattern.text.contains('*'))) {
                (Some(column), _) => return Err(invalid(message, format!("There is {column}."), hint)),
                (None, Some(table)) => return Err(invalid(message, format!("{table} has no such column."), hint)),
                (None, None) => warnings.push(invalid(message, "It applies to columns made later.".into(), hint)),
            }
        }
        Ok(warnings)
    }
}

impl ExcludedColumn {
    /// `filter` is the source's, if that captures the table.
    fn see(&mut self, name: &TableName, definition: &Definition, filter: Option<&Filter>) {
        let is_about_table = self.own.excludes_columns_of(name);
        // With column grants, the excluded columns are those that cannot be seen.
        self.matches |= is_about_table && definition.granted.is_some();
        self.matches |=
            is_about_table && definition.columns.iter().any(|column| self.own.excludes_column(name, &column.name));
        let Some(filter) = filter.filter(|_| !self.matches) else { return };
        if is_about_table {
            self.table.get_or_insert_with(|| name.clone());
        }
        let plain = self.text.replace('`', "");
        let [database, table, column] = Vec::from_iter(plain.splitn(3, '.'))[..] else { return };
        let fits = |part: &str, own: &str| part == "*" || is_near(part, own);
        if self.near_miss.is_none() && (is_about_table || (fits(database, &name.database) && fits(table, &name.table)))
        {
            let mut stored = definition.columns.iter().filter(|own| !filter.excludes_column(name, &own.name));
            self.near_miss = stored.find(|own| is_near(column, &own.name)).map(|own| format!("{name}.{}", own.name));
        }
    }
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
