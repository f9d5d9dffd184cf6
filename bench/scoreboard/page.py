"""Puts results and labels into page.md. Only a finding that came back in a replay is a claim."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

from .cells import Cell
from .labels import KINDS, Label, Labels
from .play import REPLAYS, Finding, Result

LOCKS = {"reentrant": "plain lock", "redlock": "RedLock"}
# What a run's violation means to a user, with the worst first.
EFFECTS = {
    "exclusion": "two holders",
    "fencing": "bad token",
    "token-order": "bad token",
    "liveness": "stuck",
    "cleanup": "left behind",
    "lost-updates": "late write",
}
Claim = tuple[Finding, Label]


class Page:
    def __init__(self, results: list[Result], labels: Labels) -> None:
        self.results, self.labels = results, labels
        self.claims: list[Claim] = []
        self.open: list[Finding] = []
        for result in results:
            for finding in result.findings:
                label = labels.of(finding, result.version)
                if label and finding.reproduced:
                    self.claims.append((finding, label))
                else:
                    self.open.append(finding)

    def text(self) -> str:
        template = Template(Path(__file__).with_name("page.md").read_text())
        sections = {kind: self.section(kind) for kind in KINDS}
        return template.substitute(
            sections,
            summary=self.summary(),
            faults=self.faults(),
            open=self.open_findings(),
            servers=", ".join(unique(it.server for it in self.results if it.server)),
            replays=REPLAYS,
        )

    def summary(self) -> str:
        rows = [["Library", "Defects", "Minor gaps and documented choices"]]
        for driver in sorted({it.cell.driver for it in self.results}, key=self.sort_key):
            own = [it for it in self.results if it.cell.driver == driver]
            versions = "; ".join(unique(it.version for it in own if it.version))
            defects = self.links(driver, "defect") or ["None found"]
            if count := sum(it.cell.driver == driver for it in self.open):
                defects.append(f"Open findings: [{count}](#open-findings)")
            if count := sum(not it.is_conclusive for it in own):
                defects.append(f"Unfinished or inconclusive tests: {count}")
            others = self.links(driver, "minor") + self.links(driver, "choice")
            name = f"**{self.labels.name(driver)}**<br>{versions or 'From this repository'}"
            rows.append([name, "<br>".join(defects), "<br>".join(others)])
        return table(rows)

    def links(self, driver: str, kind: str) -> list[str]:
        labels = (label for finding, label in self.claims if finding.cell.driver == driver)
        return unique(link(it.title, it) for it in labels if it.kind == kind)

    def faults(self) -> str:
        runs = [it for it in self.results if not it.cell.is_exploration and it.cell.fault != "none"]
        faults = unique(it.cell.fault for it in runs)
        runs.sort(key=lambda it: self.sort_key(it.cell.driver))
        rows: dict[str, dict[str, str]] = {}
        for run in runs:
            name = f"{self.subject(run.cell)}, `{run.cell.setting('topology')}`"
            rows.setdefault(name, {})[run.cell.fault] = self.entry(run)
        body = [[name, *(row.get(it, "not run") for it in faults)] for name, row in rows.items()]
        return table([["Lock", *(f"`{it}`" for it in faults)], *body])

    def entry(self, run: Result) -> str:
        """Each label appears once, by the worst effect that it had."""
        worst: dict[str, str] = {}
        for name, effect in EFFECTS.items():
            for finding, label in self.claims:
                if finding.cell == run.cell and subject_of(finding) == name:
                    text = link(effect, label)
                    worst.setdefault(label.title, f"**{text}**" if label.kind == "defect" else text)
        entries = list(worst.values())
        if any(it.cell == run.cell for it in self.open):
            entries.append("[open](#open-findings)")
        if not run.is_conclusive:
            entries.append("inconclusive")
        if run.findings and not entries:
            entries.append("see below")
        return ", ".join(entries) or "ok"

    def section(self, kind: str) -> str:
        parts = []
        for label in self.labels.labels:
            findings = [finding for finding, it in self.claims if it is label]
            if label.kind != kind or not findings:
                continue
            rows = [["Library", "In its source", "Scenario, and the replays that showed it"]]
            for driver in sorted({it.cell.driver for it in findings}, key=self.sort_key):
                own = [it for it in findings if it.cell.driver == driver]
                rows.append([self.labels.name(driver), label.source[driver], scenarios(own)])
            parts += [f"### {label.title}", label.cause.strip(), table(rows)]
        return "\n\n".join(parts) or "None was found."

    def open_findings(self) -> str:
        rows = [["Library", "Why it is open", "Scenario, and the replays that showed it"]]
        for it in self.open:
            why = "unlabelled" if it.reproduced else "no replay showed it"
            rows.append([self.labels.name(it.cell.driver), why, scenarios([it])])
        return table(rows) if self.open else "There are none."

    def subject(self, cell: Cell) -> str:
        return f"{self.labels.name(cell.driver)}, {lock_of(cell)}"

    def sort_key(self, driver: str) -> str:
        return self.labels.name(driver).lower()


def scenarios(findings: list[Finding]) -> str:
    """Each scenario appears once, by the worst of its findings."""
    lines: dict[str, str] = {}
    for it in sorted(findings, key=rank):
        fault = "no fault" if it.cell.fault == "none" else it.cell.fault
        scenario = f"[{lock_of(it.cell)}, {fault}](libraries/{it.link})"
        effect = EFFECTS.get(subject_of(it), f"`{subject_of(it)}`")
        lines.setdefault(it.link, f"{scenario}: {effect}, {it.reproduced} of {it.replays}")
    return "<br>".join(lines.values())


def subject_of(finding: Finding) -> str:
    """An exploration's kind, or the property that a run broke."""
    return finding.name.partition(":")[0]


def rank(finding: Finding) -> int:
    """Explorations come first, and then runs with the worst effect first."""
    if finding.cell.is_exploration:
        return -1
    return [*EFFECTS, subject_of(finding)].index(subject_of(finding))


def lock_of(cell: Cell) -> str:
    return LOCKS.get(cell.setting("lock"), cell.setting("lock"))


def link(text: str, label: Label) -> str:
    anchor = re.sub(r"[^\w -]", "", label.title.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def table(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(it.replace("|", r"\|") for it in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
