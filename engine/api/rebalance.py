"""`rebalance`, which mends a running plan under fresh durations."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from streamplan.driver.rebalancing.fresh_durations import with_durations
from streamplan.driver.rebalancing.rebalance import Rebalancing, rebalance_plan
from streamplan.formats.content import read_bytes
from streamplan.formats.durations_table import read_durations
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.errors import InputError
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Objective, Request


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
    """Say whether a running plan is out of balance and, if it pays, propose a better one with the cost of moving.

    The fresh durations are the graph's, but for those in `durations`: nanoseconds by op name, or a CSV table.
    """
    plan = as_plan(plan)
    if plan.layout:
        raise InputError("the plan has a layout, whose ops cannot move one by one; run `layouts` or `solve` again")
    graph, hardware = load_planned(graph, plan, hardware)
    require_fit(graph, hardware)
    plan = with_exact_limits(graph, hardware, plan)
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
