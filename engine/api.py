"""The public functions that plan. They print nothing; warnings go through `warnings`."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypedDict, Unpack, cast

from streamplan.analysis.comparison import COMPILERS_ROW, Comparison, compare_methods, default_methods
from streamplan.analysis.fresh_durations import with_durations
from streamplan.analysis.rebalancing import Rebalancing, rebalance_plan
from streamplan.checking import check, warn_if_for_another_graph
from streamplan.driver.errors import Interrupted
from streamplan.driver.methods import with_own_cap
from streamplan.driver.solve import Progress, solve_graph
from streamplan.formats.content import read_bytes
from streamplan.formats.durations_table import read_durations
from streamplan.inspecting import inspect
from streamplan.loading import FilePath, compilers_plan, load_graph
from streamplan.models.errors import InputError, InvalidPlanError, StreamplanWarning, quote
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Capacity, Caps, Objective, Order, Request
from streamplan.models.targets import TARGETS
from streamplan.recall import as_plan, load_planned, recalled_reading, recalled_rules, record_reading
from streamplan.reporting.notebook import stage
from streamplan.saving import save

__all__ = ["Options", "check", "compare", "drawn", "inspect", "rebalance", "save", "solve"]


class Options(TypedDict, total=False):
    """The arguments of `Request`."""

    method: str
    solver: str | None
    streams: Caps | None
    devices: Caps | None
    objective: Objective
    capacity: Capacity | None
    core_limits: bool | None
    order: Order | None
    time_limit_s: float | None
    work_limit: int | None
    workers: int | None
    seed: int
    reserve_bytes: int
    ignore_activations: bool
    min_devices: bool
    group_layers: bool
    split_tensors: bool
    compression: float | None
    codec_gb_s: float | None
    robust: bool
    noise: float | None
    target: str | None
    fuse: bool
    fuse_launch_us: float | None
    fuse_gb_s: float | None


def solve(
    graph: Graph | FilePath,
    hardware: Hardware | FilePath | None = None,
    request: Request | None = None,
    *,
    keep_streams: Plan | FilePath | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Plan:
    """The best plan found, checked and simulated, with its `result`. Give a `Request`, or its arguments.

    With `keep_streams`, that plan's streams and core limits stand, and only its events are chosen. Its recorded
    settings are then the defaults.
    Raises `NoPlanError` if there is none, and on Ctrl-C `Interrupted`, which holds the best plan so far.
    """
    if request is not None and options:
        raise InputError(f"solve was given both a request and {', '.join(options)}; put them all in the request")
    kept = None if keep_streams is None else as_plan(keep_streams)
    if kept is not None and options.get("streams") is not None:
        raise InputError("--keep-streams fixes the number of streams; leave out --streams")
    plans = [] if kept is None else [kept]
    if request is None:
        request = _request(options := cast(Options, recalled_rules(plans, options)))
    reading = recalled_reading(graph, plans, {"hardware": hardware})
    read_with = record_reading(graph, reading)
    is_all_recalled = hardware is None and not isinstance(graph, Graph)
    graph, hardware = _load(graph, reading)
    if kept is not None and is_all_recalled:
        warn_if_for_another_graph(graph, kept)
    request = _obeyable(request, hardware, options)
    try:
        plan = solve_graph(graph, hardware, request, progress, kept)
    except Interrupted as interruption:
        stage(interruption.plan, graph, hardware)
        raise
    plan = stage(replace(plan, read_with=read_with) if read_with else plan, graph, hardware)
    if plan.request and options.get("capacity") not in (None, plan.request.capacity):
        message = f"{request.method} lets ops queue for cores, as its authors' runtime does, so --capacity is queue"
        warnings.warn(message, StreamplanWarning, stacklevel=2)
    return plan


def compare(
    graph: Graph | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    methods: Iterable[str] | None = None,
    plans: Mapping[str, Plan | FilePath] | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """One row for each method, all by default, and for each of your own `plans`, by its name.

    Each method gets the limit to itself. One that cannot take the graph says so in its row.
    """
    given = {name: replace(as_plan(plan)) for name, plan in (plans or {}).items()}
    options = cast(Options, recalled_rules(given.values(), options))
    asked = Request(**options)
    names = [methods] if isinstance(methods, str) else default_methods(asked) if methods is None else methods
    requests = [
        _request(options | {"method": name, "solver": asked.solver if name == "milp" else None})
        for name in dict.fromkeys(names)
    ]
    reading = recalled_reading(graph, given.values(), {"hardware": hardware})
    if compilers := compilers_plan(graph):
        given.setdefault(COMPILERS_ROW, compilers)
    graph, hardware = _load(graph, reading)
    asked, *requests = (_obeyable(request, hardware, options) for request in (asked, *requests))
    comparison = compare_methods(graph, hardware, requests, given, asked, progress)
    for row in comparison.methods:
        if row.plan:
            stage(row.plan, graph, hardware)
    return comparison


def drawn(graph: Graph | FilePath, plan: Plan | FilePath, hardware: Hardware | FilePath | None = None) -> Plan:
    """An equal plan that draws itself in a notebook, as one from `solve` does. Raises `InvalidPlanError`."""
    plan = replace(as_plan(plan))
    graph, hardware = load_planned(plan.graph or graph, plan, hardware)
    if not (verdict := check(graph, plan, hardware, capacity="queue", order="free")):
        raise InvalidPlanError(f"the plan is not valid: {verdict.reason}")
    return stage(plan, graph, hardware)


def rebalance(
    graph: Graph | FilePath,
    plan: Plan | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    durations: Mapping[str, int] | FilePath | None = None,
    threshold: float = 1.5,
    max_moved_bytes: int | None = None,
    objective: Objective | None = None,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
) -> Rebalancing:
    """Whether a running plan is out of balance and, if it pays, a better checked plan with the cost of moving to it.

    The fresh durations are the graph's, but for those in `durations`: nanoseconds by op name, or a CSV table.
    """
    plan = as_plan(plan)
    graph, hardware = load_planned(graph, plan, hardware)
    require_fit(graph, hardware)
    if isinstance(durations, Mapping):
        graph = with_durations(graph, hardware, plan, durations, "the running plan")
    elif durations is not None:
        table = read_durations(read_bytes(durations), where := os.fspath(durations), graph.index)
        graph = with_durations(graph, hardware, plan, table, f"the running plan ({where})")
    streams = max(Counter(stream.device for stream in plan.streams if stream.ops).values(), default=1)
    promised = plan.request or Request(capacity="queue", streams=streams)
    objective = objective or promised.objective
    request = replace(promised, objective=objective, time_limit_s=time_limit_s, work_limit=work_limit, seed=seed)
    outcome = rebalance_plan(graph, hardware, plan, request, threshold, max_moved_bytes)
    if outcome.proposed and plan.read_with:
        return replace(outcome, plan=replace(outcome.plan, read_with=plan.read_with))
    return outcome


def _load(source: Graph | FilePath, reading: Mapping[str, Any]) -> tuple[Graph, Hardware]:
    graph = load_graph(source, **reading)
    assert graph.hardware is not None
    return graph, graph.hardware


def _request(options: Options) -> Request:
    request = Request(**options)
    return request if options.get("streams") is not None else with_own_cap(request)


def _obeyable(request: Request, hardware: Hardware, options: Options) -> Request:
    """Whether some targets can limit cores depends on the hardware, which a request does not know."""
    if request.target is None or TARGETS[request.target].limits_cores_on(hardware):
        return request
    if options.get("core_limits"):
        raise InputError(
            f"--for {request.target} sets no core limits on {quote(hardware.name)}, "
            "so --core-limits cannot apply; drop one of them"
        )
    return replace(request, core_limits=False)
