"""Splits a campaign into cells, so that each can be played and kept on its own."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomllib

EXPLORE = "explore"


class BadInput(Exception):
    """Something that the user has to correct."""


@dataclass(frozen=True)
class Cell:
    """One exploration, or one run under one fault."""

    fault: str
    # Each is a flag without its dashes, such as "lock=redlock".
    settings: tuple[str, ...]

    @property
    def is_exploration(self) -> bool:
        return self.fault == EXPLORE

    @property
    def driver(self) -> str:
        return self.setting("driver")

    @property
    def options(self) -> list[str]:
        """The driver's options, except for versions, which each result reports itself."""
        options = (it.partition("=")[2] for it in self.settings if it.startswith("driver-option="))
        return [it for it in options if not it.partition("=")[0].endswith("version")]

    @property
    def name(self) -> str:
        parts = [self.setting("lock"), self.setting("topology"), *self.options, self.fault]
        return f"{slug([self.driver])}/{slug(parts)}"

    @property
    def folder(self) -> str:
        """It changes with any setting, so an old result never stands for a changed cell."""
        digest = hashlib.sha256(json.dumps(sorted(self.settings)).encode()).hexdigest()
        return f"{self.name}-{digest[:8]}"

    def setting(self, key: str) -> str:
        return dict(it.split("=", 1) for it in self.settings).get(key, "")


def slug(parts: Iterable[str]) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(parts).lower()).strip("-")


def read(campaign: Path, lockstorm: str) -> list[Cell]:
    command = [lockstorm, "campaign", str(campaign), "--dry-run", "--json"]
    plan = subprocess.run(command, capture_output=True, text=True, check=False)
    if plan.returncode != 0:
        raise BadInput(plan.stderr.strip().removeprefix("error: "))
    # A dry run gives the settings of each run, but only the title of an exploration.
    tables = tomllib.loads(campaign.read_text()).get(EXPLORE, [])
    cells = [cell for table in tables for cell in explorations(table)]
    for run in map(json.loads, plan.stdout.splitlines()):
        if "settings" in run:
            flags = itertools.chain.from_iterable(map(one_by_one, run["settings"]))
            cells.append(Cell(run["fault"], (*flags, f"seed={run['seed']}")))
    names = [cell.name for cell in cells]
    for cell in cells:
        if not cell.driver or not cell.setting("lock") or names.count(cell.name) > 1:
            raise BadInput(
                f"{campaign}: {cell.name} needs a driver and a lock, and may be listed only once"
            )
    return cells


def one_by_one(setting: str) -> list[str]:
    """A dry run joins all of a driver's options into one setting."""
    key, _, value = setting.partition("=")
    values = re.split(r" (?=\w+=)", value) if key == "driver-option" else [value]
    return [f"{key}={it}" for it in values]


def explorations(table: dict[str, Any]) -> Iterator[Cell]:
    """Lists multiply, as they do in `lockstorm campaign`."""
    axes = [
        [settings(key, value) for value in (values if isinstance(values, list) else [values])]
        for key, values in table.items()
    ]
    for choice in itertools.product(*axes):
        yield Cell(EXPLORE, tuple(itertools.chain(*choice)))


def settings(key: str, value: object) -> list[str]:
    if isinstance(value, dict):
        return [f"{key}={it}" for name in value for it in settings(name, value[name])]
    return [f"{key}={json.dumps(value) if isinstance(value, bool) else value}"]
