//! Numbers, times and names as people read and type them.

use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use serde::Serialize;

/// Shows an enum's variant under the name that it has in flags and files.
pub struct Name<T>(pub T);

impl<T: Serialize> fmt::Display for Name<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.serialize(formatter)
    }
}

/// Replaces control characters. Names and histories come from anywhere, and must not steer a
/// terminal or spoil a file.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// Writes "1 run" or "2 runs".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes "a", "a and b" or "a, b and c". A long list is cut short.
pub fn listing(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST: usize = 6;
    let mut items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.len() > MOST {
        let more = items.split_off(MOST - 1).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Drops repeats, and keeps the order of first appearance.
pub fn distinct<T: Clone + Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}

/// A share that is not zero is never shown as zero.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        small @ ..10.0 => format!("{small:.1}%"),
        large => format!("{large:.0}%"),
    }
}

pub fn micros(micros: f64) -> String {
    human(Duration::from_micros(micros as u64))
}

/// Rounds to the second, or to the minute if the time is long.
pub fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..180 => format!("{seconds} s"),
        seconds => format!("{} min", seconds.div_ceil(60)),
    }
}

pub fn human(duration: Duration) -> String {
    match duration.as_nanos() {
        nanos @ ..1_000 => format!("{nanos} ns"),
        nanos @ ..1_000_000 => format!("{} us", nanos / 1000),
        ..1_000_000_000 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}

/// Writes a duration as a flag takes it.
pub fn typed(duration: Duration) -> String {
    humantime::format_duration(duration).to_string().replace(' ', "")
}

/// Writes a time on the history's clock.
pub fn moment(nanos: u64) -> String {
    match nanos {
        ..1_000 => format!("{nanos} ns"),
        1_000..1_000_000 => format!("{:.6} s", Duration::from_nanos(nanos).as_secs_f64()),
        _ => format!("{:.3} s", Duration::from_nanos(nanos).as_secs_f64()),
    }
}

pub fn parse_option(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or("write KEY=VALUE, such as version=5.2.1")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// A bare number is seconds, as in Jepsen.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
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
    fn an_early_moment_is_in_seconds_like_its_neighbours() {
        assert_eq!([854_084, 5_000_000].map(moment), ["0.000854 s", "0.005 s"]);
    }

    #[test]
    fn durations_take_units_or_mean_seconds() {
        for (text, millis) in
            [("15", 15_000), ("0.25", 250), ("0", 0), ("1.5s", 1500), ("2m", 120_000), ("5 ms", 5)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e99", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
