"""Measures what ops, events and streams cost on a GPU or an NPU, by replaying captured graphs."""

import statistics
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import fx
from torch.utils import _pytree as pytree

from streamplan.catalog.presets import preset
from streamplan.importers.pytorch.blocks import kernel_of
from streamplan.importers.pytorch.library import cause
from streamplan.loading.measured import chip_preset
from streamplan.models.errors import StreamplanWarning, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Source
from streamplan.running.backend import RunError
from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.program import RunnableProgram

HOPS, COPIES, REPLAYS = 100, 10, 20


def chip(device: torch.device) -> Hardware:
    """Return the device's preset, or else the nearest one, with a warning."""
    module = torch_device.backend(device)
    if found := chip_preset(name := module.get_device_name(device)):
        return found
    nearest = preset("ascend-910b" if device.type == "npu" else "cuda-a100")
    message = f"{quote(name)} has no preset, so the demands of ops are estimated as for {nearest.name}"
    warnings.warn(message, StreamplanWarning, stacklevel=2)
    return nearest


def _replay_ns(device: torch.device, work: Callable[[], object], replays: int = REPLAYS) -> float:
    """Capture `work`, and return the median time of its replays by the device's clock."""
    module, samples = torch_device.backend(device), []
    with module.device(device):
        graph = torch_device.graph_of(device, work)
        for _ in range(replays + 1):
            start, end = module.Event(enable_timing=True), module.Event(enable_timing=True)
            start.record()
            graph.replay()
            end.record()
            module.synchronize(device)
            samples.append(start.elapsed_time(end) * 1e6)
    return float(statistics.median(samples[1:]))


def measured_hardware(device: torch.device) -> Hardware:
    """Time a chain of tiny kernels on one stream, and one that forks to another stream and joins at each pair.

    Without a kernel beside it, a chain that changes streams would be the same CUDA graph as the plain one, since such a
    graph keeps only dependencies. A captured wait has no cost apart from its event's, so all is put down as latency.
    """
    module, hardware = torch_device.backend(device), chip(device)
    side, cells = module.Stream(device=device), [torch.zeros(1, device=device) for _ in range(2)]

    def in_line() -> None:
        for _ in range(2 * HOPS):
            cells[0].add_(1)

    def forked() -> None:
        origin = module.current_stream(device)
        for _ in range(HOPS):
            side.wait_stream(origin)
            with module.stream(side):
                cells[1].add_(1)
            cells[0].add_(1)
            origin.wait_stream(side)
            cells[0].add_(1)

    try:
        line_ns, forks_ns = _replay_ns(device, in_line), _replay_ns(device, forked)
    except RuntimeError as error:
        raise RunError(f"events could not be timed on {device} ({cause(error)})") from error
    sources = {
        "event_latency_us": Source("measured", "a captured chain of forks and joins, against one stream"),
        "event_wait_us": Source("assumed", "in a captured graph it is part of the latency"),
        "stream_overhead_us": Source("assumed", "a stream's fork and join are taken to add one more event"),
    }
    event_ns = max(0, round((forks_ns - line_ns) / (2 * HOPS)))
    return replace(
        hardware,
        event_latency_ns=event_ns,
        event_wait_ns=0,
        stream_overhead_ns=event_ns,
        sources={**hardware.sources, **sources},
    )


def profile(runnable: RunnableProgram, graph: Graph, device: torch.device, repeats: int) -> Graph:
    """Time each op by capturing it several times in a row, on its real inputs. Demands stay as estimated.

    Each repeat includes a gap between kernels, which is taken out, since the hardware charges it.
    """
    durations_ns: dict[str, int] = {}
    gap_ns = graph.hardware.kernel_gap_ns if graph.hardware else 0
    has_work = {op.name for op in graph.ops if not op.work or op.work.kind != "none"}

    class TimingInterpreter(fx.Interpreter):
        def run_node(self, node: fx.Node) -> object:
            op = runnable.op_of.get(node)
            if op and op in has_work and runnable.calls[op] is node:
                given = pytree.tree_map_only(torch.Tensor, torch.clone, self.fetch_args_kwargs_from_env(node))
                try:
                    each_ns = _each_ns(device, partial(kernel_of(node), *given[0], **given[1]), repeats)
                except RuntimeError as error:
                    raise RunError(f"op {quote(op)} failed ({cause(error)})") from error
                durations_ns[op] = max(1, each_ns - gap_ns) if 2 * each_ns > gap_ns else 0  # else it ran no kernel
            return kernel_of(node, super().run_node)(node)

    interpreter = TimingInterpreter(runnable.flat)
    interpreter.extra_traceback = False
    with torch.no_grad(), torch_device.seeded(device, runnable.state.seed):
        interpreter.run(*(runnable.placeholders | runnable.state.fresh()).values())
    ops = (replace(op, duration_ns=durations_ns.get(op.name, 0), modes=(), timing="measured") for op in graph.ops)
    return replace(graph, ops=tuple(ops), measured_on=torch_device.backend(device).get_device_name(device))


def _each_ns(device: torch.device, call: Callable[[], object], repeats: int) -> int:
    """Time one call as the difference of a long and a short graph, which cancels the cost of a graph's launch."""

    def repeated(times: int) -> None:
        for _ in range(times):
            call()

    short_ns, long_ns = (_replay_ns(device, partial(repeated, times), max(1, repeats)) for times in (1, 1 + COPIES))
    return max(0, round((long_ns - short_ns) / COPIES))
