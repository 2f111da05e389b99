"""Solves each bucket alone, and searches on from those plans for the one that serves all best."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from streamplan.driver.buckets.common import aligned, envelope, require_one_graph
from streamplan.driver.buckets.results import BucketRow, SharedPlan
from streamplan.driver.errors import Interrupted, NoPlanError
from streamplan.driver.execution.monitor import Monitor
from streamplan.driver.execution.runner import JobRunner, Search, Strategy
from streamplan.driver.execution.start_up import load_planners
from streamplan.driver.execution.threads import supervise, usable_cores
from streamplan.driver.robust import DEFAULT_NOISE
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.solve import solve_graph
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.scenarios import ScenarioRace
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.scenarios.samples import Scenarios
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.heuristics.structure.given import schedule_of
from streamplan.heuristics.structure.schedule import Schedule, one_stream
from streamplan.models.errors import StreamplanError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import labelled_for

Report = Callable[[float, str], None]
"""Takes the share of the limit that is spent, and what is being planned."""


def solve_shared(
    graphs: Mapping[str, Graph], weights: Sequence[float], hardware: Hardware, request: Request, report: Report
) -> SharedPlan:
    """The weights add up to 1. The request's limit is for all the solves together."""
    require_one_graph(graphs)
    faults: list[Warning] = []
    workers = request.workers or usable_cores()
    budget = Budget(request.time_limit_s, request.work_limit, request.seed, workers, faults=faults)
    alone, own = budget.part(shares.OWN_PLANS), {}
    for at, (name, graph) in enumerate(graphs.items()):
        each = alone.portion(alone.left / (len(graphs) - at))
        own[name] = _own_plan(name, graph, hardware, request, each, lambda what: report(budget.used, what))
    shared = _SharedSearch(list(graphs.values()), weights, hardware, request, list(own.values()))
    with closing(Monitor(shared.boards[0], budget, None)) as monitor:
        interrupted = supervise(
            lambda: JobRunner(monitor).run(shared.rounds(budget)), budget, lambda: report(budget.used, "all buckets")
        )
    for fault in faults.copy():
        warnings.warn(fault, stacklevel=3)
    if not (entries := shared.best()):
        raise KeyboardInterrupt if interrupted else StreamplanError(shared.why_none(list(graphs)))
    plan = replace(with_event_ids(entries[0].plan), hardware=hardware, request=request)
    rows = [_row(*fields, plan) for fields in zip(own.items(), weights, entries, strict=True)]
    return SharedPlan(plan, tuple(rows), interrupted)


def _own_plan(
    name: str, graph: Graph, hardware: Hardware, request: Request, budget: Budget, report: Callable[[str], None]
) -> Plan:
    if budget.is_timed:
        request = replace(request, time_limit_s=max(0.01, budget.left / 1000))
    else:
        request = replace(request, work_limit=max(1, int(budget.left)))
    try:
        return solve_graph(graph, hardware, request, lambda _: report(name))
    except Interrupted:
        raise KeyboardInterrupt from None  # Its plan is for one bucket only.
    except NoPlanError as error:
        raise NoPlanError(replace(error.result, reason=f"in bucket {quote(name)}, {error.result.reason}")) from None


def _row(own: tuple[str, Plan], weight: float, entry: Entry, shared: Plan) -> BucketRow:
    name, plan = own
    result = plan.result
    assert result is not None and result.makespan_ns is not None
    own_ns = min(result.makespan_ns, entry.value_ns)
    figures = result.single_stream_ns or 0, entry.value_ns, own_ns, min(own_ns, result.lower_bound_ns or 0)
    return BucketRow(name, weight, *figures, plan if own_ns < entry.value_ns else shared)


class _SharedSearch:
    """Holds a scoreboard for each bucket. A schedule is valid if all of them take its plan."""

    def __init__(
        self, graphs: Sequence[Graph], weights: Sequence[float], hardware: Hardware, request: Request, own: list[Plan]
    ) -> None:
        labelled = [labelled_for(request.target, graph, request.streams[-1]) for graph in graphs]
        self.boards = [Scoreboard(graph, hardware, replace(request, robust=False)) for graph in labelled]
        self._own, self._device = own, next((stream.device for stream in own[0].streams), 0)
        buckets = aligned(labelled, [board.problem_on(self._device) for board in self.boards], self._device)
        self._problem, self._cap = envelope(buckets, weights), self.boards[0].usable_streams()
        scenarios = Scenarios(self._problem, buckets, weights, (request.noise or DEFAULT_NOISE) * request.robust)
        self._race = ScenarioRace(
            scenarios, self._cap, Search(self.boards[0]), lambda *given: bool(self._offer(*given))
        )

    def rounds(self, budget: Budget) -> Strategy:
        load_planners("search")
        yield from self._race.rounds(list(self._starts(budget)), budget)

    def best(self) -> list[Entry]:
        """The best schedule's entry in each bucket, if there is one."""
        return next((self._offer(schedule, None) for schedule in self._race.leaders), [])

    def why_none(self, names: Sequence[str]) -> str:
        refused = zip(names, self.boards, strict=True)
        reasons = (f" (in {quote(name)}, {why})" for name, board in refused for why in board.refusals.values())
        return f"no plan was found that is valid in every bucket{next(reasons, '')}; solve each by itself"

    def _starts(self, budget: Budget) -> Iterator[Schedule]:
        """Yield one stream, each bucket's own plan as it is and decoded for all, and a plan for the mean durations."""
        problem = self._problem
        if problem.label_count <= 1:
            yield one_stream(problem)
        allowed = {
            name: [mode.core_limit for mode in row] for name, row in zip(problem.names, problem.modes, strict=True)
        }
        for plan in self._own if problem.size else ():
            limits = {name: limit for name, limit in plan.core_limits.items() if limit in allowed[name]}
            yield (schedule := schedule_of(problem, replace(plan, core_limits=limits)))
            if problem.order == "free":
                solution = StreamSolution(problem, self._cap, budget)
                solution.adopt(schedule)
                yield solution.schedule()
        if problem.size:
            yield from filter(None, [search.plan(problem, self._cap, None, budget.part(shares.MEAN_PLAN)).schedule])

    def _offer(self, schedule: Schedule, turn: int | None) -> list[Entry]:
        """Each bucket's entry for one and the same plan, or none. A target may have a scoreboard add events."""
        plan = schedule.to_plan(self._problem, self._device)
        for _ in self.boards:
            entries = []
            for board in self.boards:
                if (entry := board.offer(plan, "search", board.next_turn() if turn is None else turn)) is None:
                    return []
                entries.append(entry)
                plan = entry.plan
            if entries[0].plan == plan:
                return entries
        return []
