//! What a comparison concludes: each variant's safety and cost, and which variant to choose.

use std::collections::BTreeSet;

use lockstorm_checkers::Property;
use serde::Serialize;

use super::cost::{Basis, by_seed};
use super::differences::{Lead, are_alike, leads};
use super::standing::{Safety, Standing, telling_faults};
use super::statistics::{UsualDeviation, median};
use super::{Comparison, Figure, Gate, Problem, Spread, VariantResults, settings};
use crate::outcome::Outcome;
use crate::text::listing;

pub(super) const VERSION: u64 = 1;
pub const FILE: &str = "comparison.json";
const COST_DEVIATION: UsualDeviation = UsualDeviation(0.05);

/// The contents of `comparison.json`.
#[derive(Serialize)]
pub struct Decision<'a> {
    format: &'static str,
    version: u64,
    campaigns: &'a [String],
    pub outcome: Outcome,
    pub workload: String,
    pub choice: Choice,
    pub problems: Vec<Problem<'a>>,
    gate: &'a Gate,
    pub leads: Vec<Lead>,
    /// Those that held come first, and the cheapest first among those.
    pub variants: Vec<Variant>,
}

#[derive(Serialize)]
pub struct Choice {
    /// The cheapest variant that held.
    pub variant: Option<String>,
    pub sentence: String,
    /// The others that held, and whose cost shows no detectable difference from its own.
    pub tied: Vec<String>,
    pub caveats: Vec<String>,
}

#[derive(Serialize)]
pub struct Variant {
    #[serde(flatten)]
    pub safety: Safety,
    pub uncontended_us: Option<Spread>,
    /// Each fault weighs the same in it.
    pub failed_share: Option<Spread>,
    pub outage_s: Option<Spread>,
    /// The chosen variant's is 1.
    pub cost: Option<Spread>,
    pub keys_per_acquire: Option<f64>,
    /// The faults that cannot be injected into it.
    pub not_applicable: Vec<String>,
    #[serde(flatten)]
    pub results: VariantResults,
    #[serde(skip)]
    logarithms: Vec<f64>,
}

impl Comparison {
    pub fn decide(&self) -> Decision<'_> {
        let results = self.variants();
        let (workload, leads) = (settings::workload(&results), leads(&results));
        let variants = ranked(results);
        let problems = self.problems();
        Decision {
            format: "lockstorm-comparison",
            version: VERSION,
            campaigns: &self.campaigns,
            outcome: problems.first().map_or(Outcome::Kept, |problem| problem.outcome),
            workload,
            choice: self.choose(&variants),
            problems,
            gate: &self.gate,
            leads,
            variants,
        }
    }

    fn choose(&self, variants: &[Variant]) -> Choice {
        let held =
            Vec::from_iter(variants.iter().filter(|it| it.safety.standing == Standing::Held));
        let rivals = rivals(variants.iter().map(|it| &it.results));
        let held = Vec::from_iter(held.into_iter().filter(|it| rivals(&it.results)));
        let Some((&best, others)) = held.split_first() else {
            let is_open = variants.iter().any(|it| it.safety.standing == Standing::Unproven);
            let has_only_apps =
                !variants.is_empty() && variants.iter().all(|it| it.results.is_an_app());
            let sentence = match is_open || variants.is_empty() {
                _ if has_only_apps => {
                    "Each app is judged by its own check, so none is ranked by cost."
                }
                true => {
                    "No variant was shown to hold under every fault, so none can be recommended."
                }
                false => "No variant held under every fault, so none can be recommended.",
            };
            let (variant, tied, caveats) = Default::default();
            return Choice { variant, sentence: sentence.to_owned(), tied, caveats };
        };
        let is_tied = |it: &&&Variant| are_alike(&best.logarithms, &it.logarithms, COST_DEVIATION);
        let tied = Vec::from_iter(others.iter().filter(is_tied).map(|it| it.results.name.clone()));
        let name = &best.results.name;
        let sentence = format!("The cheapest variant that held is \"{name}\"{}.", price(best));
        let mut caveats = caveats(best, others, &tied);
        if self.is_a_part || self.runs.iter().any(|run| run.digest().is_none()) {
            caveats.push(
                "Some of the campaign's runs are not here, and could change that.".to_owned(),
            );
        }
        Choice { variant: Some(name.clone()), sentence, tied, caveats }
    }
}

/// A queue or an app is no alternative to a lock. The choice is among the locks, or else among the first workload's variants.
fn rivals<'a, All: Iterator<Item = &'a VariantResults>>(
    all: All,
) -> impl Fn(&VariantResults) -> bool + use<All> {
    let workload = |variant: &VariantResults| variant.scenario.as_ref().map(|it| it.workload);
    let chosen =
        all.filter(|it| !it.is_an_app()).filter_map(workload).min_by_key(|it| !it.is_lock());
    move |variant| !variant.is_an_app() && workload(variant).is_none_or(|it| Some(it) == chosen)
}

fn ranked(results: Vec<VariantResults>) -> Vec<Variant> {
    let (telling, is_a_rival) = (telling_faults(&results), rivals(results.iter()));
    let safeties = Vec::from_iter(results.iter().map(|variant| variant.safety(&telling)));
    let measured = results.iter().zip(&safeties);
    let measured = measured.filter(|(it, _)| is_a_rival(it) && it.runs().any(|run| run.measured));
    let best = measured.clone().map(|(_, safety)| safety.standing).min();
    let candidates = measured.filter(|(_, it)| Some(it.standing) == best).map(|(it, _)| it);
    let basis = Basis::common_to(&Vec::from_iter(candidates));
    let mut seen = BTreeSet::new();
    let faults = results.iter().flat_map(|it| &it.faults).filter(|it| seen.insert(&it.fault));
    let faults = Vec::from_iter(faults);
    let costs = results.iter().map(|it| {
        (if is_a_rival(it) { basis.logarithms(it) } else { Vec::new() }, it.spared(&faults))
    });
    let costs = Vec::from_iter(costs);
    drop(is_a_rival);

    let rows = results.into_iter().zip(safeties).zip(costs);
    let mut variants =
        Vec::from_iter(rows.map(|((results, safety), (logarithms, not_applicable))| {
            let spread = |figure| Spread::of(by_seed(&Vec::from_iter(&results.faults), figure));
            Variant {
                safety,
                uncontended_us: spread(Figure::Uncontended),
                failed_share: spread(Figure::Failed),
                outage_s: spread(Figure::Outage),
                cost: Spread::of(logarithms.iter().map(|it| it.exp())),
                keys_per_acquire: median(results.runs().filter_map(|run| run.keys_per_acquire)),
                not_applicable,
                results,
                logarithms,
            }
        }));
    let cost = |variant: &Variant| variant.cost.map_or(f64::INFINITY, |it| it.median);
    variants.sort_by(|one, other| {
        one.safety.standing.cmp(&other.safety.standing).then(cost(one).total_cmp(&cost(other)))
    });
    let unit = variants.iter().find_map(|variant| variant.cost).map_or(1.0, |it| it.median);
    for variant in &mut variants {
        variant.cost = Spread::of(variant.logarithms.iter().map(|it| it.exp() / unit));
    }
    variants
}

/// Such as ": it adds 1.2 ms, 3% of its acquires failed and its longest outage was 2.0 s, under the fault pause".
fn price(variant: &Variant) -> String {
    let show = |figure: Figure, spread: Option<Spread>| Some(figure.show(spread?.median));
    let outages = variant.results.faults.iter().filter(|cell| cell.has_faults());
    let outages =
        outages.filter_map(|it| Some((it.figures.get(&Figure::Outage)?.median, &it.fault)));
    let outage =
        outages.max_by(|one, other| one.0.total_cmp(&other.0)).map(
            |(seconds, fault)| match seconds < 0.05 {
                true => "it had no outage".to_owned(),
                false => {
                    format!(
                        "its longest outage was {}, under the fault {fault}",
                        Figure::Outage.show(seconds)
                    )
                }
            },
        );
    let parts = [
        show(Figure::Uncontended, variant.uncontended_us).map(|it| format!("it adds {it}")),
        show(Figure::Failed, variant.failed_share).map(|it| format!("{it} of its acquires failed")),
        outage,
    ];
    let parts = listing(parts.into_iter().flatten());
    if parts.is_empty() { parts } else { format!(": {parts}") }
}

fn caveats(best: &Variant, others: &[&Variant], tied: &[String]) -> Vec<String> {
    let (mut caveats, cells) = (Vec::new(), &best.results.faults);
    caveats
        .extend(best.safety.margin().map(|it| format!("It held for work this short, but {it}.")));
    if !tied.is_empty() {
        let names = listing(tied.iter().map(|name| format!("\"{name}\"")));
        caveats.push(format!("There is no detectable difference in cost from {names}."));
    }
    if !others.is_empty() && best.logarithms.len() < 2 {
        caveats.push("With one seed, the order of costs may be chance.".to_owned());
    }
    if !cells.iter().any(|cell| cell.has_faults()) {
        caveats.push("No fault was injected, so this says little of its safety.".to_owned());
    }
    if !best.not_applicable.is_empty() {
        let faults = listing(&best.not_applicable);
        caveats.push(format!("It cannot be put under {faults}, so no cost is counted there."));
    }
    let losing = |property| {
        listing(cells.iter().filter(|it| it.violated().contains(&property)).map(|it| &it.fault))
    };
    let (plain, fenced) = (losing(Property::LostUpdates), losing(Property::LostUpdatesFenced));
    if !plain.is_empty() {
        let has_tokens = cells.iter().any(|it| it.must_hold.contains(&Property::LostUpdatesFenced));
        let cure = match has_tokens && fenced.is_empty() {
            true => ", unless the store checked its fencing token",
            false => "",
        };
        caveats.push(format!("Updates were still lost under {plain}{cure}."));
    }
    caveats
}
