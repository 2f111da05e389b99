"""A graph with the durations of the profiles that a user names, whichever kind they are."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from streamplan.catalog.cuda import GPUS
from streamplan.catalog.presets import is_preset, preset
from streamplan.formats.text_stream import open_text
from streamplan.models.errors import InputError, StreamplanWarning, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.compiled import compiled_graph
from streamplan.profiles.device.database import is_database
from streamplan.profiles.device.files import read_tasks
from streamplan.profiles.device.join import warn_if_level_0, with_measurements
from streamplan.profiles.device.tasks import HOST, ReadProgress
from streamplan.profiles.device.torch_trace import read_for
from streamplan.profiles.device.typical import ProfileStep, typical_step


def is_runtime_profile(path: str) -> bool:
    """ONNX Runtime's profiles are matched to a model's nodes; all others to a graph's ops."""
    if os.path.isdir(path) or is_database(Path(path)):
        return False
    with open_text(Path(path)) as stream:
        return any(mark in stream.head for mark in ('"Session"', "_kernel_time", '"model_run"'))


def chip_preset(chip: str | None) -> Hardware | None:
    """The preset for a device as a profile names it: `Ascend910B3`, `NVIDIA H100 80GB HBM3`."""
    if chip and is_preset(chip):
        return preset(chip)
    fits = (name for name in GPUS if chip and name.removeprefix("cuda-") in chip.lower() and "pcie" not in chip.lower())
    return next(map(preset, fits), None)


def measured(
    graph: Graph,
    paths: Sequence[str],
    hardware: Hardware | None,
    priced: Callable[[Graph, Hardware], Graph],
    force: bool,
    progress: ReadProgress | None = None,
) -> Graph:
    """`priced` gives the durations that stand wherever the profiles have none."""
    steps = {path: typical_step(read_for(graph, Path(path)) or read_tasks(path, progress)) for path in paths}
    hardware = _hardware_of(paths[0], steps[paths[0]], hardware or graph.hardware)
    graph = priced(graph, hardware)
    if (kernels := compiled_graph(graph, steps, hardware)) is None:
        return with_measurements(graph, steps, hardware, force)
    for path, step in steps.items():
        warn_if_level_0(path, step)
    with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
        return kernels.compiled_from(with_measurements(graph, steps, hardware, force=True))


def _hardware_of(path: str, step: ProfileStep, chosen: Hardware | None) -> Hardware:
    named = preset("cpu") if all(kind.unit == HOST for kind, _ in step.kernels) else chip_preset(step.chip)
    if (hardware := chosen or named) is None:
        chip = f"names the chip {quote(step.chip)}, which has no preset" if step.chip else "does not name its chip"
        raise InputError(f"the profile {path} {chip}; give --hardware, such as ascend-910b3")
    if named and not hardware.name.startswith(named.name) and hardware.resources != named.resources:
        message = (
            f"{path} was taken on {quote(step.chip or 'a CPU')}; its durations are kept for {quote(hardware.name)}"
        )
        warnings.warn(message, StreamplanWarning, stacklevel=3)
    return hardware
