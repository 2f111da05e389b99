"""Gives a graph the durations of the profiles that a user names: a device's, or ONNX Runtime's."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from streamplan.catalog.cuda import GPUS
from streamplan.catalog.fitting import CPU, for_hardware, is_cpu, warn_measured_elsewhere, with_roofline
from streamplan.catalog.presets import is_preset, preset
from streamplan.costs.retarget import fit_measured
from streamplan.formats.content import read_bytes
from streamplan.formats.documents import reading
from streamplan.formats.tar_archive import is_tar
from streamplan.formats.text_stream import open_text
from streamplan.importers.source import GraphSource, WholeSource
from streamplan.models.errors import InputError, StreamplanWarning, quote, warn
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.compiled import compiled_graph
from streamplan.profiles.device.database import is_database
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.join import warn_if_level_0, with_measurements
from streamplan.profiles.device.kineto import Trace
from streamplan.profiles.device.tasks import CUDA, HOST, ReadProgress, Tasks
from streamplan.profiles.device.torch_trace import read_for
from streamplan.profiles.device.typical import ProfileStep, typical_step
from streamplan.profiles.join import measured_graph
from streamplan.profiles.onnx_runtime import read_profile


def is_runtime_profile(path: str) -> bool:
    """Whether it is ONNX Runtime's profile, which is matched to a model's nodes and not to a graph's ops."""
    if os.path.isdir(path) or is_database(Path(path)) or is_tar(path):
        return False
    with open_text(Path(path)) as stream:
        return any(mark in stream.head for mark in ('"Session"', "_kernel_time", '"model_run"'))


def chip_preset(chip: str | None) -> Hardware | None:
    """Find the preset for a device as a profile names it: `Ascend910B3`, `NVIDIA H100 80GB HBM3`."""
    if chip and is_preset(chip):
        return preset(chip)
    words = set(re.findall(r"[a-z0-9]+", (chip or "").lower()))
    return next((preset(name) for name in GPUS if name.removeprefix("cuda-") in words and "pcie" not in words), None)


def pools_of(tasks: Tasks | Trace, chosen: Hardware | None) -> Mapping[str, int]:
    """Return the pools of the chip that a profile was taken on. If it does not say, they are the chosen hardware's."""
    if tasks.sms:
        return {"sm": tasks.sms}
    hardware = chip_preset(tasks.chip) or chosen
    return hardware.resources if hardware else {}


def with_device_profiles(
    graph: Graph,
    paths: Sequence[str],
    hardware: Hardware | None,
    force: bool,
    progress: ReadProgress | None = None,
) -> Graph:
    """Give a graph the durations of device profiles. An op that is in none of them keeps its estimate."""
    steps = {}
    for path in paths:
        tasks = read_for(graph, Path(path)) or read_tasks(path, progress)
        steps[path] = typical_step(tasks, pools_of(tasks, hardware or graph.hardware))
    hardware = hardware_of(paths[0], steps[paths[0]], hardware or graph.hardware)
    graph = replace(for_hardware(graph, hardware), host_bound_ns=steps[paths[0]].host_bound_ns)
    if (kernels := compiled_graph(graph, steps, hardware)) is None:
        return with_measurements(graph, steps, hardware, force)
    for path, step in steps.items():
        warn_if_level_0(path, step)
    with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
        return kernels.compiled_from(with_measurements(graph, steps, hardware, force=True))


def hardware_of(path: str, step: ProfileStep, chosen: Hardware | None) -> Hardware:
    named = preset("cpu") if all(kind.unit == HOST for kind, _ in step.kernels) else chip_preset(step.chip)
    if (hardware := chosen or named) is None:
        chip = f"names the chip {quote(step.chip)}, which has no preset" if step.chip else "does not name its chip"
        example = "cuda-a100" if any(kind.unit == CUDA for kind, _ in step.kernels) else "ascend-910b3"
        raise InputError(f"the profile {path} {chip}; give --hardware, such as {example}")
    if named and not hardware.name.startswith(named.name) and hardware.resources != named.resources:
        warn(f"{path} was taken on {quote(step.chip or 'a CPU')}; its durations are kept for {quote(hardware.name)}")
    return hardware


def with_runtime_profile(
    source: GraphSource, where: str, dims: Mapping[str, int], paths: Sequence[str], chosen: Hardware | None, force: bool
) -> Graph:
    """Build an ONNX model's graph with the durations that ONNX Runtime measured."""
    if isinstance(source, WholeSource):
        raise InputError(f"{where} is no ONNX model, so this --profile cannot apply; leave it out, or give the model")
    if len(paths) > 1:
        raise InputError(
            "ONNX Runtime has no core limits, so several of its profiles give no modes; give one --profile"
        )
    name = paths[0]
    profile = read_profile(read_bytes(name), name)
    if chosen is None and not profile.on_cpu:
        raise InputError(f"{name}: it was taken on {quote(profile.device)} and names no chip; give --hardware")
    hardware = chosen or preset(CPU)
    with reading(where):
        graph = fit_measured(measured_graph(source, dims, profile, name, force), with_roofline(hardware))
    if profile.blocks is not None:
        graph = _with_grids(graph, profile.blocks, hardware)
    elif not profile.on_cpu:
        warn(
            f"{name}: its times are those that the host saw for {quote(profile.device)}, which may cover only each "
            f"launch; they are used as they are for {quote(hardware.name)}, with estimated demands"
        )
    elif not is_cpu(hardware):
        warn_measured_elsewhere("ONNX Runtime on CPU", hardware)
    return replace(graph, hardware=hardware)


def _with_grids(graph: Graph, blocks: Mapping[str, int], hardware: Hardware) -> Graph:
    """Give each op a multiprocessor for each block of its largest kernel, up to all of them."""
    if not (most := hardware.resources.get("sm")):
        warn_measured_elsewhere("ONNX Runtime on a GPU", hardware)
        return graph
    ops = (
        replace(op, demand={**op.demand, "sm": min(most, blocks[op.name])}) if blocks.get(op.name) else op
        for op in graph.ops
    )
    return replace(graph, ops=tuple(ops))
