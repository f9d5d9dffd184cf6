//! A campaign's `latency-budget`: one duration for p99, or a table such as `{ p50 = "5ms" }`.

use anyhow::Result;

use crate::comparison::Limit;
use crate::config::source::{Item, Value};
use crate::text::parse_duration;

pub(super) fn limits(item: &Item) -> Result<Vec<Limit>> {
    let wrong = || {
        item.error("takes a duration for p99, or a table such as { p50 = \"5ms\", p99 = \"1s\" }")
    };
    let limit = |percentile: f64, value: &Value| {
        let Value::Text(text) = value else { return Err(wrong()) };
        // A bare number would be seconds, which is far more than anyone means here.
        if text.trim().parse::<f64>().is_ok() {
            return Err(item.error(format_args!("needs a unit, as in \"{}ms\"", text.trim())));
        }
        let time =
            parse_duration(text).map_err(|cause| item.error(format_args!("is wrong: {cause}")))?;
        Ok(Limit { percentile, us: u64::try_from(time.as_micros()).unwrap_or(u64::MAX) })
    };
    let of_key = |entry: &Item| {
        let percentile = entry.key.strip_prefix('p').and_then(|it| it.parse::<f64>().ok());
        limit(percentile.filter(|it| *it > 0.0 && *it <= 100.0).ok_or_else(wrong)?, &entry.value)
    };
    match &item.value {
        Value::Table(entries) => entries.iter().map(of_key).collect(),
        value => Ok(vec![limit(99.0, value)?]),
    }
}
