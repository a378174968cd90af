//! Takes the unwanted tables and statements out of one transaction, and leaves a transaction that a server can apply.

use std::io::{self, Write};
use std::mem;
use std::path::Path;

use binlog::events::header::{self, Header, SUPPRESS_USE, kind};
use binlog::events::writer::{EventWriter, FRAME_LENGTH};
use binlog::events::{Query, Spool};
use binlog::rows::{RowsKind, ends_statement, kind_of, mark_statement_end};
use client::Cancel;
use ddl::{Outline, Subject, outline};
use engine::capture::context;
use model::error::{Error, ErrorCode};
use model::pattern::{Filter, is_system_database};
use model::schema::TableName;
use model::server::Server;

use super::maps::Maps;
use super::walk::{RawEvent, RawEvents};
use super::write::unwritable;

/// What is to be kept.
pub struct Rules {
    /// `None` keeps the server's own tables and accounts too.
    pub filter: Option<Filter>,
    pub skipped: Vec<&'static str>,
}

#[derive(Default)]
pub struct Doubts {
    /// Changes of accounts and system tables that were left out.
    pub system: u64,
    /// Statements that were kept, though their tables are not known.
    pub unread: u64,
}

pub struct TransactionFilter<'a> {
    rules: &'a Rules,
    output: &'a Path,
    /// Whether the table is kept, and whether it is the server's own.
    maps: Maps<(bool, bool)>,
    opening: Option<(Header, Vec<u8>)>,
    /// What the coming statement or rows need, and nothing else does.
    prelude: Held,
    /// Whether the statement under way has a part that is left out, and so its text must go too.
    incomplete: bool,
    /// The statement's last rows so far, which must be marked if no more are kept.
    rows: Option<(Header, Vec<u8>)>,
    kept: Held,
    has_changes: bool,
    has_losses: bool,
    pub doubts: Doubts,
}

enum Verdict {
    Keep,
    Drop,
    /// With this text in place of its own.
    Reword(Vec<u8>),
}

impl<'a> TransactionFilter<'a> {
    pub fn new(rules: &'a Rules, output: &'a Path, spool_folder: &Path) -> Self {
        let held = || Held { spool: Spool::new(spool_folder.into()), length: 0 };
        let (opening, incomplete, rows, has_changes, has_losses, doubts) = Default::default();
        let (maps, prelude, kept) = (Maps::new(), held(), held());
        Self { rules, output, maps, opening, prelude, incomplete, rows, kept, has_changes, has_losses, doubts }
    }

    /// Takes the events of a passage. False if nothing of worth is left.
    pub fn sift(&mut self, events: &mut RawEvents, cancel: &Cancel) -> Result<bool, Error> {
        self.kept.clear();
        self.maps.trim();
        (self.opening, self.has_changes, self.has_losses) = (None, false, false);
        let server = events.format.server;
        while let Some(event) = events.advance()? {
            cancel.check()?;
            self.take(&event, server)?;
        }
        self.end_statement().map_err(|error| unwritable(self.output, error))?;
        Ok(self.has_changes || !self.has_losses)
    }

    /// Writes what was sifted last.
    pub fn write(&mut self, writer: &mut EventWriter<impl Write>, cancel: &Cancel) -> Result<(), Error> {
        let failed = |error| unwritable(self.output, error);
        if let Some((header, body)) = &self.opening {
            writer.open_transaction(header, body, self.kept.length).map_err(failed)?;
        }
        let written = self.kept.drain(|header, body| {
            cancel.check().map_err(io::Error::other)?;
            writer.write(header, body)
        });
        cancel.check().and(written.map_err(failed))
    }

    fn take(&mut self, event: &RawEvent<'_>, server: Server) -> Result<(), Error> {
        let (header, body, rules) = (&event.header, event.body, self.rules);
        let held = match header.kind {
            code if kind::is_gtid(code) => match self.opening.replace((*header, body.to_vec())) {
                Some(_) => return Err(event.damage("a transaction begins inside another")),
                None => Ok(()),
            },
            kind::PAYLOAD => Ok(()),
            kind::TABLE_MAP => {
                let judge = |name: &TableName| (rules.keeps(name), is_system_database(&name.database));
                let (keep, _) = *self.maps.remember(event, server, |map| judge(&map.name))?;
                self.incomplete |= !keep;
                if keep { self.prelude.push(header, body) } else { Ok(()) }
            }
            kind::ROWS_QUERY | kind::ANNOTATE_ROWS | kind::INTVAR | kind::RAND | kind::USER_VAR => {
                self.prelude.push(header, body)
            }
            kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK => self.prelude.push(header, body),
            code if kind::is_rows(code) => {
                // Rows with no map only mark the end of a statement.
                let (keep, system) = self.maps.get(event).copied().unwrap_or_default();
                if self.maps.get(event).is_none() && !ends_statement(body) {
                    return Err(event.damage("rows come without a table map"));
                }
                self.doubts.system += u64::from(system && !keep);
                self.take_rows(header, body, keep && !rules.skips(kind_of(code).map(verb_of)))
            }
            kind::QUERY | kind::COMPRESSED_QUERY | kind::EXECUTE_LOAD_QUERY => return self.take_query(event, server),
            code => {
                self.has_changes |= code == kind::INCIDENT;
                self.end_statement().and_then(|()| self.kept.push(header, body))
            }
        };
        held.map_err(|error| unwritable(self.output, error))
    }

    fn take_rows(&mut self, header: &Header, body: &[u8], keep: bool) -> io::Result<()> {
        self.has_losses |= !keep;
        if keep {
            if let Some((header, body)) = self.rows.take() {
                self.kept.push(&header, &body)?;
            }
            self.keep_prelude()?;
            if ends_statement(body) {
                self.kept.push(header, body)?;
            } else {
                self.rows = Some((*header, body.to_vec()));
            }
        }
        if ends_statement(body) { self.end_statement() } else { Ok(()) }
    }

    fn take_query(&mut self, event: &RawEvent<'_>, server: Server) -> Result<(), Error> {
        let (mut header, mut plain) = (event.header, Vec::new());
        let query = Query::read(&header, event.body, server, &mut plain).map_err(|cause| event.damage(cause))?;
        if self.rules.filter.as_ref().is_some_and(|filter| !filter.may_capture_in(query.database)) {
            header.flags |= SUPPRESS_USE;
        }
        let (steers, text_length) = (query.steers(), query.text.len());
        let held = match if steers { Verdict::Keep } else { self.judge(&query, server, event)? } {
            Verdict::Keep if steers => self.end_statement().and_then(|()| self.kept.push(&header, event.body)),
            Verdict::Keep => self.keep_prelude().and_then(|()| self.kept.push(&header, event.body)),
            Verdict::Reword(text) => {
                let body = if mem::replace(&mut header.kind, kind::QUERY) == kind::QUERY { event.body } else { &plain };
                let body = [&body[..body.len() - text_length], &text].concat();
                self.keep_prelude().and_then(|()| self.kept.push(&header, &body))
            }
            Verdict::Drop => {
                self.has_losses = true;
                self.end_statement()
            }
        };
        held.map_err(|error| unwritable(self.output, error))
    }

    fn judge(&mut self, query: &Query<'_>, server: Server, event: &RawEvent<'_>) -> Result<Verdict, Error> {
        let (rules, context) = (self.rules, context(query, server, false));
        let unread = Outline { verb: None, subject: Subject::Unknown };
        let Outline { verb, subject } = context.as_ref().map_or(unread, |context| outline(query.text, context));
        let filter = match &rules.filter {
            _ if rules.skips(verb) => return Ok(Verdict::Drop),
            None => return Ok(Verdict::Keep),
            Some(filter) => filter,
        };
        let straddles = |names: &[TableName]| {
            let left_out = names.iter().find(|name| !rules.keeps(name)).map(ToString::to_string).unwrap_or_default();
            let (path, offset) = (event.path.display(), event.place.start);
            let detail = format!(
                "The statement in {path} at offset {offset} concerns tables that are kept, and {left_out} too."
            );
            let hint = "Keep all of its tables or none, or name its first word in skip_statements.";
            Error::new(ErrorCode::BadArgument, "a statement cannot be split by the filter", detail, hint)
        };
        Ok(match subject {
            Subject::Tables { changed: names, .. } | Subject::Dropped(names)
                if !names.iter().any(|name| rules.keeps(name)) =>
            {
                self.doubts.system += u64::from(names.iter().any(|name| is_system_database(&name.database)));
                Verdict::Drop
            }
            Subject::Tables { mut changed, needed } => {
                changed.extend(needed);
                changed
                    .iter()
                    .all(|name| rules.keeps(name))
                    .then_some(Verdict::Keep)
                    .ok_or_else(|| straddles(&changed))?
            }
            Subject::Dropped(names) if names.iter().all(|name| rules.keeps(name)) => Verdict::Keep,
            Subject::Dropped(names) => {
                let kept = Vec::from_iter(names.iter().filter(|name| rules.keeps(name)).map(TableName::quoted));
                let text = format!("DROP TABLE IF EXISTS {}", kept.join(", "));
                let text = context.and_then(|context| context.charset.encode(&text).map(Vec::from));
                Verdict::Reword(text.ok_or_else(|| straddles(&names))?)
            }
            Subject::Database(name) if filter.may_capture_in(&name) => Verdict::Keep,
            Subject::Database(_) => Verdict::Drop,
            Subject::Server => {
                self.doubts.system += 1;
                Verdict::Drop
            }
            Subject::Unknown => {
                self.doubts.unread += 1;
                Verdict::Keep
            }
        })
    }

    fn keep_prelude(&mut self) -> io::Result<()> {
        self.has_changes = true;
        self.prelude.drain(|header, body| match header.kind {
            kind::ROWS_QUERY | kind::ANNOTATE_ROWS if self.incomplete => Ok(()),
            _ => self.kept.push(header, body),
        })
    }

    fn end_statement(&mut self) -> io::Result<()> {
        self.prelude.clear();
        self.incomplete = false;
        let Some((header, mut body)) = self.rows.take() else { return Ok(()) };
        mark_statement_end(&mut body);
        self.kept.push(&header, &body)
    }
}

impl Rules {
    fn keeps(&self, name: &TableName) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.captures(name))
    }

    fn skips(&self, verb: Option<&str>) -> bool {
        verb.is_some_and(|verb| self.skipped.contains(&verb))
    }
}

fn verb_of(kind: RowsKind) -> &'static str {
    match kind {
        RowsKind::Insert => "INSERT",
        RowsKind::Update => "UPDATE",
        RowsKind::Delete => "DELETE",
    }
}

/// Events that wait to be written, each as its header and then its body.
struct Held {
    spool: Spool,
    /// As they will be in the file.
    length: u64,
}

impl Held {
    fn push(&mut self, header: &Header, body: &[u8]) -> io::Result<()> {
        self.length += FRAME_LENGTH + body.len() as u64;
        self.spool.push(header.kind, 0, &header.to_bytes(header::LENGTH as u32, 0))?;
        self.spool.push(header.kind, 0, body)
    }

    fn drain(&mut self, mut each: impl FnMut(&Header, &[u8]) -> io::Result<()>) -> io::Result<()> {
        self.spool.rewind()?;
        while let Some(head) = self.spool.read()? {
            let header = Header::parse(head.body).map_err(io::Error::other)?;
            each(&header, self.spool.read()?.ok_or(io::ErrorKind::UnexpectedEof)?.body)?;
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.spool.clear();
        self.length = 0;
    }
}
