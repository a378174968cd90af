//! Cuts a script for the `mysql` client into its commands.

use model::charset::Charset;

use super::cursor::TokenCursor;
use super::lexer::Token;
use super::statement::statement_or_unknown;
use crate::context::Context;
use crate::statement::Statement;

pub enum ScriptCommand {
    Use(String),
    SetNames(Charset),
    /// The command is a `CREATE`, `ALTER`, `DROP` or `RENAME`.
    Define(Statement),
    Other,
}

/// Takes the next command off the script. Returns `None` if a quote or comment is never closed, or a name is lacking.
pub fn next_command(script: &mut &[u8], context: &Context) -> Option<ScriptCommand> {
    let mut cursor = TokenCursor::for_catalogue(script, context);
    if cursor.is_any(&["DELIMITER"]) {
        *script = after_programs(tail(script, cursor.rest().len()));
        return Some(ScriptCommand::Other);
    }
    let mut end = cursor;
    while !end.at_end() {
        if end.advance() == Token::Broken {
            return None;
        }
    }
    *script = tail(script, end.rest().len());
    Some(match cursor.eat_any(&["USE", "SET NAMES"]) {
        Some("USE") => ScriptCommand::Use(cursor.stored_name()?),
        Some(_) => ScriptCommand::SetNames(Charset::named(&cursor.setting()?)),
        None if cursor.is_any(&["CREATE", "ALTER", "DROP", "RENAME"]) => {
            ScriptCommand::Define(statement_or_unknown(cursor))
        }
        None => ScriptCommand::Other,
    })
}

fn tail(script: &[u8], length: usize) -> &[u8] {
    &script[script.len().saturating_sub(length)..]
}

/// Another delimiter serves only stored programs. Their text is as it was typed, under another `sql_mode` perhaps, so
/// it is passed over by lines, up to the one that brings the semicolon back.
fn after_programs(rest: &[u8]) -> &[u8] {
    let mut passed = 0;
    for line in rest.split_inclusive(|&byte| byte == b'\n') {
        let command =
            line.split_at_checked("DELIMITER".len()).filter(|(word, _)| word.eq_ignore_ascii_case(b"DELIMITER"));
        let delimiter = if passed == 0 { Some(line) } else { command.map(|(_, delimiter)| delimiter) };
        passed += line.len();
        if delimiter.is_some_and(|delimiter| delimiter.trim_ascii() == b";") {
            break;
        }
    }
    rest.get(passed..).unwrap_or_default()
}
