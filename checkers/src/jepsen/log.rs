//! Events as lines of `history.txt` or `jepsen.log`: process, type, f, value, and perhaps an error.

use serde_json::{Value, json};

use super::Pairing;
use super::edn::{Cursor, Flaw};
use crate::history::HistoryError;

const LOGGERS: [&str; 2] = ["jepsen.util", "jepsen.print"];
const EXPECTED: &str =
    "expected Jepsen's EDN, a JSON array, or lines such as `3 :invoke :read nil`";

pub(super) fn read(text: &str, pairing: &mut Pairing) -> Result<(), HistoryError> {
    let is_log = LOGGERS.iter().any(|logger| text.contains(logger));
    // An error's text may go on over several lines.
    let mut in_error = false;
    let (mut first_other, mut others) = (None, 0_u64);
    for (line, raw) in (1..).zip(text.split_inclusive('\n')).filter(|(_, it)| !it.trim().is_empty())
    {
        let is_cut = !raw.ends_with('\n') && line > 1;
        let logged = LOGGERS.iter().find_map(|logger| Some(raw.split_once(logger)?.1));
        let columns = logged.unwrap_or(raw).trim_start_matches([' ', '\t', ':', '-']);
        let begins_event = match columns.split_whitespace().collect::<Vec<_>>()[..] {
            ["nemesis", ..] => {
                in_error = true;
                continue;
            }
            [process, kind, ..] => process.parse::<u64>().is_ok() && kind.starts_with(':'),
            _ => false,
        };
        match begins_event.then(|| event(columns)) {
            Some(Ok((event, has_error))) => {
                in_error = has_error;
                pairing.add(line, event)?;
            }
            _ if is_cut => pairing.note_cut(line),
            Some(Err(flaw)) => return Err(HistoryError::new(line, flaw.cause)),
            None if logged.is_some() && columns.starts_with(|c: char| c.is_ascii_digit()) => {
                return Err(HistoryError::new(line, EXPECTED));
            }
            None if is_log || in_error => {
                first_other.get_or_insert(line);
                others += 1;
            }
            None => return Err(HistoryError::new(line, EXPECTED)),
        }
    }
    let warning =
        |line| format!("{others} lines are not events, and were ignored; see line {line}");
    pairing.history.warnings.extend(first_other.map(warning));
    Ok(())
}

/// Also returns whether an error follows.
fn event(columns: &str) -> Result<(Value, bool), Flaw> {
    let mut cursor = Cursor::new(columns);
    let [process, kind, f, value] = [(); 4].map(|()| cursor.value());
    let event = json!({"process": process?, "type": kind?, "f": f?, "value": value?});
    Ok((event, cursor.peek().is_some()))
}
