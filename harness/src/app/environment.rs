//! The variables that an app's commands get.

use crate::db::{Db, MASTER_NAME};
use crate::secrets;
use crate::setup::Topology;

pub const DIR: &str = "LOCKSTORM_DIR";
pub const COPY: &str = "LOCKSTORM_COPY";
pub const PORT: &str = "PORT";
pub const PORTS: &str = "LOCKSTORM_PORTS";
const URL: &str = "REDIS_URL";
const HOST: &str = "REDIS_HOST";
const REDIS_PORT: &str = "REDIS_PORT";
const SENTINELS: &str = "REDIS_SENTINELS";
const MASTER: &str = "REDIS_MASTER";
const NODES: &str = "REDIS_NODES";

/// None of these is inherited, since the user's own could lead to a real server.
pub const NAMES: [&str; 10] =
    [DIR, COPY, PORT, PORTS, URL, HOST, REDIS_PORT, SENTINELS, MASTER, NODES];

pub type Variables = Vec<(&'static str, String)>;

pub fn of_servers(db: &Db) -> Variables {
    let urls = db.entry_points();
    let addresses = Vec::from_iter(urls.iter().map(|url| url.trim_start_matches("redis://")));
    match db.layout.topology {
        Topology::Standalone => {
            let (host, port) = addresses[0].split_once(':').unwrap_or_default();
            vec![(URL, urls[0].clone()), (HOST, host.to_owned()), (REDIS_PORT, port.to_owned())]
        }
        Topology::Sentinel => {
            vec![(SENTINELS, addresses.join(",")), (MASTER, MASTER_NAME.to_owned())]
        }
        Topology::Cluster | Topology::Independent => vec![(NODES, addresses.join(","))],
    }
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// Any other `$` is text, since a password may have one.
fn pieces(value: &str) -> Vec<Piece<'_>> {
    if NAMES.contains(&value) {
        return vec![Piece::Variable(value)];
    }
    let mut parts = value.split('$');
    let mut pieces = Vec::from_iter(parts.next().map(Piece::Text));
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        match braced
            .unwrap_or(part.split_at(part.find(|it| !is_in_a_name(it)).unwrap_or(part.len())))
        {
            (name, rest) if NAMES.contains(&name) => {
                pieces.extend([Piece::Variable(name), Piece::Text(rest)])
            }
            _ => pieces.extend([Piece::Text("$"), Piece::Text(part)]),
        }
    }
    pieces
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// `REDIS_URL = "SHOP_REDIS"` can only mean the same as `SHOP_REDIS = "REDIS_URL"`.
fn as_an_assignment((name, value): &(String, String)) -> (&str, &str) {
    let is_a_name = value.chars().all(is_in_a_name) && value.starts_with(char::is_alphabetic);
    let is_reversed =
        NAMES.contains(&name.as_str()) && is_a_name && !NAMES.contains(&value.as_str());
    if is_reversed { (value, name) } else { (name, value) }
}

/// Fills in the file's `env`. An entry that names a variable which `own` lacks is left out.
pub fn expand<'a>(env: &'a [(String, String)], own: &Variables) -> Vec<(&'a str, String)> {
    let text = |piece: Piece<'a>| match piece {
        Piece::Text(text) => Some(text.to_owned()),
        Piece::Variable(name) => own.iter().find(|it| it.0 == name).map(|it| it.1.clone()),
    };
    let filled =
        |(name, value)| Some((name, pieces(value).into_iter().map(text).collect::<Option<_>>()?));
    env.iter().map(as_an_assignment).filter_map(filled).collect()
}

/// An app may print its settings, and those must not reach a file.
pub fn remember_values(env: &[(String, String)]) {
    for (name, value) in env.iter().map(as_an_assignment) {
        let pieces = pieces(value);
        if pieces.iter().all(|piece| matches!(piece, Piece::Text(_))) {
            secrets::remember_variable(name, value);
            continue;
        }
        // The text around a variable is mostly a scheme or a path, unless the name is a secret's.
        secrets::redact(value);
        for piece in pieces {
            if let Piece::Text(text) = piece
                && text.len() >= secrets::SHORTEST_PART
            {
                secrets::redact_option(name, text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_map_a_variable_gives_its_value() {
        let own = vec![(URL, "redis://h:1".to_owned()), (PORT, "80".to_owned())];
        let env = [
            ("A", "$REDIS_URL"),
            ("B", "${REDIS_URL}/2?p=$PORT"),
            ("C", "REDIS_URL"),
            ("REDIS_URL", "D"),
            ("E", "pa$word$PORTS$"),
            ("F", "$REDIS_NODES"),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let filled = expand(&env, &own).into_iter().map(|(name, value)| format!("{name}={value}"));
        assert_eq!(
            Vec::from_iter(filled),
            [
                "A=redis://h:1",
                "B=redis://h:1/2?p=80",
                "C=redis://h:1",
                "D=redis://h:1",
                "E=pa$word$PORTS$"
            ]
        );
    }
}
