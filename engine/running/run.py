"""Runs a model by a plan, and measures that beside the simulator's figure and the framework's own best."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamplan.costs.describe import describe_durations
from streamplan.driver.execution.threads import usable_cores
from streamplan.formats.json_text import dump_json
from streamplan.loading.input_files import input_files
from streamplan.loading.measured import is_runtime_profile
from streamplan.loading.recall import as_plan, load_for, recalled_reading, recorded_reading
from streamplan.loading.sources import FilePath, load_graph, load_hardware
from streamplan.models.errors import InputError, InvalidPlanError, StreamplanWarning, listing
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.values import count
from streamplan.profiles.device.tasks import ASCEND
from streamplan.running.backend import Model, RunnerFactory, Tensors
from streamplan.running.costs import measure_costs
from streamplan.running.opening import open_model
from streamplan.running.outputs import Agreement, ExpectedOutputs, worst
from streamplan.running.planned import planned, require_no_core_limits
from streamplan.running.prediction import essential_ops, require_runnable, simulate
from streamplan.running.result import PLANNED, Run
from streamplan.running.timing import measure, require_counts
from streamplan.running.tracing import chrome_trace, typical_run
from streamplan.system.outputs import Outputs
from streamplan.transforms.kernel_plans import plan_for_nodes

MAX_CORES = 4096


def run(
    model: Any,
    plan: Plan | FilePath,
    *,
    inputs: Any = None,
    dims: Mapping[str, int] | None = None,
    profile: FilePath | Sequence[FilePath] | None = None,
    hardware: Hardware | FilePath | None = None,
    warmups: int = 10,
    repeats: int = 100,
    cores: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Callable[[float, str], None] | None = None,
    optimise: bool = False,
    force: bool = False,
    trace: FilePath | None = None,
) -> Run:
    """Execute an ONNX file, a `.pt2` file or a PyTorch module by the plan. The result is false if its outputs differ.

    The prediction is simulated on `profile` and the plan's hardware, or else on costs measured here beforehand.
    `progress` gets the share that is done and what is going on. `trace` names a file for a Chrome trace of one
    typical run on a CPU. Raises `InvalidPlanError` or `RunError`.
    """
    show = progress or (lambda _share, _text: None)
    require_counts(warmups, repeats)
    given_plan, plan = plan, as_plan(plan)
    outputs = Outputs(input_files(model, given_plan, plan, inputs, profile, hardware=hardware))
    outputs.name(trace)
    if inputs is None:  # Example inputs have their own sizes.
        dims = {**recorded_reading(model, plan).get("dims", {}), **(dims or {})}
    require_no_core_limits(plan)
    streams_on = Counter(stream.device for stream in plan.streams if stream.ops)
    cores = max(1, streams_on.total()) if cores is None else count(cores, "--cores", 1, MAX_CORES)
    chosen = None if hardware is None else load_hardware(hardware)
    plan = replace(plan, hardware=chosen or plan.hardware)
    show(0, "opening the model")
    opened = open_model(model, dims=dims, inputs=inputs, seed=seed, optimise=optimise, device=device)
    if trace is not None and opened.device != "cpu":
        raise InputError(f"--trace records threads on a CPU; on {opened.device}, take a trace with torch.profiler")
    plain = opened.graph()
    solved, plan = plan, _for_nodes(model, plain, plan, profile)
    open_runner = _checked_runner(opened, plain, plan)
    if opened.device == "cpu" and streams_on.total() > usable_cores():
        _warn(
            f"the plan has {streams_on.total()} threads, but only {usable_cores()} can run at once here, "
            "so they take turns; solve with fewer --streams or --devices"
        )
    if profile:
        source = model if isinstance(model, str | os.PathLike) and not optimise else plain
        given = dims if source is model else None
        graph, _ = load_for(
            [solved], source, {"hardware": plan.hardware, "profile": profile, "dims": given, "force": force}
        )
    else:
        show(0.05, "measuring this machine's costs")
        graph = _measured_here(opened, streams_on, chosen, repeats)
    assert graph.hardware is not None
    predicted = simulate(graph, graph.hardware, solved if graph.by_nodes else plan, essential_ops(plain))

    expected, agreements = ExpectedOutputs(opened), list[Agreement]()
    if expected.skipped:
        _warn(f"the plain model gives other values of {listing(expected.skipped)} each time, so they are not compared")

    def observe(name: str, outputs: Tensors) -> None:
        if name == PLANNED:
            agreements.append(expected.compare(outputs))

    show(0.3, "warming up")
    timings = measure(
        {PLANNED: open_runner, **opened.baselines(cores)},
        warmups=warmups,
        repeats=repeats,
        progress=lambda share: show(0.3 + 0.7 * share, "timing the plan and the baselines"),
        observe=observe,
    )
    if trace is not None:
        show(1, "tracing the plan")
        typical = typical_run(opened, plan, warmups, repeats, timings[PLANNED].median_ns)
        outputs.write({trace: dump_json(chrome_trace(graph.by_nodes or graph, plan, typical))})
    return Run(
        model=opened.name,
        device=opened.device,
        devices=len(streams_on),
        streams=streams_on.total(),
        cores=cores,
        warmups=warmups,
        measured=timings.pop(PLANNED),
        baselines=timings,
        predicted_ns=predicted.makespan_ns,
        predicted_from="profile" if profile else "this machine",
        hardware=graph.hardware.name,
        durations=describe_durations(graph),
        agreement=worst(agreements),
    )


def _for_nodes(model: object, plain: Graph, plan: Plan, profile: FilePath | Sequence[FilePath] | None) -> Plan:
    """Restate a plan for a device's kernels. The profile that it was solved with says which nodes those are."""
    names = {name for stream in plan.streams for name in stream.ops}
    if names <= plain.index.keys() or not isinstance(model, str | os.PathLike):
        return plan
    with warnings.catch_warnings(action="ignore", category=StreamplanWarning):
        reading: dict[str, Any] = {"profile": profile} | recalled_reading(model, [plan], {})
        if not reading["profile"] or any(map(is_runtime_profile, _paths(reading["profile"]))):
            return plan
        graph = load_graph(model, **reading)
    if graph.by_nodes is None or names != graph.index.keys():
        return plan
    if plan.transfers:
        raise InputError(
            "the plan sends data between compiled kernels, which a run of the model does not have; "
            "solve for one device, or without the device's profile"
        )
    return plan_for_nodes(graph, plan)


def _paths(profile: FilePath | Sequence[FilePath]) -> list[str]:
    return [os.fspath(one) for one in ([profile] if isinstance(profile, str | os.PathLike) else profile)]


def _checked_runner(model: Model, graph: Graph, plan: Plan) -> RunnerFactory:
    """Check the plan against the model and prepare its runner. An error names the likely cause of a mismatch."""
    try:
        require_runnable(graph, plan)
        return planned(model, plan)
    except (InputError, InvalidPlanError) as error:
        if plan.result and plan.result.fusion and plan.result.fusion.merged:
            raise InputError("the plan is for fused ops, which are not in the model; solve with --for run") from None
        if plan.request and (plan.request.split_tensors or plan.request.compression):
            advice = "shards and codecs are not in the model, so solve without --split-tensors and --compression"
            raise InputError(f"{error}; {advice}") from None
        if plan.result and ASCEND in str(plan.result.durations):
            raise InputError(f"{error}; if the plan is for compiled kernels, give their --profile") from None
        raise


def _measured_here(model: Model, streams_on: Counter[int], chosen: Hardware | None, repeats: int) -> Graph:
    devices = max(1, len(streams_on))
    cores = min(usable_cores(), devices * max(streams_on.values(), default=1))
    graph = measure_costs(model, cores=cores, devices=devices, repeats=max(3, min(30, repeats)))
    if chosen:
        return load_graph(graph, hardware=chosen)
    assert graph.hardware is not None
    return replace(graph, hardware=replace(graph.hardware, device_count=None))  # A plan may skip device numbers.


def _warn(message: str) -> None:
    warnings.warn(message, StreamplanWarning, stacklevel=3)
