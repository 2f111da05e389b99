"""Builds a preset from figures that each state their source."""

from collections.abc import Mapping
from typing import Any

from streamplan.formats.hardware_json import hardware_from_json
from streamplan.models.hardware import Hardware, Source

Value = float | str | list[str] | Mapping[str, object]
Figure = tuple[Value, Source]


def published(value: Value, note: str) -> Figure:
    return value, Source("published", note)


def measured_by_others(value: Value, note: str) -> Figure:
    return value, Source("measured by others", note)


def assumed(value: Value, note: str) -> Figure:
    return value, Source("assumed", note)


def number(figure: Figure) -> float:
    value, _ = figure
    assert isinstance(value, int | float)
    return value


def hardware_from_figures(name: str, description: str, figures: Mapping[str, Figure]) -> Hardware:
    """Build hardware from figures that are keyed by dotted paths in the hardware file."""
    sources = {path: {"kind": source.kind, "note": source.note} for path, (_, source) in figures.items()}
    document: dict[str, Any] = {"name": name, "description": description, "sources": sources}
    for path, (value, _) in figures.items():
        section, _, field = path.rpartition(".")
        if section.startswith("channels."):
            document.setdefault("channels", []).append({"name": section.partition(".")[2], field: value})
        else:
            (document.setdefault(section, {}) if section else document)[field] = value
    return hardware_from_json(document, name)
