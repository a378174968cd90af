//! Decides which tables, rows and statements go into a new file.

use binlog::events::Query;
use binlog::rows::RowsKind;
use ddl::{Outline, Subject, outline};
use engine::capture::context;
use model::error::{Error, ErrorCode};
use model::pattern::{Filter, is_system_database};
use model::schema::TableName;
use model::server::Server;

pub struct FilterRules {
    /// With no filter, the server's own tables and its accounts are kept too.
    filter: Option<Filter>,
    skipped_verbs: Vec<&'static str>,
}

/// Says what becomes of a statement.
pub enum StatementRuling {
    Keep,
    /// It is kept, though its tables are not known. The user is warned.
    KeepUnread,
    Drop,
    /// It changes accounts or system tables, which no pattern takes in. The user is warned.
    DropSystem,
    /// It is kept with this text in place of its own.
    Reword(Vec<u8>),
    /// It concerns tables that are kept and also this one, which is not. It cannot be split.
    Straddles(String),
}

impl FilterRules {
    pub fn new(filter: &Filter, skip_statements: &[String]) -> Result<Self, Error> {
        let skipped_verbs = skip_statements.iter().map(|word| verb_named(word)).collect::<Result<_, _>>()?;
        let filter = if *filter == Filter::default() { None } else { Some(filter.clone()) };
        Ok(Self { filter, skipped_verbs })
    }

    pub fn keeps_table(&self, name: &TableName) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.captures(name))
    }

    /// Tells whether any table of the database may be kept.
    pub fn keeps_database(&self, name: &str) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.may_capture_in(name))
    }

    pub fn skips_rows(&self, kind: RowsKind) -> bool {
        self.skipped_verbs.contains(&match kind {
            RowsKind::Insert => "INSERT",
            RowsKind::Update => "UPDATE",
            RowsKind::Delete => "DELETE",
        })
    }

    pub fn judge_statement(&self, query: &Query<'_>, server: Server) -> StatementRuling {
        let context = context(query, server, false);
        let Outline { verb, subject } = match &context {
            Some(context) => outline(query.text, context),
            None => Outline { verb: None, subject: Subject::Unknown },
        };
        if verb.is_some_and(|verb| self.skipped_verbs.contains(&verb)) {
            return StatementRuling::Drop;
        }
        if self.filter.is_none() {
            return StatementRuling::Keep;
        }
        match subject {
            Subject::Tables { changed: names, .. } | Subject::Dropped(names) if !self.keeps_any(&names) => {
                let changes_system = names.iter().any(|name| is_system_database(&name.database));
                if changes_system { StatementRuling::DropSystem } else { StatementRuling::Drop }
            }
            Subject::Tables { changed, needed } => {
                match changed.iter().chain(&needed).find(|name| !self.keeps_table(name)) {
                    Some(left_out) => StatementRuling::Straddles(left_out.to_string()),
                    None => StatementRuling::Keep,
                }
            }
            Subject::Dropped(names) => {
                let Some(left_out) = names.iter().find(|name| !self.keeps_table(name)) else {
                    return StatementRuling::Keep;
                };
                let text = self.drop_of_kept(&names);
                match context.and_then(|context| context.charset.encode(&text).map(Vec::from)) {
                    Some(encoded) => StatementRuling::Reword(encoded),
                    None => StatementRuling::Straddles(left_out.to_string()),
                }
            }
            Subject::Database(name) if self.keeps_database(&name) => StatementRuling::Keep,
            Subject::Database(_) => StatementRuling::Drop,
            Subject::Server => StatementRuling::DropSystem,
            Subject::Unknown => StatementRuling::KeepUnread,
        }
    }

    fn keeps_any(&self, names: &[TableName]) -> bool {
        names.iter().any(|name| self.keeps_table(name))
    }

    /// Returns a statement that drops only those of the tables that are kept.
    fn drop_of_kept(&self, names: &[TableName]) -> String {
        let kept: Vec<_> = names.iter().filter(|name| self.keeps_table(name)).map(TableName::quoted).collect();
        format!("DROP TABLE IF EXISTS {}", kept.join(", "))
    }
}

fn verb_named(word: &str) -> Result<&'static str, Error> {
    if let Some(verb) = Outline::VERBS.iter().find(|verb| verb.eq_ignore_ascii_case(word.trim())) {
        return Ok(verb);
    }
    let message = format!("unknown kind of statement \"{word}\"");
    let detail = "skip_statements takes the first words of statements.";
    let hint = format!("The kinds are {}.", Outline::VERBS.join(", "));
    Err(Error::new(ErrorCode::BadArgument, message, detail, hint))
}
