"""Reads the labels, which say why a finding happens and where the library's source shows it."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import tomllib

from .cells import BadInput
from .play import Finding

KINDS = ("defect", "minor", "choice", "limit")


@dataclass(frozen=True)
class Label:
    kind: str
    title: str
    cause: str
    # Each is a pattern for "LOCK FAULT FINDING".
    findings: list[str]
    # The place in the source, for each driver to which the label applies.
    source: dict[str, str]


@dataclass(frozen=True)
class Library:
    name: str
    # What the driver reported when its source was read.
    version: str


@dataclass(frozen=True)
class Labels:
    libraries: dict[str, Library]
    labels: list[Label]

    def of(self, finding: Finding, version: str) -> Label | None:
        """A label cites the source of one version, so it says nothing about another."""
        cell = finding.cell
        library = self.libraries.get(cell.driver)
        if library is None or library.version != version:
            return None
        subject = f"{cell.setting('lock')} {cell.fault} {finding.name}"
        for label in self.labels:
            if cell.driver in label.source and any(fnmatchcase(subject, p) for p in label.findings):
                return label
        return None

    def name(self, driver: str) -> str:
        return self.libraries[driver].name if driver in self.libraries else driver


def read(file: Path) -> Labels:
    try:
        tables = tomllib.loads(file.read_text())
        libraries = {key: Library(**it) for key, it in tables.get("library", {}).items()}
        labels = [Label(**it) for it in tables.get("label", [])]
    except (OSError, TypeError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"{file}: {error}") from error
    for label in labels:
        if label.kind not in KINDS:
            raise BadInput(f"{file}: the kind of {label.title!r} must be one of {KINDS}")
        for driver in label.source.keys() - libraries.keys():
            raise BadInput(f"{file}: {label.title!r} cites {driver}; add [library.{driver}]")
    return Labels(libraries, labels)
