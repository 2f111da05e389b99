"""Loads a graph or a hardware description from whatever a user names: a file, a preset or a zoo model."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from streamplan.catalog.fitting import DEFAULT, compiled_as, for_hardware
from streamplan.catalog.presets import is_preset, preset, preset_names
from streamplan.catalog.zoo import is_zoo, zoo_graph
from streamplan.costs.modes import with_estimated_modes
from streamplan.formats.content import read_bytes
from streamplan.formats.documents import reading
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.json_text import parse_json
from streamplan.formats.pipeline_json import kind_of
from streamplan.formats.text import head_text
from streamplan.importers.registry import import_source
from streamplan.importers.source import AttributeSource, GivenSource, GraphSource, ReadOptions, WholeSource
from streamplan.loading.input_files import config_in
from streamplan.loading.measured import chip_preset, is_runtime_profile, with_device_profiles, with_runtime_profile
from streamplan.loading.pipelines import PipelineSource
from streamplan.loading.traced import traced_graph
from streamplan.models.compilation import Compilation, Fusions, Precision
from streamplan.models.errors import InputError, listing, quote, suggestion, within_memory
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.table import find_header
from streamplan.profiles.execution.finding import is_recording
from streamplan.system.collector import collector_relaxed

FilePath = str | os.PathLike[str]
LARGE_FILE_BYTES = 2**18
"""A larger graph file is read by column."""


def load_hardware(source: FilePath | Hardware) -> Hardware:
    """Load a preset by its name, or a hardware file."""
    if isinstance(source, Hardware):
        return source
    where = os.fspath(source)
    if isinstance(source, str) and is_preset(where):
        return preset(where)
    if Path(where).name == where and not Path(where).suffix and not os.path.lexists(where):
        names = list(preset_names())
        advice = suggestion(where, names, f"the presets are {listing(names, most=30)}")
        raise InputError(f"the hardware {quote(where)} is neither a preset nor a file; {advice}")
    with within_memory(where):
        return hardware_from_json(parse_json(read_bytes(source), where), where)


def load_graph(
    source: FilePath | Graph,
    *,
    hardware: FilePath | Hardware | None = None,
    profile: FilePath | Sequence[FilePath] | None = None,
    dims: Mapping[str, int] | None = None,
    force: bool = False,
    estimate_modes: bool = False,
    duration_from: str | None = None,
    precision: Precision | None = None,
    fusions: Fusions | None = None,
    progress: Callable[[float], None] | None = None,
) -> Graph:
    """Load a graph file, a model or `zoo:NAME`, with durations and demands for the chosen hardware.

    A file's format is told by its content. The hardware is `hardware`, else the one that the graph records, else the
    profile's, else `ascend-910b`. Several profiles under different core limits give modes. `force` takes a profile of
    which less than half belongs to the graph.
    `duration_from` names the column or attribute that holds the durations of a table or a drawing.
    `precision` and `fusions` say how the model will be compiled, where its durations are estimated.
    `progress` is called with the share of a device profile that is read.
    """
    asked = Compilation(precision=precision, fusions=fusions)
    chosen = None if hardware is None else load_hardware(hardware)
    profiles = [os.fspath(one) for one in ([profile] if isinstance(profile, str | os.PathLike) else profile or ())]
    source = source if isinstance(source, Graph) else config_in(source)
    where = f"the graph {quote(source.name)}" if isinstance(source, Graph) else os.fspath(source)
    with within_memory(where):
        if isinstance(source, str) and is_zoo(source):
            _refuse_duration_from(where, duration_from)
            graph = _from_zoo(source, dims or {}, profiles[0] if profiles else None, chosen or preset(DEFAULT))
            graph = compiled_as(graph, asked, profiled=False)
        elif not isinstance(source, Graph) and is_recording(Path(source)):
            _refuse_duration_from(where, duration_from)
            graph = GivenSource(traced_graph(where, profiles, chosen, force)).build(dims or {})
            graph = compiled_as(graph, asked, profiled=True)
        else:
            read = GivenSource(source) if isinstance(source, Graph) else _read(source, where, chosen)
            if isinstance(read, WholeSource):
                chosen, read = chosen or chip_preset(read.chip), read.as_profiled() if profiles else read
            if isinstance(read, AttributeSource):
                read = replace(read, options=ReadOptions(duration_from, chosen.resources if chosen else (), preset))
            else:
                _refuse_duration_from(where, duration_from)
            if any(map(is_runtime_profile, profiles)):
                if precision or fusions:
                    raise InputError("the profile times every op, so --precision and --fusions cannot apply; omit them")
                graph = with_runtime_profile(read, where, dims or {}, profiles, chosen, force)
            else:
                with reading(where, profiles):
                    plain = compiled_as(read.graph(dims or {}, None), asked, bool(profiles))
                    if profiles:
                        graph = with_device_profiles(plain, profiles, chosen, force, progress)
                    else:
                        graph = for_hardware(plain, chosen or plain.hardware or preset(DEFAULT))
        if estimate_modes:
            return with_estimated_modes(graph).compiled_from(graph.by_nodes and with_estimated_modes(graph.by_nodes))
        return graph


def _read(path: FilePath, where: str, hardware: Hardware | None) -> GraphSource:
    data = read_bytes(path)
    with reading(where):
        imported = import_source(data, where)
    with collector_relaxed():
        return imported or _from_json(data, where, hardware)


def _refuse_duration_from(where: str, duration_from: str | None) -> None:
    if duration_from is not None:
        raise InputError(f"{where} is no table or drawing, so --duration-from cannot apply; leave it out")


def _from_zoo(name: str, dims: Mapping[str, int], profile: FilePath | None, hardware: Hardware) -> Graph:
    if profile is not None:
        raise InputError(f"{quote(name)} is generated, so --profile cannot apply; leave it out, or give the model file")
    graph = zoo_graph(name, dims)
    try:
        return for_hardware(graph, hardware)
    except InputError:
        raise InputError(
            f"{name}: at these sizes it would run for days on {quote(hardware.name)}; give a smaller --dim"
        ) from None


def _from_json(data: bytes, where: str, hardware: Hardware | None) -> GraphSource:
    head = head_text(data)
    if not head.lstrip().startswith(("{", "[")) and find_header(head):
        raise InputError(
            f"{where}: this table has no column of predecessors; add one, "
            "or if it is a profile, give it with --profile or to `streamplan inspect`"
        )
    if len(data) > LARGE_FILE_BYTES:
        from streamplan.formats.large_graph_json import large_graph_from_json

        if graph := large_graph_from_json(data, where, preset):
            return GivenSource(graph)
    document = parse_json(data, where)
    if isinstance(document, list) and document and isinstance(document[0], dict) and "ph" in document[0]:
        raise InputError(f"{where}: this is a profile, which has no edges; give the model, and this with --profile")
    if kind_of(document):
        return PipelineSource(document, where, hardware, preset)
    return GivenSource(graph_from_json(document, where, preset))
