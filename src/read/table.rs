//! Decides whether a table can be answered at a moment.

use std::sync::Arc;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::moment::Moment;
use model::pattern::TableRef;
use model::span::Span;

use super::moment::{FixedMoment, describe};
use super::{names, refuse};
use crate::ffi::datum::show_time;
use crate::ffi::scan::Compare::{Above, AtMost};
use crate::storage::commit_log::CommitLog;
use crate::storage::keys::AsOfRule;
use crate::storage::meta::Source;

/// A table at a moment that can be answered.
#[derive(Clone)]
pub struct TableAt {
    pub source: Source,
    pub layout: Arc<Layout>,
    pub rule: AsOfRule,
}

impl TableAt {
    pub fn find(source: &Source, name: &TableRef, target: &FixedMoment) -> Result<Self> {
        Self::at(source, name, moment_of(source, name, target)?, &target.text)
    }

    /// `when` is the moment as the user named it.
    pub fn at(source: &Source, name: &TableRef, moment: Seq, when: &str) -> Result<Self> {
        let was_captured = |layout: &Arc<Layout>| {
            layout.version.captured || source.id.versions_of(layout.version.table).any(|held| held.captured)
        };
        if let Some(layout) = names::at(source, name, moment)?.filter(was_captured) {
            return Self::of(source, layout, moment, when);
        }
        Err(match source.id.progress()?.gap_at(moment) {
            Some((cause, last, first)) => {
                let hint = format!(
                    "The gap lies between {} and {}.",
                    describe(source.id, last.seq),
                    describe(source.id, first.seq)
                );
                Error::new(
                    ErrorCode::Refused,
                    format!("cannot tell whether {} existed at {when}", names::show(name)),
                    cause,
                    hint,
                )
            }
            None if names::at(source, &TableRef { table: String::new(), ..name.clone() }, moment)?.is_some() => {
                Error::new(
                    ErrorCode::Refused,
                    format!("cannot tell whether {} existed at {when}", names::show(name)),
                    "A database was dropped before its tables could be listed.",
                    "Its rows are in no binlog since the start. Take them from a backup.",
                )
            }
            None => names::missing(source, name, &format!(" at {when}")),
        })
    }

    pub fn of(source: &Source, layout: Arc<Layout>, moment: Seq, when: &str) -> Result<Self> {
        let definition = &layout.version.definition;
        if !definition.holds_logged_rows() {
            refuse(Error::new(
                ErrorCode::Refused,
                format!("cannot reconstruct {} at {when}", layout.version.name),
                format!(
                    "The rows of a table of the engine {} are not what its log says.",
                    definition.engine.to_uppercase()
                ),
                "Its changes are in mysql_cdc.changes_since().",
            ))?;
            return Ok(Self { source: source.clone(), layout, rule: AsOfRule::best_effort(moment) });
        }
        let span = source.id.spans(layout.version.table, AtMost, moment).next();
        let rule = match span.as_ref().filter(|span| span.answers(moment)) {
            Some(span) => AsOfRule::of(span, moment),
            None => refuse(refusal(source, &layout, span.as_ref(), moment, when)?)
                .map(|()| AsOfRule::best_effort(moment))?,
        };
        Ok(Self { source: source.clone(), layout, rule })
    }
}

/// In a call about one table, `earliest` is that table's own.
pub fn moment_of(source: &Source, name: &TableRef, target: &FixedMoment) -> Result<Seq> {
    let moment = target.resolve(source)?;
    Ok(if target.moment == Moment::Earliest { earliest(source, name)?.unwrap_or(moment) } else { moment })
}

/// Refuses if there is a moment in the range at which the table had changed in ways that are not known. A break is
/// harmless once its heal has reached right back to it.
pub fn require_unbroken(source: &Source, layout: &Layout, from: Seq, to: Seq) -> Result<()> {
    let (id, table) = (source.id, layout.version.table);
    let spans: Vec<_> = id.spans(table, AtMost, from).take(1).chain(id.spans(table, Above, from)).collect();
    for (index, span) in spans.iter().enumerate() {
        let Some(moment) =
            span.until.filter(|until| *until <= to).map(|until| end_of_transaction(source, until.max(from)))
        else {
            continue;
        };
        let later = spans[index + 1..].iter().rfind(|later| later.opened <= moment);
        let exists = || id.versions_of(table).any(|held| held.holds(moment));
        if !later.is_some_and(|later| later.answers(moment)) && exists() {
            return refuse(refusal(source, layout, later.or(Some(span)), moment, &describe(id, moment))?);
        }
    }
    Ok(())
}

/// The first moment at which a table with this name can be answered.
fn earliest(source: &Source, name: &TableRef) -> Result<Option<Seq>> {
    let mut versions: Vec<_> = names::versions(source, name)?.filter(|held| held.captured).collect();
    versions.reverse();
    let first = versions.iter().find_map(|held| {
        let (table, from) = (source.id.layout(held.id).version.table, held.since.max(source.horizon));
        let mut spans = source.id.spans(table, AtMost, from).take(1).chain(source.id.spans(table, Above, from));
        spans.find_map(|span| first_moment(source, &span, from)).filter(|moment| held.holds(*moment))
    });
    Ok(first.or(versions.first().map(|held| end_of_transaction(source, held.since.max(source.horizon)))))
}

fn end_of_transaction(source: &Source, seq: Seq) -> Seq {
    let last = source.id.watermark().map_or(seq, |watermark| watermark.seq);
    CommitLog::open(source.id).following(seq).map_or(last, |next| next.previous().min(last))
}

fn first_moment(source: &Source, span: &Span, from: Seq) -> Option<Seq> {
    Some(end_of_transaction(source, span.floor.max(from))).filter(|moment| span.answers(*moment))
}

fn last_moment(source: &Source, span: &Span) -> Option<Seq> {
    let (first, _) = CommitLog::open(source.id).holding(span.until?)?;
    Some(first.previous()).filter(|moment| span.answers(*moment) && *moment >= source.horizon)
}

/// `span` is the last one that was opened at or before the moment.
fn refusal(source: &Source, layout: &Layout, span: Option<&Span>, moment: Seq, when: &str) -> Result<Error> {
    let (id, table) = (source.id, layout.version.table);
    let before =
        id.spans(table, AtMost, moment).find_map(|span| last_moment(source, &span).filter(|last| *last < moment));
    let after = span
        .cloned()
        .into_iter()
        .chain(id.spans(table, Above, moment))
        .find_map(|span| first_moment(source, &span, moment));
    let ended = |span: &Span| format!("because {}", span.ended_by.as_deref().unwrap_or_default().trim_end_matches('.'));
    let detail = match (id.progress()?.gap_at(moment), span) {
        (Some((cause, last, first)), _) => {
            format!("{cause} So {} to {} is missing.", show_time(last.clock), show_time(first.clock))
        }
        (_, None) if layout.version.captured => "Its schema at that time is not known.".to_owned(),
        (_, None) => "It was not captured at that time.".to_owned(),
        (_, Some(span)) if span.until.is_some_and(|until| until <= moment) => {
            format!("Its history ends before that, {}.", ended(span))
        }
        (_, Some(span)) if span.has_base() || moment < span.since => {
            "It was copied later, and a break, a cascade or DDL came between that moment and the copy.".to_owned()
        }
        (_, Some(span)) if span.until.is_some() => format!("Before it was copied, its history ended {}.", ended(span)),
        (_, Some(_)) => match id.table_status(table).map(|status| (status.state, status.error)) {
            Some((_, Some(error))) => format!("It cannot be copied: {error}"),
            Some((state, _)) if state == "changes_only" => {
                "It is never copied, as the source's option snapshot is off.".to_owned()
            }
            _ => match id.spans(table, AtMost, moment).nth(1) {
                Some(earlier) => {
                    format!("It is being copied again, {}. mysql_cdc.sync() waits for that.", ended(&earlier))
                }
                None => "Its copy has not finished; mysql_cdc.sync() waits for it.".to_owned(),
            },
        },
    };
    let hint = match Vec::from_iter([before, after].into_iter().flatten().map(|moment| describe(id, moment))).as_slice()
    {
        [] => "No moment of it can be answered yet. With SET mysql_cdc.exact = off you get the rows that are known."
            .to_owned(),
        [only] => format!("The nearest moment that can be answered is {only}."),
        both => format!("The nearest moments that can be answered are {}.", both.join(" and ")),
    };
    Ok(Error::new(ErrorCode::Refused, format!("cannot reconstruct {} at {when}", layout.version.name), detail, hint))
}
