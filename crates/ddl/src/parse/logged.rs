//! Reads a statement from the binlog, whose text is not always read as its event says.
//!
//! For `CREATE … SELECT`, and for `CREATE … LIKE` a temporary table, the server logs the text of `SHOW CREATE TABLE`
//! in place of what the client sent. That text is in UTF-8, whatever character set its event names. It shows a
//! 4-byte character in a label as `?`, and it may leave out the table's character set.
//!
//! Nothing marks such an event, and a restored dump sends text of the same shape. So the definition is used only
//! where it means the same whoever wrote it. Otherwise the catalogue must tell.

use model::charset::Charset;

use super::cursor::TokenCursor;
use super::statement::statement_or_unknown;
use crate::context::Context;
use crate::dialect::mode;
use crate::statement::{Statement, TableBody};
use crate::syntax::{Clause, Literal, TableChanges, TypeSpec};

/// Reads a logged statement, in time and memory linear in its length.
pub fn parse(text: &[u8], context: &Context) -> Statement {
    let mut cursor = TokenCursor::new(text, context);
    if cursor.eat("SET STATEMENT") {
        // The log has the `sql_mode` that this sets, though the text was read under the session's.
        let depends_on_mode = text.iter().any(|byte| b"\\\"".contains(byte));
        while !cursor.eat("FOR") {
            if (depends_on_mode && cursor.is_any(&["sql_mode"])) || cursor.skip().is_none() {
                return Statement::Unknown { verb: "SET".into() };
            }
        }
    }
    let statement = statement_or_unknown(cursor);
    if has_servers_shape(text) { distrust(statement, text, context) } else { statement }
}

/// Forgets the body of a `CREATE TABLE` whose meaning depends on whether the server wrote it.
fn distrust(statement: Statement, text: &[u8], context: &Context) -> Statement {
    let is_recoded = str::from_utf8(text).is_ok_and(|utf8| context.charset.decode(text).as_deref() != Some(utf8));
    let in_utf8 = Context { charset: Charset::named("utf8mb4"), ..context.clone() };
    let mut statement = if is_recoded { statement_or_unknown(TokenCursor::new(text, &in_utf8)) } else { statement };
    if let Statement::CreateTable { body, .. } = &mut statement
        && let TableBody::Columns(spec) = body
        && (is_recoded || may_lack_charset(&spec.0, context) || may_have_lost_labels(&spec.0, text))
    {
        *body = TableBody::Unknown;
    }
    statement
}

/// The server ends the first line with the opening parenthesis, and indents the next by two spaces.
fn has_servers_shape(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| *byte == b'\n');
    let opens = lines.next().is_some_and(|first| first.starts_with(b"CREATE ") && first.ends_with(b" ("));
    opens && lines.next().is_some_and(|second| second.starts_with(b"  ") && !second.starts_with(b"   "))
}

fn may_lack_charset(changes: &TableChanges, context: &Context) -> bool {
    changes.encoding.is_empty() && (context.used_temporary_table || changes.dialect.has(mode::HIDES_OPTIONS))
}

/// The server writes backslash escapes in every `sql_mode`.
fn may_have_lost_labels(changes: &TableChanges, text: &[u8]) -> bool {
    let misreads_escapes = changes.dialect.has(mode::NO_BACKSLASH_ESCAPES) && text.contains(&b'\\');
    let is_unclear =
        |label: &Literal| misreads_escapes || matches!(label, Literal::Text { bytes, .. } if bytes.contains(&b'?'));
    changes.clauses.iter().any(|clause| match clause {
        Clause::AddColumn { column, .. } => {
            matches!(&column.datatype, TypeSpec::Enum(labels) | TypeSpec::Set(labels) if labels.iter().any(is_unclear))
        }
        _ => false,
    })
}
