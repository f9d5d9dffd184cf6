"""Plays what the campaign still lacks, and then writes the page and its scenarios."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from . import cells, labels, page
from .play import Player, Result, copy_scenario

ROOT = Path(__file__).resolve().parents[2]
CAMPAIGN = ROOT / "campaigns/libraries.toml"
PAGE = ROOT / "results/libraries.md"
SCENARIOS = ROOT / "results/libraries"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/scoreboard", description=__doc__)
    parser.add_argument(
        "--work",
        type=Path,
        default=ROOT / "target/scoreboard",
        help="where the runs are kept (target/scoreboard); delete a run's folder to play it again",
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="PATTERN",
        help="play only what matches, such as 'rslock/*' or '*-explore'",
    )
    parser.add_argument("--jobs", type=int, default=1, help="how many to play side by side (1)")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def write_scenarios(results: list[Result]) -> None:
    for folder in filter(Path.is_dir, SCENARIOS.iterdir()):
        shutil.rmtree(folder)
    for result in results:
        for finding in result.findings:
            copy_scenario(finding.folder, SCENARIOS / finding.link)


def main() -> None:
    options, lockstorm = arguments(), os.environ["LOCKSTORM"]
    known = labels.read(SCENARIOS / "labels.toml")
    players = []
    for cell in cells.read(CAMPAIGN, lockstorm):
        is_chosen = any(fnmatchcase(cell.name, it) for it in options.only or ["*"])
        players.append(Player(cell, lockstorm, options.work.resolve(), may_play=is_chosen))
    with ThreadPoolExecutor(options.jobs) as pool:
        results = [it for it in pool.map(Player.result, players) if it]
    if len(results) < len(players):
        print(f"{len(players) - len(results)} are still to play, so the page stays as it is")
        return
    write_scenarios(results)
    PAGE.write_text(page.Page(results, known).text())
    print(f"Wrote {PAGE}")


try:
    main()
except (cells.BadInput, OSError) as error:
    print(f"scripts/scoreboard: {error}", file=sys.stderr)
    sys.exit(2)
except KeyboardInterrupt:
    sys.exit(130)
