//! The shape of the harness's source, as docs/architecture.md describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

type Graph = BTreeMap<String, BTreeSet<String>>;

/// Returns every source file by its path within `src`.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let rust = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    rust.map(|path| (path.strip_prefix(&root).unwrap().into(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn top_level_module(path: &Path) -> String {
    Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap().to_owned()
}

fn imports(sources: &[(PathBuf, String)]) -> Graph {
    let modules = BTreeSet::from_iter(sources.iter().map(|(path, _)| top_level_module(path)));
    let (word, from_the_root) =
        (Regex::new(r"\w+").unwrap(), Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap());
    let mut graph = Graph::new();
    for (path, text) in sources.iter().filter(|(path, _)| path != "lib.rs") {
        // Enough of `super::` leads to the root too. Inside a test module it takes one more.
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let (code, tests) = text.split_once("mod tests {").unwrap_or((text, ""));
        let rooted = |text: &str, depth| text.replace(&"super::".repeat(depth), "crate::");
        let (own, text) = (top_level_module(path), rooted(code, depth) + &rooted(tests, depth + 1));
        let paths = from_the_root.find_iter(&text).flat_map(|path| word.find_iter(path.as_str()));
        let used = paths
            .map(|name| name.as_str().to_owned())
            .filter(|name| modules.contains(name) && *name != own);
        graph.entry(own.clone()).or_default().extend(used);
    }
    graph
}

/// Returns the modules that are in a cycle, or that lead to one.
fn tangled(mut graph: Graph) -> Graph {
    while let Some(leaf) =
        graph.iter().find(|(_, used)| used.is_empty()).map(|(name, _)| name.clone())
    {
        graph.remove(&leaf);
        graph.values_mut().for_each(|used| _ = used.remove(&leaf));
    }
    graph
}

#[test]
fn imports_between_top_level_modules_run_one_way() {
    assert_eq!(tangled(imports(&sources())), Graph::new());
}

#[test]
fn a_cycle_is_found_however_its_import_is_written() {
    for (file, line) in [
        ("net/rules.rs", "use crate::run::Runs;"),
        ("net/rules.rs", "use crate::{text, judge::Summary};"),
        ("net/rules.rs", "fn f() { super::super::report::results(); }"),
        ("net/mod.rs", "use super::db;"),
    ] {
        let mut sources = sources();
        sources.push((file.into(), line.to_owned()));
        assert!(tangled(imports(&sources)).contains_key("net"), "{line}");
    }
}

#[test]
fn at_most_three_files_outside_nemesis_name_a_fault() {
    let sources = sources();
    let is_a_fault =
        |path: &&PathBuf| path.parent() == Some("nemesis".as_ref()) && !path.ends_with("mod.rs");
    let faults = sources.iter().map(|(path, _)| path).filter(is_a_fault);
    let names = Vec::from_iter(
        faults.map(|path| path.file_stem().unwrap().to_str().unwrap().replace('_', "-")),
    );
    // A name of one word, such as `latency`, also has its everyday meaning.
    let compound =
        Vec::from_iter(names.iter().filter(|name| name.contains('-')).cloned()).join("|");
    let naming = Regex::new(&format!(
        r#"(?i)(nemesis|Test::new)\W+(named\W+)?({})\b|\b({compound})\b"#,
        names.join("|")
    ))
    .unwrap();
    let named = sources.iter().filter(|(path, text)| {
        let is_exempt = path.starts_with("nemesis") || path.to_str().unwrap().ends_with("tests.rs");
        !is_exempt && naming.is_match(text.split("mod tests {").next().unwrap())
    });
    let named = Vec::from_iter(named.map(|(path, _)| path));
    assert!((1..=3).contains(&named.len()), "{named:?}");
}
