"""Decides whether a running plan is out of balance, and finds a better one that is cheap to move to."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from streamplan.costs.describe import describe_durations
from streamplan.driver.rebalancing.plans import offer
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.rebalance_costs import MigrationCosts
from streamplan.heuristics.mapping.rebalance_search import RebalanceSearch
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Objective, Request
from streamplan.models.result import DeviceUse, Result
from streamplan.models.usage import overflow
from streamplan.models.values import count, show_bytes


@dataclass(frozen=True, slots=True)
class Move:
    """An op that goes from device `source` to device `target`."""

    op: str
    source: int
    target: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Rebalancing:
    """The advice for a running plan, simulated with the fresh durations. If it is to stay, `plan` is that plan."""

    plan: Plan
    graph: Graph
    """With the fresh durations."""
    objective: Objective
    threshold: float
    imbalanced: bool
    reason: str | None = None
    """Why it is declined."""
    before_ns: int
    after_ns: int
    usage_before: tuple[DeviceUse, ...]
    usage_after: tuple[DeviceUse, ...]
    moves: tuple[Move, ...] = ()
    moved_bytes: int = 0
    moving_ns: int = 0

    @property
    def proposed(self) -> bool:
        return self.reason is None

    @property
    def ratio(self) -> float:
        """The busiest device's busy time over the idlest one's, in the running plan."""
        busy = [use.busy_ns for use in self.usage_before]
        return 1.0 if not any(busy) else max(busy) / min(busy) if all(busy) else math.inf

    @property
    def payback_items(self) -> int | None:
        """The number of items after which the time saved covers the time of moving."""
        return -(-self.moving_ns // (self.before_ns - self.after_ns)) if self.proposed else None


def rebalance_plan(
    graph: Graph, hardware: Hardware, plan: Plan, request: Request, threshold: float, cap_bytes: int | None
) -> Rebalancing:
    """Search for a better mapping. `request` has the running plan's rules, and the limits of this search."""
    if not 1 <= threshold < math.inf:
        raise InputError(f"--threshold is {threshold}; give a ratio of 1 or more, such as 1.5")
    cap_bytes = None if cap_bytes is None else count(cap_bytes, "--max-moved-bytes")
    # Fresh durations may make ops queue where none did. The plan still runs, so it is not held to its capacity.
    now = check_plan(graph.untimed(), hardware, plan, objective=request.objective, with_usage=True)
    if not now or now.timeline is None:
        raise InputError(f"the plan is not valid here: {now.reason}; give the graph and hardware that it runs on")
    before_ns, busy = now.value_ns, [use.busy_ns for use in now.usage]
    kept = Rebalancing(
        plan=plan,
        graph=graph,
        objective=request.objective,
        threshold=threshold,
        imbalanced=max(busy, default=0) > Fraction(str(threshold)) * min(busy, default=0),
        before_ns=before_ns,
        after_ns=before_ns,
        usage_before=now.usage,
        usage_after=now.usage,
    )
    if not kept.imbalanced:
        return replace(kept, reason="the devices are in balance" if len(busy) > 1 else "it runs on one device")
    request = replace(request, devices=(len(busy),))
    changes = _changes(graph, hardware, plan, request, now.timeline.start_ns)
    budget = Budget(request.time_limit_s, request.work_limit, request.seed)
    search = RebalanceSearch(changes, cap_bytes, budget.portion(0.7 * budget.left))
    search.run()
    board = Scoreboard(graph, hardware, request)
    for rank, (_, place) in enumerate(search.found):
        if not rank or not budget.exhausted:
            offer(board, changes, place, budget)
    if (best := board.best()) is None or best.value_ns >= before_ns:
        if search.over_cap:
            offer(board, changes, search.over_cap[1], budget)
            if (best := board.best()) and best.value_ns < before_ns:
                needed = f"{search.over_cap[0]} bytes ({show_bytes(search.over_cap[0])})"
                return replace(kept, reason=f"the cheapest gain found moves {needed}, over the cap of {cap_bytes}")
        refusal = None if best else next(iter(board.refusals.values()), None)
        hurried = " within the limit" if search.budget.exhausted else ""
        return replace(kept, reason=refusal or f"no faster plan was found{hurried}")

    verdict = best.verdict
    if message := overflow(verdict.usage):
        warnings.warn(message, StreamplanWarning, stacklevel=3)
    result = Result(
        status="feasible",
        method="rebalance",
        durations=describe_durations(graph),
        usage=verdict.usage,
        **{name: getattr(verdict, name) for name in _FIGURES},
    )
    old, new = _devices(plan), _devices(best.plan)
    traffic = changes.traffic(_place(changes.problem, best.plan))
    assert traffic is not None
    return replace(
        kept,
        plan=replace(
            with_event_ids(best.plan),
            result=result,
            hardware=hardware,
            request=request,
            graph_digest=graph.digest,
        ),
        after_ns=best.value_ns,
        usage_after=verdict.usage,
        moves=tuple(Move(op.name, old[op.name], new[op.name]) for op in graph.ops if old[op.name] != new[op.name]),
        moved_bytes=traffic.total(),
        moving_ns=changes.moving_ns(traffic),
    )


_FIGURES = ("makespan_ns", "period_ns", "queued_ns", "events", "devices", "streams")


def _devices(plan: Plan) -> dict[str, int]:
    return {name: stream.device for stream in plan.streams for name in stream.ops}


def _place(problem: MappingProblem, plan: Plan) -> list[int]:
    device = _devices(plan)
    return [problem.device_ids.index(device[problem.ops[ops[0]].name]) for ops in problem.units]


def _changes(graph: Graph, hardware: Hardware, plan: Plan, request: Request, start_ns: Sequence[int]) -> MigrationCosts:
    """Set up the costs of moving ops. They keep the order of their starts, unless the graph order is promised."""
    if request.group_layers:
        from streamplan.transforms.layers import group_layers

        graph = group_layers(graph)
    devices = sorted(set(_devices(plan).values()))
    problem = MappingProblem.of(graph, hardware.with_reserve(request.reserve_bytes), request, devices)
    order = sorted(
        range(problem.size),
        key=lambda op: 0 if request.order == "fixed" else start_ns[graph.index[problem.ops[op].name]],
    )
    return MigrationCosts(problem, _place(problem, plan), order)
