"""`explain`, which says where a plan's time goes."""

import os
from collections.abc import Callable
from dataclasses import replace

from streamplan.analysis.explanation import Effort, Explanation, explain_invalid, explain_playback
from streamplan.analysis.explanation.late import chain_of_causes
from streamplan.analysis.playback import Playback
from streamplan.api.check import check
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Objective, Request


def explain(
    graph: Graph | FilePath,
    plan: Plan | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    measured: FilePath | None = None,
    op: str | None = None,
    objective: Objective | None = None,
    resolve: bool = True,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
) -> Explanation:
    """Account for a plan's gain, and say what limits it and what would help. An invalid plan is a finding.

    `measured` is a profile of the applied plan, to lay beside the prediction. `op` names an op whose chain
    of causes is wanted. The limits are for all re-solves together. `progress` gets the share done and a phrase.
    """
    effort = Effort(resolve=resolve, time_limit_s=time_limit_s, work_limit=work_limit, seed=seed)
    plan = as_plan(plan)
    graph, hardware = load_planned(plan.graph or graph, plan, hardware)
    # A plan that breaks its promise of capacity still runs, and the checks say so.
    if not (verdict := check(graph, plan, hardware, capacity="queue", order="free", objective="latency")):
        return explain_invalid(graph, plan, verdict)
    playback = Playback(graph, hardware, _judged_by(plan, objective))
    chain = () if op is None else chain_of_causes(playback, op)
    drift = None
    if measured is not None:
        from streamplan.analysis.drift import load_drift

        drift = load_drift(playback, os.fspath(measured))
    return replace(explain_playback(playback, effort, progress), drift=drift, chain=chain)


def _judged_by(plan: Plan, objective: Objective | None) -> Plan:
    if objective is None or objective == (plan.request.objective if plan.request else "latency"):
        return plan
    request = replace(plan.request, objective=objective) if plan.request else None
    return replace(plan, request=request or Request(objective=objective, capacity="queue"), result=None)
