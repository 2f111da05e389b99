"""Turns a PyTorch module into a graph with durations. It needs the `torch` extra."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamplan.importers.pytorch.library import require
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.loading.sources import FilePath, load_graph
from streamplan.models.compilation import Fusions, Precision
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware

if TYPE_CHECKING:
    import torch

STEPS = 6
"""How many runs `measure` traces. The first is a warm-up."""


def from_torch(
    module: "torch.nn.Module | torch.export.ExportedProgram",
    example_inputs: object = (),
    *,
    hardware: Hardware | FilePath | None = None,
    profile: FilePath | Sequence[FilePath] | None = None,
    measure: bool = False,
    force: bool = False,
    estimate_modes: bool = False,
    precision: Precision | None = None,
    fusions: Fusions | None = None,
) -> Graph:
    """Make the graph of a module or an `ExportedProgram`. Inputs are a tensor, a tuple, or a dict of keywords.

    Durations come from a `torch.profiler` trace of the module; or with `measure`, from running it here on the device
    that it is on; or else they are estimated, for which the module may be on the meta device.
    """
    if measure and profile:
        raise InputError("from_torch was given both a profile and measure=True; give one of them")
    require("torch")
    from streamplan.importers.pytorch.exported import arguments_of, export, for_inputs, program_of

    arguments, keywords = arguments_of(example_inputs)
    exported = export(module, arguments, keywords)
    if exported is module and (arguments or keywords):
        exported = for_inputs(exported, arguments, keywords)
    graph = ProgramSource(program_of(exported, module), type(module).__name__).build({})
    with tempfile.TemporaryDirectory() as folder:
        if measure:
            _trace(exported, profile := Path(folder, "module.trace.json"))
        return load_graph(
            graph,
            hardware=hardware,
            profile=profile,
            force=force,
            estimate_modes=estimate_modes,
            precision=precision,
            fusions=fusions,
        )


def _trace(exported: "torch.export.ExportedProgram", path: Path) -> None:
    """Run the exported graph with one thread, as a stream has. Inputs and buffers are left as they were."""
    import torch

    arguments, keywords = exported.example_inputs
    devices = {
        value.device.type for node in exported.graph.nodes if isinstance(value := node.meta.get("val"), torch.Tensor)
    }
    if devices - {"cpu", "cuda"}:
        raise InputError(
            f"a module on {min(devices - {'cpu', 'cuda'})} cannot be measured; give a profile, or leave out measure"
        )
    activities = [torch.profiler.ProfilerActivity.CPU, *[torch.profiler.ProfilerActivity.CUDA] * ("cuda" in devices)]
    runnable, threads = exported.module(), torch.get_num_threads()
    buffers = [(buffer, buffer.clone()) for buffer in runnable.buffers()]
    copies = [copy.deepcopy((arguments, keywords)) for _ in range(STEPS)]
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), torch.profiler.profile(activities=activities) as profiler:
            for step, (own, own_keywords) in enumerate(copies):
                with torch.profiler.record_function(f"ProfilerStep#{step}"):
                    runnable(*own, **own_keywords)
            if "cuda" in devices:
                torch.cuda.synchronize()
    finally:
        torch.set_num_threads(threads)
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)
    profiler.export_chrome_trace(str(path))
