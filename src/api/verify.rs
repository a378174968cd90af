//! Asking a source's worker to compare the history with MySQL.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};

use super::sync::await_source;
use crate::board::WorkerSlot;
use crate::fault::Reportable;
use crate::ffi::call::{Reply, export};
use crate::ffi::datum::Cell;
use crate::ffi::{process, spi};
use crate::read::names::Selection;
use crate::storage::meta::Source;
use crate::worker::mailbox::{Mailbox, Question};

export!(verify(source, tables, repair));

fn verify(source: Option<String>, tables: Option<Vec<String>>, repair: Option<bool>) -> Result<Reply> {
    struct Asking(Mailbox);
    impl Drop for Asking {
        fn drop(&mut self) {
            self.0.clear();
        }
    }
    let source = Source::named(source.as_deref())?;
    // One at a time for each source. The worker's own lock has the positive number.
    process::as_superuser(|| spi::query("SELECT mysql_cdc._lock(-$1)", &[Cell::Int(source.id.0)]));
    // A call that was cancelled may have left its question, and the worker is not to go on with that.
    let asking = Asking(Mailbox(WorkerSlot::here(source.id)));
    asking.0.clear();
    await_source(&source)?;
    let selection = Selection::new(std::slice::from_ref(&source), tables.as_deref())?;
    let chosen = source
        .id
        .all_versions()
        .filter(|held| held.until == Seq::MAX && selection.has(&source.id.layout(held.id).version.name));
    let question = Question {
        id: fastrand::u64(..),
        tables: tables.map(|_| chosen.map(|held| held.name).collect()),
        repair: repair == Some(true),
    };
    asking.0.ask(&question).map_err(Error::no_temporary_room)?;
    let findings = loop {
        await_source(&source)?;
        if let Some(findings) = asking.0.answer(question.id) {
            break findings;
        }
        if source.id.progress()?.finished {
            return Err(Error::new(
                ErrorCode::Refused,
                format!("source \"{}\" has finished", source.name),
                "Its history ends before MySQL's present.",
                "Remove its stop_at.",
            ));
        }
    };
    for (table, error) in findings.iter().filter_map(|found| Some((&found.table_name, found.error.as_ref()?))) {
        Error::new(
            ErrorCode::Refused,
            format!("{table} was not compared"),
            format!("The trouble is that {error}."),
            "Its counts are NULL.",
        )
        .warn();
    }
    Ok(Reply::rows(findings.into_iter().map(|found| {
        let counts = [found.checked, found.missing, found.extra, found.different]
            .map(|count| Cell::optional(found.error.is_none().then_some(count), Cell::BigInt));
        [Cell::text(found.table_name)].into_iter().chain(counts).collect()
    })))
}
