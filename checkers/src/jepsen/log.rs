//! Events as lines of `history.txt` or `jepsen.log`: process, type, f, value, and perhaps an error.

use serde_json::{Value, json};

use super::Pairing;
use super::edn::{Cursor, SyntaxError};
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
        // An error's text can name a logger too.
        let logged = LOGGERS.iter().find_map(|logger| Some(raw.split_once(logger)?.1));
        let logged = logged.filter(|_| !begins_event(raw));
        let columns = logged.unwrap_or(raw).trim_start_matches([' ', '\t', ':', '-']);
        if columns.split_whitespace().next() == Some("nemesis") {
            in_error = true;
            continue;
        }
        match begins_event(columns).then(|| event(columns)) {
            Some(Ok((event, false)))
                if is_cut && (event["value"] == "n" || event["value"] == "ni") =>
            {
                pairing.note_cut(line);
            }
            Some(Ok((event, has_error))) => {
                if is_cut && !has_error && event["value"].is_number() {
                    let warning = format!("line {line} has no end, so its number may be cut short");
                    pairing.history.warnings.push(warning);
                }
                in_error = has_error;
                pairing.add(line, event)?;
            }
            _ if is_cut => pairing.note_cut(line),
            Some(Err(error)) => return Err(HistoryError::new(line, error.cause)),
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

fn begins_event(text: &str) -> bool {
    let mut words = text.split_whitespace();
    words.next().is_some_and(|process| process.parse::<u64>().is_ok())
        && words.next().is_some_and(|kind| kind.starts_with(':'))
}

/// Also returns whether an error follows.
fn event(columns: &str) -> Result<(Value, bool), SyntaxError> {
    let mut cursor = Cursor::new(columns);
    let [process, kind, f, value] = [(); 4].map(|()| cursor.value());
    let event = json!({"process": process?, "type": kind?, "f": f?, "value": value?});
    Ok((event, cursor.peek().is_some()))
}
