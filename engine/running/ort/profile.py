"""Measures the durations of an ONNX model's ops, as its segments will run them."""

import json
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamplan.catalog.presets import preset
from streamplan.costs.retarget import fit_measured
from streamplan.importers.onnx_model.split import Splitter
from streamplan.importers.source import Kernel, Node
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.profiles.matching import match
from streamplan.profiles.onnx_runtime import read_profile
from streamplan.running.backend import Tensors
from streamplan.running.ort import sessions
from streamplan.running.ort.segments import SegmentSessions
from streamplan.running.scratch import scratch_folder

_MAX_EVENTS = 500_000
"""ONNX Runtime's profiler stops at a million."""
_MAX_OVERHEAD_NS = 5_000
"""More than this for each kernel is not the profiler's doing, but noise."""


@dataclass(frozen=True)
class _AsRun:
    """The model as a segment has it: its functions written out, and each node named as its op."""

    splitter: Splitter
    saved_by_runtime: bool = False

    @property
    def nodes(self) -> Sequence[Node]:
        nodes, names = self.splitter.source.nodes, self.splitter.names
        return [replace(node, name=names[at], index=at, function=None) for at, node in enumerate(nodes)]

    def graph(self, dims: Mapping[str, int], kernels: Mapping[int, Kernel] | None) -> Graph:
        return self.splitter.source.graph(dims, kernels)


def profiled_graph(segments: SegmentSessions, inputs: Tensors, dims: Mapping[str, int], repeats: int) -> Graph:
    splitter, hardware = segments.splitter, preset("cpu")
    if all(node.foldable for node in splitter.source.nodes):
        raise InputError(f"{splitter.where}: no node of it depends on its inputs' values, so there is nothing to plan")
    with scratch_folder() as folder:
        options = sessions.options(segments.level)
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        whole = segments.whole()
        session, plain = segments.open(whole, options), segments.open(whole, sessions.options(segments.level))
        times_ns = []
        try:
            for _ in range(1 + max(1, min(repeats, _MAX_EVENTS // len(splitter.names)))):  # The first is a warm-up.
                sessions.run_once(session, inputs, splitter.outputs)
                start_ns = time.perf_counter_ns()
                sessions.run_once(plain, inputs, splitter.outputs)
                times_ns.append(time.perf_counter_ns() - start_ns)
        finally:
            written = Path(session.end_profiling())
        text = _escaped(written.read_bytes(), splitter.names.values())
        profile = read_profile(text, f"the profile of {splitter.where}")
    source = _AsRun(splitter)
    kernels = without_overhead(profile.kernels, statistics.median_low(times_ns[1:]))
    graph = source.graph(dims, _all_charged(source, kernels))
    return replace(fit_measured(graph, hardware), hardware=hardware, measured_on=profile.describe("100%"))


def _escaped(profile: bytes, names: Iterable[str]) -> bytes:
    """Escape the nodes' names in a profile, which older releases write into their JSON as they are."""
    for kernel in (f"{name}_kernel_time" for name in names):
        if (text := json.dumps(kernel, ensure_ascii=False)) != f'"{kernel}"':
            profile = profile.replace(f'"{kernel}"'.encode(), text.encode())
    return profile


def without_overhead(kernels: Sequence[Kernel], unprofiled_ns: int) -> list[Kernel]:
    """Subtract the profiler's overhead, which is about equal for each kernel and can double a small one."""
    excess_ns = sum(kernel.duration_ns for kernel in kernels) - unprofiled_ns
    each_ns = min(max(excess_ns, 0) // len(kernels), _MAX_OVERHEAD_NS)
    return [replace(one, duration_ns=max(one.duration_ns - each_ns, one.duration_ns // 8)) for one in kernels]


def _all_charged(source: _AsRun, kernels: Sequence[Kernel]) -> dict[int, Kernel]:
    """Charge each kernel to a node. One that the optimiser added, or that names none, goes to the node before it."""
    charged = match(source, kernels).kernels
    owners = {kernel: at for at, kernel in charged.items()}
    first = next(at for at, node in enumerate(source.nodes) if not node.foldable)
    last = next((owners[kernel] for kernel in kernels if kernel in owners), first)
    for kernel in kernels:
        if kernel in owners:
            last = owners[kernel]
        else:
            before = charged.get(last, Kernel("", "", 0))
            charged[last] = replace(before, duration_ns=before.duration_ns + kernel.duration_ns)
    return charged
