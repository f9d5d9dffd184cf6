//! What a comparison says, in any format.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use lockstorm_checkers::Property;

use crate::comparison::{Cell, Changes, Comparison, Digest, Run};
use crate::outcome::Outcome;
use crate::report::causes;
use crate::report::document::{Block, Line, Text};
use crate::report::html::NOT_PRODUCTION_ODDS;
use crate::text::{Name, count, micros};

const FAULTS_PER_TABLE: usize = 4;
/// A run in which something broke is never shown in green.
const ALLOWED: Outcome = Outcome::Inconclusive;
const MOST_LISTED: usize = 100;
const LEGEND: &str = "A property's column has the runs that violated it, of those that could tell, and in \
    brackets the violations per run. The other figures are medians of the conclusive runs, so a lock \
    that grants nothing has none. A lock is unavailable while it is free and a client cannot get it. \
    Fairness is Jain's index of the clients' grants: 1 if all were served alike. p50 and p99 time \
    successful acquires, waiting included, or the writes of a data object.";

pub(super) struct Content<'a> {
    comparison: &'a Comparison,
    cells: Vec<Cell<'a>>,
    links: HashMap<&'a Path, String>,
}

impl<'a> Content<'a> {
    pub(super) fn new(comparison: &'a Comparison, links: HashMap<&'a Path, String>) -> Self {
        Self { comparison, cells: comparison.cells(), links }
    }

    pub(super) fn title(&self) -> String {
        match &self.comparison.campaigns[..] {
            [] => "Comparison".to_owned(),
            names => format!("Campaign {}", names.join(", ")),
        }
    }

    pub(super) fn brief(&self) -> Vec<Block> {
        let mut blocks = vec![Block::Paragraph(self.headline())];
        let problems = self.comparison.problems();
        let problems = problems.iter().map(|problem| {
            let subject = self.linked(&problem.subject, problem.run);
            vec![
                toned(Name(problem.outcome).to_string(), problem.outcome),
                ": ".into(),
                subject,
                format!(": {}", problem.cause).into(),
            ]
        });
        blocks.extend(listed("What failed", problems.collect()));
        blocks.extend(self.comparison.changes.iter().flat_map(changes));
        blocks.push(Block::Heading("Variants by faults".into()));
        blocks.extend(
            distinct(self.cells.iter().map(Cell::fault))
                .chunks(FAULTS_PER_TABLE)
                .map(|it| self.overview(it)),
        );
        blocks
    }

    pub(super) fn details(&self) -> Vec<Block> {
        let mut blocks = vec![paragraph(
            "A cell names the worst property that broke, and in how many runs. One that is allowed broke no promise: it is a known limit, a control or a waiver.",
        )];
        let runs = &self.comparison.runs;
        let notes =
            distinct(runs.iter().filter_map(|run| Some((&run.variant, run.note.as_ref()?))));
        blocks.extend(listed(
            "The variants",
            notes.iter().map(|(variant, note)| line(format!("{variant}. {note}"))).collect(),
        ));
        for fault in distinct(self.cells.iter().map(Cell::fault)) {
            blocks.extend([Block::Heading(format!("Under {fault}").into()), self.figures(fault)]);
        }
        let digests =
            || runs.iter().filter_map(Run::digest).filter(|digest| !digest.server.is_empty());
        let servers = digests().map(|digest| format!("{} ({})", digest.server, digest.backend));
        let versions =
            distinct(servers.chain(digests().filter_map(|digest| digest.driver_version.clone())));
        blocks.extend([
            Block::Heading("Reading this".into()),
            paragraph(LEGEND),
            paragraph(NOT_PRODUCTION_ODDS),
        ]);
        blocks.extend(
            (!versions.is_empty()).then(|| paragraph(format!("Run on {}.", versions.join(", ")))),
        );
        blocks
    }

    fn headline(&self) -> Line {
        let (outcome, runs) = (self.comparison.outcome(), &self.comparison.runs);
        let digests = || runs.iter().filter_map(Run::digest);
        let worst = digests().filter_map(Digest::worst_violation).min_by_key(|(it, _)| *it);
        let verdict = match (outcome, worst) {
            (Outcome::Kept, None) => toned("Every promise was kept.", outcome),
            (Outcome::Kept, Some((property, first))) => {
                let what = causes::what_happened(property, first.kind);
                toned(format!("{what} That was allowed, so no promise was broken."), ALLOWED)
            }
            (Outcome::Broken, _) => toned("A promise was broken.", outcome),
            (Outcome::Error, _) => toned("Some runs ended in an error.", outcome),
            (Outcome::Inconclusive, _) => {
                toned("No promise was broken, but the runs do not prove enough.", outcome)
            }
        };
        let tally = |word: &str| {
            let runs = runs.iter().filter(|run| outcome_in_words(run) == word).count();
            (runs > 0).then(|| format!("{runs} {word}"))
        };
        let words = ["kept", "allowed", "broken", "error", "inconclusive", "not run"];
        let tallies = Vec::from_iter(words.into_iter().filter_map(tally));
        let tallies = if runs.is_empty() {
            " It has no run.".to_owned()
        } else {
            format!(" Of {}: {}.", count(runs.len() as u64, "run"), tallies.join(", "))
        };
        vec![verdict, tallies.into()]
    }

    fn overview(&self, faults: &[&str]) -> Block {
        let cells = Vec::from_iter(self.cells.iter().filter(|cell| faults.contains(&cell.fault())));
        let by_place: HashMap<_, _> =
            cells.iter().map(|cell| ((cell.variant(), cell.fault()), cell)).collect();
        let row = |variant: &str| {
            let status = |fault: &&str| {
                Vec::from_iter(by_place.get(&(variant, *fault)).map(|cell| self.status(cell, true)))
            };
            [line(variant)].into_iter().chain(faults.iter().map(status)).collect()
        };
        let titles = ["variant"].iter().chain(faults).map(line).collect();
        Block::Table(
            [titles]
                .into_iter()
                .chain(distinct(cells.iter().map(|it| it.variant())).into_iter().map(row))
                .collect(),
        )
    }

    fn status(&self, cell: &Cell<'_>, names_the_property: bool) -> Text {
        let Some(outcome) = cell.outcome() else { return "not run".into() };
        let (mut words, mut tone) = (Name(outcome).to_string(), outcome);
        let worst = cell.worst();
        let property = worst.digest().and_then(|digest| digest.worst_property());
        if let Some((property, score)) =
            property.and_then(|it| Some((it, cell.score(it)?))).filter(|_| names_the_property)
        {
            let message = format!("{property} broke in {}/{}", score.violated, score.judged);
            (words, tone) = match outcome {
                Outcome::Kept => (format!("allowed: {message}"), ALLOWED),
                _ => (format!("{words}: {message}"), outcome),
            };
        } else if outcome == Outcome::Kept && property.is_some() {
            (words, tone) = ("allowed".to_owned(), ALLOWED);
        } else if cell
            .runs
            .iter()
            .filter_map(|run| run.digest())
            .all(|it| it.grants == 0 && it.error.is_none())
        {
            words += ": granted nothing";
        }
        Text { tone: Some(tone), ..self.linked(&words, Some(worst)) }
    }

    fn figures(&self, fault: &str) -> Block {
        let cells = Vec::from_iter(self.cells.iter().filter(|cell| cell.fault() == fault));
        let mut properties = BTreeSet::from_iter(cells.iter().flat_map(|cell| cell.violated()));
        // Each of these is the answer to a question, even where nothing broke.
        let always = [Property::Exclusion].into_iter().chain(
            properties.contains(&Property::LostUpdates).then_some(Property::LostUpdatesFenced),
        );
        properties.extend(Vec::from_iter(
            always.filter(|&it| cells.iter().any(|cell| cell.score(it).is_some())),
        ));
        let mut titles = vec![line("variant"), line("outcome")];
        titles.extend(properties.iter().map(|property| line(property.to_string())));
        titles.extend(["unavailable", "per second", "fairness", "p50", "p99", "seeds"].map(line));
        let row = |cell: &&Cell<'_>| {
            let score = |&property: &Property| match cell.score(property) {
                None => line("-"),
                Some(score) if score.violated == 0 => line(format!("0/{}", score.judged)),
                Some(it) => line(format!(
                    "{}/{} ({:.1})",
                    it.violated,
                    it.judged,
                    it.violations as f64 / it.judged as f64
                )),
            };
            let figure = |figure, show: fn(f64) -> String| {
                line(cell.median(figure).map_or("-".to_owned(), show))
            };
            let seeds = cell.runs.iter().flat_map(|run| {
                let remark = match outcome_in_words(run).as_str() {
                    "kept" => String::new(),
                    outcome => format!(" ({outcome})"),
                };
                [" ".into(), self.linked(&format!("{}{remark}", run.seed), Some(run))]
            });
            let mut row = vec![line(cell.variant()), vec![self.status(cell, false)]];
            row.extend(properties.iter().map(score));
            row.extend([
                figure(Cell::UNAVAILABLE, |seconds| format!("{seconds:.1} s")),
                figure(Cell::THROUGHPUT, |rate| format!("{rate:.0}")),
                figure(Cell::EVENNESS, |index| format!("{index:.2}")),
                figure(Cell::P50, micros),
                figure(Cell::P99, micros),
                seeds.skip(1).collect(),
            ]);
            row
        };
        Block::Table([titles].into_iter().chain(cells.iter().map(row)).collect())
    }

    fn linked(&self, words: &str, run: Option<&Run>) -> Text {
        let link = run.and_then(Run::folder).and_then(|folder| self.links.get(folder.path()));
        Text { link: link.cloned(), ..words.into() }
    }
}

fn outcome_in_words(run: &Run) -> String {
    match run.digest() {
        None => "not run".to_owned(),
        Some(digest) if digest.is_allowed() => "allowed".to_owned(),
        Some(digest) => Name(digest.outcome).to_string(),
    }
}

fn changes(Changes { new, fixed, slower, unmatched }: &Changes) -> Vec<Block> {
    let kinds = [("new", new), ("fixed", fixed), ("slower", slower), ("not compared", unmatched)];
    let items = kinds
        .into_iter()
        .flat_map(|(kind, items)| items.iter().map(move |item| line(format!("{kind}: {item}"))));
    let mut items = Vec::from_iter(items);
    if items.is_empty() {
        items.push(line("Nothing is new, fixed or slower."));
    }
    listed("Since the baseline", items)
}

fn listed(heading: &str, mut items: Vec<Line>) -> Vec<Block> {
    if items.len() > MOST_LISTED {
        let more = items.split_off(MOST_LISTED).len();
        items.push(line(format!("and {more} more")));
    }
    if items.is_empty() {
        Vec::new()
    } else {
        vec![Block::Heading(heading.into()), Block::List(items)]
    }
}

fn line(words: impl AsRef<str>) -> Line {
    vec![words.into()]
}

fn paragraph(words: impl AsRef<str>) -> Block {
    Block::Paragraph(line(words))
}

fn toned(words: impl AsRef<str>, outcome: Outcome) -> Text {
    Text { tone: Some(outcome), ..words.into() }
}

/// Drops repeats, and keeps the order of first appearance.
fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
