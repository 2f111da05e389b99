"""Plans the streams of each device of a mapping, and hands the joined plans to the scoreboard."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from streamplan.driver.execution.runner import Job, Round, Search, Strategy
from streamplan.driver.methods import METHODS, is_anytime
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.devices.search import STREAM_STEPS, Mapped, MappingSearch
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.streams import DeviceParts
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


class DeviceStreamSearch(Search):
    """Makes the jobs that give a mapping its streams, and remembers how each did."""

    def __init__(self, mappings: MappingSearch) -> None:
        super().__init__(mappings.board, mappings.checks)
        self.mappings = mappings
        self._scores: list[tuple[tuple[int, ...], Mapped, int]] = []
        self._parts: dict[int, DeviceParts] = {}

    def job(self, method: str, mapped: Mapped, cap: int) -> Job:
        return Job(method, Cell(mapped.site.devices, cap), partial(self.plan, method, mapped, cap))

    def ranked(self) -> list[tuple[Mapped, int]]:
        """The mappings and caps that gave a valid plan, the best first."""
        return [(mapped, cap) for _, mapped, cap in sorted(self._scores, key=lambda score: score[0])]

    def plan(self, method: str, mapped: Mapped, cap: int, budget: Budget, turn: int | None) -> None:
        board, mappings, graph = self.board, self.mappings, mapped.site.graph
        if not mappings.has_time(STREAM_STEPS):
            return
        if (parts := self._parts.get(id(mapped.plan))) is None:  # They hold the plan, so its id is not reused.
            parts = self._parts[id(mapped.plan)] = DeviceParts(graph, board.hardware, board.request, mapped.plan)
        if not budget.is_timed and method != "search":  # It ends by itself, and must not depend on the other jobs.
            budget = Budget(work=board.request.work_limit, seed=mappings.budget.seed, parent=budget)
        planner, each = METHODS[method].load(method, graph), budget.left / (2 * len(parts.problems))

        def plan_part(problem: Problem) -> Schedule | None:
            return planner(problem, cap, None, budget.portion(each, target_ns=0)).schedule

        # A late transfer can shift a part's streams against each other. Strict capacity holds even then.
        for strict in (False, True) if board.request.capacity == "windows" else (False,):
            if strict and not mappings.has_time(STREAM_STEPS):
                return
            plan = parts.assemble(cap, plan_part, budget, strict)
            if plan and (entry := mappings.submit_fused(plan, mapped.method, mapped.site, turn)):
                with self.lock:
                    self._scores.append((entry.rank, mapped, cap))
                return


def add_streams(streams: DeviceStreamSearch, budget: Budget) -> Strategy:
    """Plan the streams of every mapping at the largest cap, and then at a few smaller ones.

    A time limit may cut a round short, so each round has its most promising jobs first.
    """

    def jobs(mappings: Iterable[Mapped], cap: int) -> list[Job]:
        """Give each mapping the planner that it gets when its mapper is asked for by name."""
        return [streams.job("dp" if one.method == "dp" else "greedy", one, cap) for one in mappings]

    mappings, top = _most_promising_first(streams.mappings), streams.board.usable_streams()
    share = shares.DEVICE_STREAMS if budget.is_timed else shares.DEVICE_STREAMS_COUNTED
    yield Round(streams, jobs(mappings, top), budget, share)
    leaders = {mapped.site.devices: mapped for mapped, _ in reversed(streams.ranked())}
    others = [one for one in mappings if not is_anytime(one.method) and one is not leaders.get(one.site.devices)]
    smaller = [cap for cap in sorted({2, 3, 4, *streams.board.request.streams}) if 1 < cap < top][:7]
    narrower = [job for some in (leaders.values(), others) for cap in smaller for job in jobs(some, cap)]
    yield Round(streams, narrower, budget, share)


def _most_promising_first(search: MappingSearch) -> list[Mapped]:
    """Order the mappings: the best, then each count's best from the fewest devices up, then its second best, and so on.

    Those of the given graph go first. They are cheap, and no baseline is to lose its streams to the clock.
    """
    places: Counter[tuple[bool, int]] = Counter()
    keyed = []
    for at, mapped in enumerate(sorted(search.met.values(), key=lambda one: one.rank)):
        is_derived, count = mapped.site.graph is not search.board.graph, mapped.site.devices
        keyed.append(((is_derived, at > 0, places[is_derived, count], count), mapped))
        places[is_derived, count] += 1
    return [mapped for _, mapped in sorted(keyed, key=lambda entry: entry[0])]
