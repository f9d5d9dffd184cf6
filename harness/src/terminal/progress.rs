//! A progress bar on a terminal, and a single line elsewhere.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::text::plain;

pub struct Progress {
    bar: ProgressBar,
    stage: Mutex<Stage>,
}

struct Stage {
    name: String,
    began: Instant,
    planned: Duration,
    /// The planned time of all earlier stages.
    offset: Duration,
}

impl Progress {
    pub fn start(title: &str, planned: Duration, run: usize, runs: Option<u64>) -> Self {
        let total = runs.map(|runs| format!("/{runs}")).unwrap_or_default();
        let title = format!("[{run}{total}] {}", plain(title));
        let bar = ProgressBar::new(planned.as_millis() as u64);
        if bar.is_hidden() {
            super::remark(&title);
        }
        if let Ok(style) = ProgressStyle::with_template("{prefix} [{bar:20}] {wide_msg}") {
            bar.set_style(style.progress_chars("=> "));
        }
        let stage = Stage {
            name: "starting Redis".into(),
            began: Instant::now(),
            planned: Duration::ZERO,
            offset: Duration::ZERO,
        };
        let progress = Self { bar: bar.with_prefix(title), stage: Mutex::new(stage) };
        progress.redraw(0);
        progress
    }

    pub fn replan(&self, planned: Duration) {
        self.bar.set_length(planned.as_millis() as u64);
    }

    pub fn remark(&self, text: &str) {
        self.bar.suspend(|| super::remark(text));
    }

    pub fn stage(&self, name: &str, planned: Duration) {
        let mut stage = self.stage.lock();
        *stage = Stage {
            name: name.to_owned(),
            began: Instant::now(),
            planned,
            offset: stage.offset + stage.planned,
        };
    }

    pub fn redraw(&self, grants: u64) {
        let stage = self.stage.lock();
        self.bar.set_position(
            (stage.offset + stage.began.elapsed().min(stage.planned)).as_millis() as u64,
        );
        self.bar.set_message(if grants == 0 {
            stage.name.clone()
        } else {
            format!("{}, {grants} done", stage.name)
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
