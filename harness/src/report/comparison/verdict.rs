//! The first screen of a comparison: the workload, a row for each variant, and what to choose.

use super::words::{aside, figure, line, toned};
use crate::comparison::{Decision, Figure, Standing, Variant, VariantResults};
use crate::outcome::Outcome;
use crate::report::document::{Block, Line};
use crate::text::{distinct, listing};

/// More columns would not fit a narrow window.
const MOST_OUTAGES: usize = 4;
const KEY: &str = "Latency added is the time to acquire and release a lock that nobody else wants. An \
    acquire fails if it times out or errs. An outage is how long the average worker got no lock, \
    although one was free, each time that the fault struck.";

pub(super) fn first_screen(decision: &Decision<'_>) -> Vec<Block> {
    let Decision { workload, choice, variants, .. } = decision;
    let mut blocks =
        Vec::from_iter((!workload.is_empty()).then(|| Block::Paragraph(line(workload))));
    let (faults, is_cut) = outage_columns(variants);
    if !variants.is_empty() {
        let mut titles =
            Vec::from(["variant", "two holders?", "latency added", "acquires failed"].map(line));
        titles.extend(faults.iter().map(|fault| line(format!("outage under {fault}"))));
        let rows = variants.iter().map(|variant| row(variant, &faults));
        blocks.push(Block::Table([titles].into_iter().chain(rows).collect()));
    }
    let caveats = choice.caveats.iter().map(|caveat| format!(" {caveat}").into());
    blocks.push(Block::Statement([(&choice.sentence).into()].into_iter().chain(caveats).collect()));
    let cut = if is_cut { " Only the faults with the longest outages have a column." } else { "" };
    blocks.extend((!variants.is_empty()).then(|| Block::Key(line(KEY.to_owned() + cut))));
    blocks
}

/// Also returns whether any fault was left out.
fn outage_columns(variants: &[Variant]) -> (Vec<&str>, bool) {
    let cells = variants.iter().flat_map(|it| &it.results.faults).filter(|cell| cell.has_faults());
    let mut faults = distinct(cells.map(|cell| cell.fault.as_str()));
    let is_cut = faults.len() > MOST_OUTAGES;
    if is_cut {
        let longest = |fault: &&str| {
            let outages = variants
                .iter()
                .filter_map(|it| it.results.under(fault)?.figures.get(&Figure::Outage));
            std::cmp::Reverse(outages.map(|it| (it.median * 1000.0) as u64).max())
        };
        faults.sort_by_cached_key(longest);
        faults.truncate(MOST_OUTAGES);
    }
    (faults, is_cut)
}

fn row(variant: &Variant, faults: &[&str]) -> Vec<Line> {
    let median = |which: Figure, spread| figure(which, spread).into_iter().take(1).collect();
    let outage = |fault: &&str| match variant.results.under(fault) {
        Some(cell) => median(Figure::Outage, cell.figures.get(&Figure::Outage).copied()),
        None if variant.not_applicable.iter().any(|it| it == fault) => line("n/a"),
        None => line("not run"),
    };
    let VariantResults { name, title, .. } = &variant.results;
    // A matrix's own name is what its reader looks for.
    let mut name = match name.strip_suffix(title).and_then(|it| it.strip_suffix(": ")) {
        Some(own) => vec![own.into(), aside(title)],
        None => line(name),
    };
    let several = variant.keys_per_acquire.filter(|keys| *keys > 1.0);
    name.extend(several.map(|keys| aside(format!("{keys:.1} keys per acquire"))));
    let mut row = vec![
        name,
        safety(variant),
        median(Figure::Uncontended, variant.uncontended_us),
        median(Figure::Failed, variant.failed_share),
    ];
    row.extend(faults.iter().map(outage));
    row
}

fn safety(Variant { safety, results, .. }: &Variant) -> Line {
    let (answer, tone) = match safety.standing {
        Standing::Held if results.is_an_app() => ("not judged; its check passed", Outcome::Kept),
        Standing::Broken if results.is_an_app() => {
            ("not judged; its check failed", Outcome::Broken)
        }
        Standing::Held => ("no", Outcome::Kept),
        Standing::Unproven => ("unproven", Outcome::Inconclusive),
        Standing::Broken => ("no, but it broke", Outcome::Broken),
        Standing::TwoHolders => ("yes", Outcome::Broken),
    };
    let faults = listing(safety.two_holders.iter().map(|it| &it.fault));
    let reason = if faults.is_empty() { safety.reason.clone() } else { format!("under {faults}") };
    let remarks = Some(reason).filter(|it| !it.is_empty()).into_iter().chain(safety.margin());
    let remarks = Some(Vec::from_iter(remarks).join("; ")).filter(|it| !it.is_empty());
    [toned(answer, tone)].into_iter().chain(remarks.map(aside)).collect()
}
