"""Plays a cell and replays its findings. Each answer is kept, so nothing is played twice."""

from __future__ import annotations

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .cells import BadInput, Cell

SCENARIO_FILES = ("scenario.json", "schedule.json")
# A schedule is replayed this often. A run is slower, so it stops once all has come back.
REPLAYS = 3
CONCLUSIVE = ("kept", "broken")

Json = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    cell: Cell
    # An exploration's kind, or a run's "property:cause".
    name: str
    # The folder with its scenario, and the place of its copy under results/libraries.
    folder: Path
    link: str
    reproduced: int
    replays: int


@dataclass(frozen=True)
class Result:
    cell: Cell
    version: str
    server: str
    is_conclusive: bool
    findings: list[Finding]


@dataclass(frozen=True)
class Player:
    cell: Cell
    lockstorm: str
    work: Path
    # If false, only the answers that were kept are read.
    may_play: bool

    def result(self) -> Result | None:
        cell = self.cell
        flags = [f"--{setting}" for setting in cell.settings]
        command = "explore" if cell.is_exploration else "run"
        first = self.answer(self.work / cell.folder, [command, *flags])
        if first is None:
            return None
        findings = self.of_exploration(first) if cell.is_exploration else self.of_run(first)
        version = first.get("library_version") or first.get("driver_version") or ""
        # A finding makes an exploration `broken` even if it was cut short.
        is_conclusive = first["outcome"] in CONCLUSIVE and first.get("complete", True)
        return Result(cell, version, first.get("server", ""), is_conclusive, findings)

    def of_exploration(self, exploration: Json) -> list[Finding]:
        findings = []
        for found in exploration["findings"]:
            folder = Path(found["dir"])
            replay = self.replay(folder, REPLAYS)
            counts = (replay["reproduced"], replay["tried"]) if replay else (0, 0)
            link = f"{self.cell.name}/{folder.name}"
            findings.append(Finding(self.cell, found["kind"], folder, link, *counts))
        return findings

    def of_run(self, summary: Json) -> list[Finding]:
        names, folder = violations(summary), Path(summary["dir"])
        replays: list[set[str]] = []
        for nth in range(1, REPLAYS + 1):
            if names.difference(*replays) and (replay := self.replay(folder, 1, nth)):
                replays.append(violations(replay))
        reproduced = {name: sum(name in it for it in replays) for name in sorted(names)}
        return [
            Finding(self.cell, name, folder, self.cell.name, count, len(replays))
            for name, count in reproduced.items()
        ]

    def replay(self, folder: Path, times: int, nth: int = 1) -> Json | None:
        """It plays only the files that get committed, which proves that they are enough."""
        scenario = folder / "committed"
        copy_scenario(folder, scenario)
        arguments = ["replay", str(scenario), f"--test-count={times}"]
        return self.answer(folder / f"replay-{nth}", arguments)

    def answer(self, out: Path, arguments: list[str]) -> Json | None:
        """The line of JSON that a command prints. An inconclusive one is asked for again."""
        file = out / "answer.json"
        kept: Json | None = json.loads(file.read_text()) if file.exists() else None
        if not self.may_play or (kept and kept["outcome"] in CONCLUSIVE):
            return kept
        command = [self.lockstorm, *arguments, "--backend=local", "--json", f"--out={out}"]
        played = subprocess.run(command, capture_output=True, text=True, check=False)
        if played.returncode not in (0, 1, 3, 4) or not played.stdout:
            raise BadInput(f"{self.cell.name}: exit {played.returncode}: {played.stderr.strip()}")
        answer: Json = json.loads(played.stdout)
        partial = file.with_suffix(".partial")
        partial.write_text(played.stdout)
        partial.replace(file)
        print(f"{self.cell.name}: {arguments[0]}: {answer['outcome']}", flush=True)
        return answer


def violations(summary: Json) -> set[str]:
    """What a busy machine explains says nothing about the library, so it is left out."""
    return {
        f"{name}:{cause}"
        for name, judged in summary.get("properties", {}).items()
        if judged["verdict"] == "invalid"
        for cause in judged.get("causes") or ["unknown"]
        if cause != "overload"
    }


def copy_scenario(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in SCENARIO_FILES:
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)
