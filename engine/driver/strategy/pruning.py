"""Takes out of a solve's plan the streams, events and core limits that it can do without."""

from collections.abc import Iterator
from dataclasses import replace

from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.trade_off import size_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.given import schedule_of
from streamplan.models.plan import Plan
from streamplan.models.targets import target_named

CHECK_MS_PER_OP = 0.012
"""About what the checker takes."""
FIXED_CHECKS = 8
"""Reading a plan as a schedule and handing one back costs as much as so many checks."""


def prune(board: Scoreboard, entry: Entry, budget: Budget, limit_ns: int = 0) -> None:
    """Offer the plan without each part that gains nothing, or that it does not need to end within `limit_ns`.

    The planners' own timing goes through a plan of one device quickly. Where that does not know all the rules that the
    plan is held to, the checker tries each part.
    """
    check_ms, request = len(entry.graph.ops) * CHECK_MS_PER_OP, board.request
    if not (entry.verdict.streams > 1 or entry.plan.core_limits) or budget.left < FIXED_CHECKS * check_ms:
        return
    own = board.child(entry.graph, merges=entry.merges)  # What it refuses explains nothing to the user.
    if entry.verdict.devices == 1:
        from streamplan.heuristics.streams.simplify.pruning import pruned

        device = entry.plan.streams[0].device
        problem = (board if entry.graph is board.graph else own).problem_on(device)
        given = schedule_of(problem, entry.plan)
        schedule = pruned(problem, given, limit_ns, budget.part(0.8))
        found = entry if schedule is given else _offer(own, entry, schedule.to_plan(problem, device), limit_ns)
        adds_events = request.target and target_named(request.target).direct_events
        if found and not (adds_events or problem.launches or problem.capacity == "strict"):
            return
        entry = found or entry
    before = None
    while entry is not before:
        before = entry
        for part in _parts(entry):
            if budget.left < check_ms:
                return
            budget.spend(check_ms)
            entry = _offer(own, entry, _without(entry.plan, part), limit_ns) or entry


def _offer(board: Scoreboard, entry: Entry, plan: Plan, limit_ns: int) -> Entry | None:
    """Return the plan's entry, if it is valid, simpler than the given one, and in time."""
    found = board.offer(plan, entry.method, entry.turn)
    is_good = found and size_of(found) < size_of(entry) and found.value_ns <= max(limit_ns, entry.value_ns)
    return found if is_good else None


def _parts(entry: Entry) -> Iterator[tuple[str, ...]]:
    """Each event that is no edge, as (record, wait), and each op that has a core limit."""
    edges = {(edge.source, edge.target) for edge in entry.graph.edges} if entry.plan.events else set()
    yield from (pair for event in entry.plan.events if (pair := (event.record, event.wait)) not in edges)
    yield from ((name,) for name in entry.plan.core_limits)


def _without(plan: Plan, part: tuple[str, ...]) -> Plan:
    return replace(
        plan,
        events=tuple(event for event in plan.events if (event.record, event.wait) != part),
        core_limits={name: limit for name, limit in plan.core_limits.items() if (name,) != part},
    )
