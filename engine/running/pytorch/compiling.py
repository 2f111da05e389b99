"""The `streamplan` back end of `torch.compile`, which plans each captured graph and runs it by the plan.

AOTAutograd first makes the graph functional and derives its backward graph. It applies writes to inputs and buffers
itself, so what is planned here only computes. A plan orders calls, not sizes, and so is right for any shapes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.utils import _pytree as pytree

from streamplan.api.options import Options
from streamplan.api.solve import solve
from streamplan.driver.execution.threads import usable_cores
from streamplan.exporters.pytorch.data import plan_data
from streamplan.exporters.pytorch.program import matched
from streamplan.exporters.pytorch.streams import StreamRunner
from streamplan.importers.pytorch.exported import calls_of
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.loading.sources import load_graph, load_hardware
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.running.compiled_plans import CompiledPlan, remember
from streamplan.running.pytorch.device_costs import chip
from streamplan.running.pytorch.thread_streams import ThreadRunner

OPTIONS = ("hardware", "captured", "streams", "method", "capacity", "time_limit_s", "work_limit", "workers", "seed")
WORK_LIMIT = 300
LAUNCH_NS = 10_000
"""What Python is assumed to take for one call, on hardware that gives no cost of a launch."""
WORTHWHILE = 1.05
"""Streams must promise this speed-up, since durations are estimates and one stream runs with less overhead."""
_ACCELERATORS = ("cuda", "npu")


@dataclass(frozen=True, slots=True)
class _Settings:
    hardware: Hardware | None
    captured: bool
    options: Options
    """For `solve`."""


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[object],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile one graph that TorchDynamo captured."""
    if mode is not None:
        raise InputError(f"the streamplan back end has no mode {quote(mode)}; give its settings as options=")
    compile_as = partial(partial, _compile, _settings(dict(options or {})))
    compiler = aot_autograd(
        inference_compiler=compile_as("inference"),
        fw_compiler=compile_as("forward"),
        bw_compiler=compile_as("backward"),
    )
    compiled: Callable[..., Any] = compiler(module, example_inputs)
    return compiled


def _settings(options: dict[str, Any]) -> _Settings:
    for name in options.keys() - OPTIONS:
        advice = suggestion(str(name), OPTIONS, f"use {listing(OPTIONS, most=len(OPTIONS))}")
        raise InputError(f"the streamplan back end has no option {quote(name)}; {advice}")
    hardware, captured = options.pop("hardware", None), bool(options.pop("captured", False))
    if options.get("time_limit_s") is None:
        options.setdefault("work_limit", WORK_LIMIT)
    options |= {"target": "torch", "core_limits": False, "ignore_activations": True}
    Request(**options)  # It refuses a bad value now, even if no graph needs a search.
    return _Settings(None if hardware is None else load_hardware(hardware), captured, cast(Options, options))


def _compile(settings: _Settings, kind: str, module: fx.GraphModule, _inputs: Sequence[object]) -> Callable[..., Any]:
    values = pytree.tree_leaves([node.meta.get("val") for node in module.graph.nodes])
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    accelerators = {tensor.device for tensor in tensors} - {torch.device("cpu")}
    device = min(accelerators, key=str, default=torch.device("cpu"))
    graph = ProgramSource(calls_of(module), f"{kind} graph").build({})
    graph = load_graph(replace(graph, meta=None), hardware=_hardware(settings, device))
    plan = solve(graph, method="single", streams=1, target="torch", ignore_activations=True, work_limit=1)
    single_ns, reason = _makespan_ns(plan), _obstacle(graph, tensors, accelerators)
    if reason is None:
        options = settings.options
        if device.type == "cpu" and settings.hardware is None and options.get("streams") is None:
            options = options | {"streams": max(1, usable_cores() // torch.get_num_threads())}
            reason = "the threads of each op already take every core" if options["streams"] == 1 else None
        if reason is None:
            best = solve(graph, **options)
            if len(best.streams) > 1 and _makespan_ns(best) * WORTHWHILE <= single_ns:
                plan = best
            else:
                reason = (best.result and best.result.reason) or "more streams would gain under 5%"
    remember(CompiledPlan(kind, str(device), graph, plan, single_ns / max(1, _makespan_ns(plan)) or 1.0, reason))
    run: Callable[..., Any] = make_boxed_func(module.forward if reason else _runner(module, graph, plan, device))
    return run


def _hardware(settings: _Settings, device: torch.device) -> Hardware:
    hardware = settings.hardware
    if hardware is None:
        hardware = chip(device) if device.type in _ACCELERATORS else load_hardware(f"cpu:{usable_cores()}")
    return replace(hardware, launch_ns=hardware.launch_ns or LAUNCH_NS, captured=settings.captured)


def _obstacle(graph: Graph, tensors: Sequence[torch.Tensor], accelerators: set[torch.device]) -> str | None:
    """Say why the graph must stay on the calling stream, or return None."""
    if len(graph.ops) < 2:
        return "it has no two ops to overlap"
    if len(accelerators) > 1:
        return "its tensors are on several devices"
    if others := [device.type for device in accelerators if device.type not in _ACCELERATORS]:
        return f"streamplan drives no streams on {others[0]}"
    if any(tensor.layout != torch.strided for tensor in tensors):
        return "it has sparse tensors"
    if any(op.collective or (op.type or "").startswith("streams.") for op in graph.ops):
        return "it has collectives or streams of its own"
    return None


def _makespan_ns(plan: Plan) -> int:
    return (plan.result and plan.result.makespan_ns) or 0


def _runner(module: fx.GraphModule, graph: Graph, plan: Plan, device: torch.device) -> Callable[..., Any]:
    data = plan_data(graph, plan)
    nodes = matched(module.graph, data)
    if (streams := _streams_of(device)) is None:
        threads = ThreadRunner(module, data, nodes)
        return lambda *inputs: threads.run(inputs)
    runner = StreamRunner(module, data, nodes)
    return lambda *inputs: runner.run(inputs, device, streams)


def _streams_of(device: torch.device) -> object:
    """Return `torch.cuda` or `torch.npu`, or None where threads stand for streams."""
    return getattr(torch, device.type) if device.type in _ACCELERATORS else None
