"""Reads a manifest: the TOML file that crosses models with hardware, methods and options."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from streamplan.batching.finding import path_from
from streamplan.catalog.presets import is_preset
from streamplan.formats.content import read_bytes
from streamplan.formats.text import decode_text
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.request import Request

Axes = dict[str, list[Any]]
"""The values to cross, by `hardware`, `profile`, `dims.NAME` or a field of `Request`."""

DIM = "dims."
OPTIONS = tuple(option.name for option in fields(Request))
READING = ("force", "estimate_modes")
"""The switches of `load_graph`."""
_KEYS = {
    **{
        name: name
        for name in ("hardware", "profile", "dims", "duration_from", "precision", "fusions", *READING, *OPTIONS)
    },
    **{name.removesuffix("_s"): name for name in OPTIONS},  # as the command line has them
    "methods": "method",
    "for": "target",
}


@dataclass(frozen=True, slots=True)
class ManifestEntry:
    """A graph, or many by a folder or a glob, and what to cross them with."""

    source: str
    axes: Axes = field(default_factory=dict)
    name: str | None = None
    base: Path = Path()


def overridden(axes: Axes, by: Axes) -> Axes:
    """Lay `by` over `axes`. A time limit also replaces a work limit, and the other way round."""
    limits = {"time_limit_s", "work_limit"}
    return {key: values for key, values in axes.items() if not (key in limits and limits & by.keys())} | by


def read_manifest(path: str) -> list[ManifestEntry]:
    text = decode_text(read_bytes(path), path).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    try:
        return _entries(tomllib.loads(text), Path(path).parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        advice = "write paths with / or in 'single quotes'" if "\\" in text else "correct it there"
        raise InputError(f"{path}: this is not valid TOML: {error}; {advice}") from None


def _entries(document: dict[str, Any], base: Path) -> list[ManifestEntry]:
    models = document.pop("models", [])
    shared = _axes(document, base, "models", "options")
    entries: list[ManifestEntry] = []
    for model in models if isinstance(models, list) else [models]:
        table = dict(model) if isinstance(model, dict) else {"graph": model}
        source, name = table.pop("graph", None), table.pop("name", None)
        own = _axes(table, base, "graph", "name")
        if not isinstance(source, str):
            raise InputError(f'model {len(entries) + 1} names no graph; give it one, such as graph = "model.onnx"')
        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f'the name of {quote(source)} is {quote(name)}; give text, such as name = "small"')
        entries.append(ManifestEntry(source, overridden(shared, own), name, base))
    if not entries:
        raise InputError('it lists no models; add models = ["model.onnx"] above any table, or [[models]] tables')
    return entries


def _axes(table: Mapping[str, Any], base: Path, *others: str) -> Axes:
    axes: Axes = {}
    for written, value in table.items():
        key = _KEYS.get(written.replace("-", "_"))
        if written == "options" and isinstance(value, dict):
            found = _axes(value, base)
        elif key is None:
            known = [*others, *_KEYS]
            advice = suggestion(written, known, f"the keys here are {listing(known, most=40)}")
            raise InputError(f"the key {quote(written)} is unknown; {advice}")
        elif key == "dims":
            if not isinstance(value, dict):
                raise InputError(f"dims is {quote(value)}; write it like dims = {{ seq = 128 }}")
            found = {DIM + name: as_axis(name, sizes) for name, sizes in value.items()}
        elif key in ("hardware", "profile"):
            found = {key: [_located(key, item, base) for item in as_axis(key, value)]}
        else:
            found = {key: as_axis(written, value)}
        if twice := sorted(found.keys() & axes.keys()):
            raise InputError(f"{twice[0]} is given twice; keep one")
        axes |= found
    return axes


def as_axis(key: str, value: object) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if not values:
        raise InputError(f"{key} is an empty list; give a value, or leave it out")
    return values


def _located(key: str, value: object, base: Path) -> str:
    if not isinstance(value, str):
        raise InputError(f"{key} is {quote(value)}; give a name or a path in quotes")
    path = path_from(base, value)
    is_name = is_preset(value) or not (Path(value).suffix or Path(path).exists())
    return value if key == "hardware" and is_name else path
