//! Other projects' histories, against the verdicts that those projects expect.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lockstorm_checkers::{Model, ModelCheck, Verdict};
use serde::Deserialize;

use crate::{median, peer, target, timed};

const PASSES: usize = 5;

#[derive(Deserialize)]
struct Listed {
    path: String,
    model: String,
    format: String,
    valid: bool,
}

impl Listed {
    fn is_matched_by(&self, text: &str) -> Result<bool> {
        let check = match self.model.as_str() {
            "cas-register-nil" => ModelCheck::new(Model::CasRegister),
            "cas-register-0" => ModelCheck::new(Model::CasRegister).initial("0")?,
            "kv-append" => ModelCheck::new(Model::Kv),
            "multi-register" => ModelCheck::new(Model::MultiRegister).initial("0")?,
            "mutex" => ModelCheck::new(Model::Mutex),
            "set" => ModelCheck::new(Model::Set),
            other => bail!("{}: unknown model {other:?}", self.path),
        };
        let report = check.check(text.as_bytes()).context(self.path.clone())?;
        // Other checkers call a history valid even if no operation in it succeeded.
        let is_vacuous = !text.contains(":ok") && !text.contains("\"ok\"");
        let expected = match (self.valid, is_vacuous) {
            (true, false) => Verdict::Valid,
            (true, true) => Verdict::Unknown,
            (false, _) => Verdict::Invalid,
        };
        Ok(report.properties.values().map(|finding| finding.verdict).eq([expected]))
    }
}

pub fn run(folder: &Path) -> Result<bool> {
    let list = folder.join("VERDICTS.tsv");
    let list = csv::ReaderBuilder::new().delimiter(b'\t').from_path(&list);
    let (mut matched, mut total, mut logs) = (0, 0, Vec::new());
    for listed in list.context("cannot open VERDICTS.tsv")?.deserialize() {
        let listed: Listed = listed?;
        let text = fs::read_to_string(folder.join(&listed.path)).context(listed.path.clone())?;
        total += 1;
        match listed.is_matched_by(&text)? {
            true => matched += 1,
            false => println!("wrong verdict: {}", listed.path),
        }
        if listed.format == "jepsen-log" {
            logs.push((peer::register_history(&text)?, listed, text));
        }
    }
    let (mut ours, mut theirs) = (vec![Duration::ZERO; PASSES], vec![Duration::ZERO; PASSES]);
    for pass in 0..PASSES {
        for (history, listed, text) in &logs {
            ours[pass] += timed(|| listed.is_matched_by(text)).1;
            let (valid, time) = timed(|| porcupine_rs::check_operations(history));
            ensure!(valid == listed.valid, "porcupine-rs misjudges {}", listed.path);
            theirs[pass] += time;
        }
    }
    let (ours, theirs, logs) = (median(ours), median(theirs), logs.len());
    Ok(target(total > 0 && matched == total, format!("{matched} of {total} verdicts as listed"))
        & target(ours < theirs, format!("{logs} text logs: {ours:.1?}; porcupine-rs {theirs:.1?}")))
}
