"""`solve`, which finds the best plan for a graph."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Unpack, cast

from streamplan.api.check import warn_if_for_another_graph
from streamplan.api.options import Options, request_of, supported_by_target
from streamplan.driver.errors import Interrupted
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.ge_option import solve_ge_option
from streamplan.driver.solve import Progress, solve_graph
from streamplan.loading.pass_sources import require_source_for
from streamplan.loading.recall import as_plan, load_for, recalled_reading, recalled_rules, record_reading
from streamplan.loading.sources import FilePath
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import GE_OPTION, stages_for
from streamplan.reporting.notebook import drawable


def solve(
    graph: Graph | FilePath,
    hardware: Hardware | FilePath | None = None,
    request: Request | None = None,
    *,
    keep_streams: Plan | FilePath | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Plan:
    """Find the best plan, checked and simulated, with its `result`. Give a `Request`, or its arguments.

    With `keep_streams`, that plan's streams and core limits stand, and only its events are chosen. Its recorded
    settings are then the defaults. Raises `NoPlanError` if there is none, and on Ctrl-C `Interrupted`, which holds the
    best plan so far.
    """
    return solve_with_recovery(None, graph, hardware, request, keep_streams=keep_streams, progress=progress, **options)


def solve_with_recovery(
    recovery: Recovery | None,
    graph: Graph | FilePath,
    hardware: Hardware | FilePath | None = None,
    request: Request | None = None,
    *,
    keep_streams: Plan | FilePath | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Plan:
    """`solve` in a supervised process, whose checkpoints survive a solver's native crash."""
    if request is not None and options:
        raise InputError(f"solve was given both a request and {', '.join(options)}; put them all in the request")
    kept = None if keep_streams is None else as_plan(keep_streams)
    if kept is not None and options.get("streams") is not None:
        raise InputError("--keep-streams fixes the number of streams; leave out --streams")
    plans = [] if kept is None else [kept]
    if request is None:
        request = request_of(options := cast(Options, recalled_rules(plans, options)))
    if kept is not None and request.target == GE_OPTION:
        raise InputError("--for ge-option lets GE choose the streams, so --keep-streams cannot apply; drop one of them")
    if kept is not None and stages_for(request.target):
        raise InputError(f"--for {request.target} has no events, so --keep-streams cannot apply; drop one of them")
    require_source_for(request.target, graph)
    reading = recalled_reading(graph, plans, {"hardware": hardware})
    read_with = record_reading(graph, reading)
    is_all_recalled = hardware is None and not isinstance(graph, Graph)
    graph, hardware = load_for(plans, graph, reading)
    if kept is not None and is_all_recalled:
        warn_if_for_another_graph(graph, kept)
    kept = kept and with_exact_limits(graph, hardware, kept)
    request = supported_by_target(request, hardware, options)
    try:
        if request.target == GE_OPTION:
            plan = solve_ge_option(graph, hardware, request, progress, recovery)
        else:
            plan = solve_graph(graph, hardware, request, progress, kept, recovery)
    except Interrupted as interruption:
        raise Interrupted(drawable(interruption.plan, graph, hardware)) from None
    plan = drawable(replace(plan, read_with=read_with) if read_with else plan, graph, hardware)
    if plan.request:
        _warn_of_overruled(request, plan.request, options)
    return plan


def _warn_of_overruled(asked: Request, used: Request, options: Options) -> None:
    if options.get("capacity") not in (None, used.capacity):
        message = f"{asked.method} lets ops queue for cores, as its authors' runtime does, so --capacity is queue"
        warnings.warn(message, StreamplanWarning, stacklevel=3)
    if asked.within != used.within:
        warnings.warn(f"{asked.method} gives its own plan, so --within does not apply", StreamplanWarning, stacklevel=3)
