"""Searches for the simplest plan that is within the asked share of the best: first few streams, then few events."""

from dataclasses import replace
from functools import partial

from streamplan.driver.execution.runner import Job, Round, Strategy
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.pruning import CHECK_MS_PER_OP, prune
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.driver.trade_off import TradeOff
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.given import schedule_of
from streamplan.heuristics.structure.schedule import Schedule

IN_REACH = 1.02
"""A longer search may bring a plan in time that is this many times too slow."""
SLACKS = 1, 0.5, 0.2, 0
"""The shares of the slack for which a plan is made. The others show the trade-off, and stand in if one is refused."""
DESCENTS = 5
MIN_CHECKS = 20
"""A time limit with room for fewer checks of a plan has none for a search."""


def simplify(board: Scoreboard, trade_off: TradeOff, budget: Budget) -> Strategy:
    """Offer ever simpler plans. Those on several devices are only pruned."""
    entry = trade_off.simplest()
    if entry and entry.verdict.devices == 1 < entry.verdict.streams:
        check_ms = len(entry.graph.ops) * CHECK_MS_PER_OP * budget.is_timed
        if budget.left >= MIN_CHECKS * check_ms:
            simplifier = _Simplifier(board, trade_off, entry)
            yield from simplifier.fewer_streams(budget)
            yield from simplifier.fewer_events(budget)
    if (entry := trade_off.simplest()) and not budget.cancelled:
        prune(board, entry, budget, trade_off.limit_ns)


class _Simplifier:
    def __init__(self, board: Scoreboard, trade_off: TradeOff, entry: Entry) -> None:
        self.board, self.trade_off, self.entry = board, trade_off, entry
        own, device = board.child(entry.graph, merges=entry.merges), entry.plan.streams[0].device
        self.problem = (board if entry.graph is board.graph else own).problem_on(device)
        self.search = StreamSearch(self.problem, own, device)

    def _simplest(self) -> Schedule:
        """The simplest schedule so far. A plan for another variant of the graph is none."""
        entry = self.trade_off.simplest()
        self.entry = entry if entry and self._is_like(entry) else self.entry
        return schedule_of(self.problem, self.entry.plan)

    def _is_like(self, entry: Entry) -> bool:
        return entry.graph is self.entry.graph and {one.device for one in entry.plan.streams} == {self.search.device}

    def fewer_streams(self, budget: Budget) -> Strategy:
        """Take one stream away after another: by dealing its ops out, or else by searching on from the sweep's plan."""
        from streamplan.heuristics.streams.merge_back import merge_back

        problem, search = self.problem, self.search
        while (cap := (schedule := self._simplest()).stream_count - 1) >= max(1, problem.label_count):
            limit_ns, own = self.trade_off.limit_ns, budget.part(shares.FEWER_STREAMS)
            if problem.order == "free" and (merged := merge_back(problem, schedule, limit_ns, own)) is not schedule:
                search.offer(merged, self.entry.method, merged.stream_count)
            rival = self.board.best(Cell(1, cap))
            rival = rival if rival and self._is_like(rival) else None
            is_open = self._simplest().stream_count > cap > 1 and self.board.bound_ns(Cell(1, cap)) <= limit_ns
            if is_open and (rival is None or rival.verdict.streams < cap or rival.value_ns <= IN_REACH * limit_ns):
                start = schedule_of(problem, rival.plan) if rival and rival.verdict.streams == cap else schedule
                yield Round(search, [search.job("search", cap, start)] * _copies(own), own, 1)
            budget.refund(own)
            if self._simplest().stream_count > cap or budget.exhausted:
                return

    def fewer_events(self, budget: Budget) -> Strategy:
        from streamplan.heuristics.streams.simplify.few_events import FewEvents
        from streamplan.heuristics.streams.simplify.passes import can_search

        schedule, problem = self._simplest(), self.problem
        if problem.capacity == "strict" and can_search(replace(problem, capacity="windows"), schedule.stream_count):
            # The annealer knows no strict capacity, but a piece that goes back to one stream keeps it.
            fewer = FewEvents(problem, schedule, budget.seed).within(self.trade_off.limit_ns)
            self.search.offer(fewer, "search", schedule.stream_count)
            schedule = self._simplest()
        if schedule.events and not budget.exhausted:
            work = self._anneal if can_search(self.problem, schedule.stream_count) else self._descend
            job = Job("search", Cell(1, schedule.stream_count), partial(work, schedule, self.trade_off.limit_ns))
            yield Round(self.search, [job] * _copies(budget), budget, shares.FEWER_EVENTS)

    def _anneal(self, start: Schedule, limit_ns: int, budget: Budget, turn: int | None) -> None:
        from streamplan.heuristics.streams.simplify.few_events import FewEvents

        search, fastest_ns = FewEvents(self.problem, start, budget.seed), self.trade_off.fastest_ns
        search.improve(limit_ns, budget.portion(budget.left - 2 * len(SLACKS) * self.search.checks.ms))
        for share in SLACKS:
            schedule = search.within(fastest_ns + int(share * (limit_ns - fastest_ns)))
            self.search.offer(schedule, "search", start.stream_count, turn)

    def _descend(self, start: Schedule, limit_ns: int, budget: Budget, turn: int | None) -> None:
        """Have the usual search keep to a `max_events` that is found by bisection."""
        from streamplan.heuristics.streams.search import plan

        problem, cap, too_few = self.problem, start.stream_count, len(start.events) // 4 - 1
        for left in range(DESCENTS, 0, -1):
            if budget.exhausted or (most := (too_few + len(start.events)) // 2) <= too_few:
                return
            tight = replace(problem, hardware=replace(problem.hardware, max_events=most))
            portion = budget.portion(budget.left / left - self.search.checks.ms, target_ns=limit_ns)
            found = plan(tight, cap, start, portion).schedule
            budget.refund(portion)
            entry = found and self.search.submit(found.to_plan(problem, self.search.device), "search", turn)
            if found and entry and entry.value_ns <= limit_ns and len(found.events) < len(start.events):
                start, too_few = found, min(too_few, len(found.events) // 2 - 1)
            else:
                too_few = most


def _copies(budget: Budget) -> int:
    """How many searches run side by side, each with its own seed. A work limit goes further in one."""
    return budget.workers if budget.is_timed else 1
