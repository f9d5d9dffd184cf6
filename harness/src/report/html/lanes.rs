//! Who held what, and when: over the whole run, and around each violation.

use std::time::Duration;

use maud::{Markup, html};

use super::clients::Clients;
use super::plot::{self, LEFT, RIGHT, TOP, Window};
use super::series::{CloseUp, Lane, Mark, Series};
use crate::judge::Summary;
use crate::report::steps::Change;
use crate::text::{human, moment, plain};

/// Above the lanes: one row for violations, and one for role changes.
const FIRST_LANE: f64 = TOP + 32.0;

pub(super) fn whole_run(series: &Series<'_>, summary: &Summary) -> Markup {
    let pitch = if series.lanes.len() > 16 { 11.0 } else { 18.0 };
    let bottom = FIRST_LANE + pitch * series.lanes.len() as f64;
    let changes = Vec::from_iter(summary.timeline.role_changes().map(Change::noted));
    plot::over_time(
        "Holds by client",
        series.window,
        &summary.timeline,
        bottom,
        html! {
            @for (index, holds) in series.lanes.iter().enumerate() {
                (lane(holds, &series.clients.lane_name(index), FIRST_LANE + pitch * (index as f64 + 0.5), pitch))
            }
            (role_changes(&changes, series.window, bottom))
            (plot::label_left(TOP + 7.0, "violations"))
            @for (index, CloseUp { violation, .. }) in series.close_ups.iter().enumerate().rev() {
                a href=(format!("#violation-{index}")) {
                    path.alarm d=(format!("M{} {}l-6 -11h12z", series.window.x(violation.time.unwrap_or(0)), TOP + 13.0)) {
                        title { (plain(&violation.id)) }
                    }
                }
            }
        },
    )
}

pub(super) fn close_up(
    close_up: &CloseUp<'_>,
    changes: &[Change],
    summary: &Summary,
    clients: &Clients<'_>,
) -> Markup {
    const PITCH: f64 = 34.0;
    let CloseUp { violation, window, processes, others } = close_up;
    let y_of = |row: usize| FIRST_LANE + PITCH * (row as f64 + 0.4);
    let bottom = y_of(processes.len()) + PITCH / 2.0;
    let row_of = |process: Option<u64>| {
        processes.iter().position(|(member, _)| Some(*member) == process).unwrap_or(processes.len())
    };
    let span = match (violation.time, violation.overlap, violation.waited) {
        (Some(time), Some(overlap), _) => Some((time, overlap, "both hold it for")),
        (Some(time), _, Some(waited)) => {
            Some((time.saturating_sub(waited), waited, "free, yet wanted, for"))
        }
        _ => None,
    };
    // Words stand on the side that has room for them.
    let beside =
        |x: f64| if x > (LEFT + RIGHT) * 0.6 { (x - 8.0, "end") } else { (x + 8.0, "start") };
    plot::over_time(
        "The violation, zoomed in",
        *window,
        &summary.timeline,
        bottom,
        html! {
            @for (row, (process, holds)) in processes.iter().enumerate() {
                (lane(holds, &clients.name(*process), y_of(row), 16.0))
            }
            (lane(others, "all others", y_of(processes.len()), 16.0))
            (role_changes(changes, *window, bottom))
            @if let Some((start, length, words)) = span {
                @let (left, right) = (window.x(start), window.x(start.saturating_add(length)));
                rect.overlap x=(left - 2.0) y=(TOP) width=(right - left + 5.0) height=(y_of(processes.len()) - PITCH / 2.0 - TOP) {}
                text.alarm x=(beside(left).0) y=(TOP + 12.0) text-anchor=(beside(left).1) { (words) " " (human(Duration::from_nanos(length))) }
            }
            @for event in &violation.events {
                @let (x, y) = (window.x(event.time.unwrap_or(0)), y_of(row_of(event.process)));
                path.alarm d=(format!("M{x} {}l-4 7h8z", y + 7.0)) { title { (moment(event.time.unwrap_or(0))) ": " (plain(&event.what)) } }
                @let is_alone = violation.events.iter().filter(|other| other.process == event.process).count() == 1;
                text.name x=(beside(x).0) y=(y + 18.0) text-anchor=(beside(x).1) {
                    @if is_alone { (format!("{:.70}", plain(&event.what))) }
                }
            }
        },
    )
}

/// Each is drawn over the stretch of time in which it happened.
fn role_changes(changes: &[Change], window: Window, bottom: f64) -> Markup {
    const MOST_MARKED: usize = 300;
    let within = changes.iter().filter(|it| window.meets(it.after.unwrap_or(it.by), it.by));
    let mut free_from = 0.0;
    html! { @for change in within.take(MOST_MARKED) {
        @let (left, right) = (window.x(change.after.unwrap_or(change.by)), window.x(change.by));
        path.role d=(format!("M{left} {TOP}V{bottom}M{right} {TOP}V{bottom}")) { title { (plain(&change.sentence())) } }
        @if left >= free_from && left < RIGHT - 70.0 {
            @let () = free_from = left + 80.0;
            text.name x=(left + 3.0) y=(TOP + 27.0) { (plain(&change.node)) " " (change.verb()) }
        }
    } }
}

pub(super) fn lane(Lane(columns): &Lane, name: &str, y: f64, pitch: f64) -> Markup {
    let strokes = |mark: Mark| {
        let (mut path, mut x) = (String::new(), LEFT);
        for run in columns.chunk_by(|one, next| one == next) {
            if run[0] == mark {
                path += &format!("M{x} {y}h{}", run.len());
            }
            x += run.len() as f64;
        }
        path
    };
    html! {
        (plot::label_left(y, name))
        path.short d=(strokes(Mark::Short)) stroke-width=((pitch * 0.45).round()) {}
        path.long d=(strokes(Mark::Long)) stroke-width=((pitch * 0.8).round()) {}
    }
}
