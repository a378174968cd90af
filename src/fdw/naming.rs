//! MySQL's names as Postgres takes them.

use std::collections::BTreeSet;

use model::layout::Layout;

pub const LONGEST_NAME: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "cmin", "xmax", "cmax", "tableoid"];

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Names that Postgres can take stay as they are. The others are cut to fit, and numbered until they are unique.
fn fit(names: &[&str], reserved: &[&str]) -> Vec<String> {
    let fits = |name: &str| name.len() <= LONGEST_NAME && !reserved.contains(&name);
    let mut taken: BTreeSet<String> =
        names.iter().filter(|name| fits(name)).chain(reserved).map(|name| (*name).to_owned()).collect();
    let rename = |name: &&str| {
        if fits(name) {
            return (*name).to_owned();
        }
        let numbered =
            |suffix: String| format!("{}{suffix}", &name[..name.floor_char_boundary(LONGEST_NAME - suffix.len())]);
        let suffixes = [String::new()].into_iter().chain((1..).map(|number| format!("_{number}")));
        suffixes.map(numbered).find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
    };
    names.iter().map(rename).collect()
}

pub fn table_names(names: &[&str]) -> Vec<String> {
    fit(names, &[])
}

/// For a table whose neighbours come and go. A name that is too long ends in a checksum of the whole.
pub fn lasting_name(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        return name.to_owned();
    }
    format!("{}_{:08x}", &name[..name.floor_char_boundary(LONGEST_NAME - 9)], crc32fast::hash(name.as_bytes()))
}

/// In the table's order.
pub fn column_names(layout: &Layout) -> Vec<String> {
    fit(&Vec::from_iter(layout.table_order().map(|column| column.name.as_str())), &SYSTEM_COLUMNS)
}
