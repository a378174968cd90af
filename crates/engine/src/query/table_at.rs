//! Finds a table at a moment, and decides whether it can be answered there.

use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::moment::Moment;
use model::pattern::TableRef;
use model::version::SchemaState;

use super::moment::FixedMoment;
use super::source::Source;
use super::{coverage, names};
use crate::history::{AsOfRule, VersionSearch};

/// A table at a moment that can be answered.
#[derive(Clone)]
pub struct TableAt {
    pub source: Source,
    /// These are the columns that the table had at the moment.
    pub layout: Arc<Layout>,
    pub rule: AsOfRule,
}

impl TableAt {
    pub fn find(source: &Source, name: &TableRef, moment: &FixedMoment) -> Result<Self> {
        Self::named(source, name, resolve_for_table(source, name, moment)?, &moment.text)
    }

    /// `when` is the moment as the user named it.
    pub fn named(source: &Source, name: &TableRef, moment: Seq, when: &str) -> Result<Self> {
        let was_ever_captured = |layout: &Arc<Layout>| {
            let versions = || source.history.versions(VersionSearch::Of(layout.version.table));
            layout.version.captured || versions().any(|version| version.captured)
        };
        match names::table_at(source, name, moment)?.filter(was_ever_captured) {
            Some(layout) => Self::of(source, layout, moment, when),
            None => Err(not_found(source, name, moment, when)?),
        }
    }

    /// `layout` is the version that holds at the moment.
    pub fn of(source: &Source, layout: Arc<Layout>, moment: Seq, when: &str) -> Result<Self> {
        let refusal = if layout.version.definition.holds_logged_rows() {
            let span = source.history.span_at(layout.version.table, moment);
            if let Some(span) = span.as_ref().filter(|span| span.answers(moment)) {
                return Ok(Self { source: source.clone(), layout, rule: AsOfRule::of(span, moment) });
            }
            coverage::refusal(source, &layout, span.as_ref(), moment, when)?
        } else {
            let engine = layout.version.definition.engine.to_uppercase();
            Error::new(
                ErrorCode::Refused,
                format!("cannot reconstruct {} at {when}", layout.version.name),
                format!("The rows of a table of the engine {engine} are not what its log says."),
                "Its changes are in mysql_cdc.changes_since().",
            )
        };
        source.refuse(refusal)?;
        Ok(Self { source: source.clone(), layout, rule: AsOfRule::best_effort(moment) })
    }
}

/// The table's columns at a moment. They need no copy of the rows. Where they are in doubt, so are the rows, for the
/// same reason.
pub fn schema_at(source: &Source, name: &TableRef, at: &FixedMoment) -> Result<Arc<Layout>> {
    let moment = resolve_for_table(source, name, at)?;
    let is_in_gap = source.history.progress()?.gap_at(moment).is_some();
    let is_known = |layout: &Arc<Layout>| layout.version.captured && layout.version.schema_state == SchemaState::Known;
    match names::table_at(source, name, moment)?.filter(is_known) {
        Some(layout) if !is_in_gap => Ok(layout),
        _ => Ok(TableAt::named(source, name, moment, &at.text)?.layout),
    }
}

/// In a call about one table, `earliest` is that table's own first moment.
pub fn resolve_for_table(source: &Source, name: &TableRef, moment: &FixedMoment) -> Result<Seq> {
    let seq = moment.resolve(source)?;
    if moment.moment != Moment::Earliest {
        return Ok(seq);
    }
    let mut oldest_first: Vec<_> = names::versions(source, name)?.filter(|version| version.captured).collect();
    oldest_first.reverse();
    for version in &oldest_first {
        let first = coverage::first_answerable(source, version.table, version.since.max(source.horizon()));
        if let Some(first) = first.filter(|first| version.holds(*first)) {
            return Ok(first);
        }
    }
    // No moment can be answered, so the refusal is to be about the table's first one.
    let created = oldest_first.first().map(|version| version.since.max(source.horizon()));
    Ok(created.map_or(seq, |created| coverage::end_of_transaction(source, created)))
}

/// No table is known to have had the name. That is a refusal where one may have had it all the same.
fn not_found(source: &Source, name: &TableRef, moment: Seq, when: &str) -> Result<Error> {
    let message = format!("cannot tell whether {} existed at {when}", names::show(name));
    if let Some((cause, last, first)) = source.history.progress()?.gap_at(moment) {
        let hint = format!("The gap lies between {} and {}.", source.describe(last.seq), source.describe(first.seq));
        return Ok(Error::new(ErrorCode::Refused, message, cause, hint));
    }
    // A table without a name stands for all those of a database that could not be listed.
    let unlisted = TableRef { table: String::new(), ..name.clone() };
    if names::table_at(source, &unlisted, moment)?.is_some() {
        let detail = "A database was dropped before its tables could be listed.";
        let hint = "Its rows are in no binlog since the start. Take them from a backup.";
        return Ok(Error::new(ErrorCode::Refused, message, detail, hint));
    }
    Ok(names::missing(source, name, &format!(" at {when}")))
}
