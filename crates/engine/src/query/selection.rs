//! The argument `tables`: names, or patterns with `*`.

use std::collections::BTreeSet;

use model::error::Result;
use model::pattern::Filter;
use model::schema::TableName;

use super::names;
use super::source::Source;

#[derive(Clone, Default)]
pub enum Selection {
    #[default]
    All,
    Only {
        /// These are written as `db.table`.
        names: BTreeSet<String>,
        patterns: Vec<Filter>,
    },
}

fn pattern(text: &String) -> Result<Filter> {
    Filter::new(std::slice::from_ref(text), &[], &[]).map_err(names::invalid)
}

fn is_pattern(text: &str) -> bool {
    text.contains('*') && !text.contains('`')
}

/// The name must be that of a table which one of the sources captured at some time.
fn whole_name(sources: &[Source], text: &str) -> Result<Option<String>> {
    let name = names::parse(text)?;
    let mut found = BTreeSet::new();
    for source in sources {
        let captured = names::versions(source, &name)?.filter(|version| version.captured);
        found.extend(captured.map(|version| version.name));
    }
    if found.len() > 1 {
        return Err(names::ambiguous(&name, found));
    }
    match (found.pop_first(), sources.first()) {
        (None, Some(source)) => Err(names::missing(source, &name, "")),
        (found, _) => Ok(found),
    }
}

impl Selection {
    pub fn new(sources: &[Source], tables: Option<&[String]>) -> Result<Self> {
        let Some(tables) = tables else { return Ok(Self::All) };
        let mut names = BTreeSet::new();
        let mut patterns = Vec::new();
        for text in tables {
            if is_pattern(text) {
                patterns.push(pattern(text)?);
            } else {
                names.extend(whole_name(sources, text)?);
            }
        }
        Ok(Self::Only { names, patterns })
    }

    /// The same choice in whole names and patterns, which mean the same for ever and so can be stored.
    pub fn to_store(source: &Source, tables: &[String]) -> Result<Vec<String>> {
        let mut stored = Vec::new();
        for text in tables {
            if is_pattern(text) {
                pattern(text)?;
                stored.push(text.clone());
            } else {
                stored.extend(whole_name(std::slice::from_ref(source), text)?);
            }
        }
        Ok(stored)
    }

    /// Reads the stored choice of a consumer or a sink, whose tables need not exist any more.
    pub fn stored(tables: Option<&[String]>) -> Result<Self> {
        let Some(tables) = tables else { return Ok(Self::All) };
        let patterns = tables.iter().map(pattern).collect::<Result<_>>()?;
        Ok(Self::Only { names: BTreeSet::new(), patterns })
    }

    pub fn has(&self, name: &TableName) -> bool {
        match self {
            Self::All => true,
            Self::Only { names, patterns } => {
                names.contains(&name.to_string()) || patterns.iter().any(|pattern| pattern.captures(name))
            }
        }
    }
}
