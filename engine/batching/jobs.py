"""Expands the sources and options that the user gives into a list of checked jobs with distinct names."""

import functools
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from streamplan.batching.finding import ZOO, find_graphs, has_attributes, is_model
from streamplan.batching.manifest import DIM, OPTIONS, READING, Axes, ManifestEntry, overridden, read_manifest
from streamplan.batching.names import distinct_names, file_stems
from streamplan.driver.methods import adapted, is_users, with_own_cap
from streamplan.importers.source import ReadOptions
from streamplan.loading.sources import load_hardware
from streamplan.models.compilation import Compilation
from streamplan.models.errors import InputError, quote
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_BATCH_JOBS, within
from streamplan.models.request import Request
from streamplan.models.values import count


@dataclass(frozen=True, slots=True)
class Setting:
    """One combination of the crossed hardware, profiles, dimensions and options."""

    label: str
    """The values that set it apart from the others."""
    hardware: Hardware | None
    profile: str | None
    dims: Mapping[str, int]
    options: Mapping[str, Any]
    request: Request
    reading: Mapping[str, Any]
    """The other arguments of `load_graph` that are set."""


@dataclass(frozen=True, slots=True)
class BatchJob:
    """One graph under one setting."""

    name: str
    stem: str
    """The start of its files' names."""
    source: str
    setting: Setting


def list_jobs(sources: Sequence[str], output: Path, given: Axes, skipped: list[str]) -> list[BatchJob]:
    """List the jobs of all sources, without duplicates. The values in `given` override a manifest's."""
    found: dict[tuple[str, str | None, str], tuple[str, str | None, Setting]] = {}
    for named in sources:
        is_manifest = named.lower().endswith((".toml", ".toml.gz")) and not Path(named).is_dir()
        for entry in read_manifest(named) if is_manifest else [ManifestEntry(named)]:
            try:
                for source, setting in _crossed(entry, overridden(entry.axes, given), output, skipped, len(found)):
                    place = source if source.startswith(ZOO) else os.path.abspath(source)
                    same = repr((setting.hardware, setting.profile, setting.dims, setting.request, setting.reading))
                    found.setdefault((place, entry.name, same), (source, entry.name, setting))
            except InputError as error:
                raise InputError(f"{named}: {error}" if is_manifest else str(error)) from None
    names = distinct_names([(source, name, setting.label) for source, name, setting in found.values()])
    rows = zip(names, file_stems(names), found.values(), strict=True)
    return [BatchJob(name, stem, source, setting) for name, stem, (source, _, setting) in rows]


def _crossed(
    entry: ManifestEntry, axes: Axes, output: Path, skipped: list[str], earlier: int
) -> Iterator[tuple[str, Setting]]:
    """Cross the entry's graphs with its settings.

    Each of many graphs gets only the dimensions that it can have, and only tables and drawings get `duration_from`.
    """
    sources = find_graphs(entry.source, entry.base, output, skipped)
    dims = tuple(key for key in axes if key.startswith(DIM))
    unused = {source: _unused(source, dims) if dims and len(sources) > 1 else () for source in sources}
    for key in dims:
        if all(key in keys for keys in unused.values()):
            raise InputError(f"no graph of {entry.source} has the dimension {quote(key[len(DIM) :])}; leave it out")
    if "duration_from" in axes and any(named := [has_attributes(source) for source in sources]):
        unused = {s: unused[s] + ("duration_from",) * (not has) for s, has in zip(sources, named, strict=True)}
    jobs = sum(math.prod(len(v) for k, v in axes.items() if k not in unused[source]) for source in sources)
    within(earlier + jobs, MAX_BATCH_JOBS, "jobs", "list fewer values, or split the batch")
    settings = {keys: _settings({k: v for k, v in axes.items() if k not in keys}) for keys in set(unused.values())}
    return ((source, setting) for source in sources for setting in settings[unused[source]])


def _unused(source: str, dims: tuple[str, ...]) -> tuple[str, ...]:
    if source.startswith(ZOO):
        from streamplan.catalog.zoo import zoo_dims

        return tuple(key for key in dims if key.removeprefix(DIM) not in zoo_dims(source.removeprefix(ZOO)))
    return () if is_model(source) else dims


def _settings(axes: Axes) -> list[Setting]:
    if "hardware" in axes:
        axes = axes | {"hardware": list(map(load_hardware, axes["hardware"]))}
    for profile in axes.get("profile", ()):
        if not os.path.exists(profile):
            raise InputError(f"{profile}: there is no such file; check the path")
    settings = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        label = ",".join(_label(key, value) for key, value in point.items() if len(axes[key]) > 1)
        if point.get("method") != "milp" and "milp" in axes.get("method", ()):
            point.pop("solver", None)
        dims = {k.removeprefix(DIM): count(v, k, 0, 2**63 - 1) for k, v in sorted(point.items()) if k.startswith(DIM)}
        options = {key: _typed(key, value) for key, value in point.items() if key in OPTIONS}
        request = Request(**options)
        adapted(request, 0)
        if is_users(request.method):
            raise InputError(f"the method {quote(request.method)} exists only in this process; call solve in a loop")
        options = {key: getattr(request, key) for key in options}
        request = request if "streams" in options else with_own_cap(request)
        if wrong := next((key for key in READING if not isinstance(point.get(key, False), bool)), None):
            raise InputError(f"{wrong} is {quote(point[wrong])}; give true or false")
        reading: dict[str, Any] = {key: True for key in READING if point.get(key)}
        compiled = Compilation(precision=point.get("precision"), fusions=point.get("fusions"))
        reading |= {key: value for key, value in asdict(compiled).items() if value}
        if "duration_from" in point:
            reading["duration_from"] = ReadOptions(point["duration_from"]).duration_from
        settings.append(Setting(label, point.get("hardware"), point.get("profile"), dims, options, request, reading))
    return settings


def _label(key: str, value: Any) -> str:
    if key in ("hardware", "method", "profile"):
        return str(value.name if key == "hardware" else Path(value).name if key == "profile" else value)
    return f"{key.removeprefix(DIM)}={value}"


def _typed(key: str, value: object) -> Any:
    try:
        _adapter(key).validate_python(value)
    except ValidationError as error:
        wanted = error.errors()[0]["msg"].removeprefix("Input ")
        raise InputError(f"{key} is the {type(value).__name__} {quote(value)}; it {wanted}") from None
    return float(value) if key.endswith("_s") and isinstance(value, int) else value


@functools.cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(Request.__init__)[key], config=ConfigDict(strict=True))
