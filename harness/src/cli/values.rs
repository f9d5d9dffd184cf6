//! Parsers of the values that several flags take.

use std::time::Duration;

pub(super) fn option(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or("write KEY=VALUE, such as version=5.2.1")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// A bare number is seconds, as in Jepsen.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|error| error.to_string()),
    };
    parsed.map_err(|cause| format!("{cause}; write a duration such as 500ms, 6s or 2m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_mean_seconds() {
        for (text, millis) in
            [("15", 15_000), ("0.25", 250), ("0", 0), ("1.5s", 1500), ("2m", 120_000), ("5 ms", 5)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e99", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
