//! `lockstorm new-driver`: writes a language's protocol loop, and a sample driver on it.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::cli::NewDriverArguments;
use crate::outcome::Failure;
use crate::setup::Language;
use crate::store::files;
use crate::terminal;
use crate::text::plain;

pub fn new_driver(arguments: &NewDriverArguments) -> Result<ExitCode, Failure> {
    let text = write(arguments).map_err(Failure::BadInput)?;
    terminal::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// Returns what to tell the user.
fn write(NewDriverArguments { language, out }: &NewDriverArguments) -> Result<String> {
    let language = Language::named(language).context("no loop is written in that language")?;
    let contents = language.files();
    for path in contents.keys().map(|name| out.join(name)) {
        let is_free = path.symlink_metadata().is_err();
        ensure!(is_free, "{} exists already; choose another --out", path.display());
    }
    files::make_folder(out)?;
    contents.iter().try_for_each(|(name, bytes)| files::write(&out.join(name), bytes))?;
    let names = Vec::from_iter(contents.into_keys()).join(", ");
    let steps = String::from_iter(language.try_the_sample.iter().map(|line| format!("  {line}\n")));
    let folder = plain(&out.display().to_string());
    Ok(format!(
        "Wrote {names} to {folder}.\n\
         Try the sample in that folder, and then put your own lock into it:\n{steps}"
    ))
}
