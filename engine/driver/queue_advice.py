"""Works out what `--capacity queue` would gain, on a chip whose ops can start on the cores left free."""

from dataclasses import replace

from streamplan.driver.execution.runner import Round, Strategy
from streamplan.driver.methods import AUTO
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.baselines import QUICK, baseline_rounds
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.given import schedule_of


class QueueAdvice:
    """Plans a solve's problem again with ops that may queue and share, as the baselines' ops do."""

    def __init__(self, board: Scoreboard) -> None:
        self._board, request = board, board.request
        is_default = request.capacity == "windows" and request.method == AUTO and request.devices == (1,)
        shared = set(board.hardware.shared_pools)
        demanded = (op.exclusive or not shared.isdisjoint(op.demand) for op in board.graph.op_table.kinds)
        self.applies = is_default and board.usable_streams() > 1 and bool(shared) and any(demanded)
        self._queued: Scoreboard | None = None

    def plan(self, budget: Budget) -> Strategy:
        """Run the one-pass baselines, and search on from the best of their plans and the solve's."""
        if (best := self._board.best()) is None:
            return
        request = replace(self._board.request, capacity="queue", robust=False)
        self._queued = board = Scoreboard(best.graph, self._board.given_hardware, request)
        device, cap = best.plan.streams[0].device, board.usable_streams()
        search = StreamSearch(board.problem_on(device), board, device)
        if StreamBounds(search.problem).within(cap) >= best.value_ns:
            return
        search.offer(schedule_of(search.problem, best.plan), best.method, cap)
        quick = budget.lend(shares.QUICK_BASELINES.of_time, budget.left, shares.QUICK_BASELINES.charged_work)
        yield from baseline_rounds(search, quick, QUICK, search.open_caps([cap]))
        if search.checks.affords(budget, 8):
            yield Round(search, [search.job_from_best("search", cap)], budget, shares.LAST)

    def value_ns(self, best: Entry) -> int | None:
        """The best value found with queueing, if it beats the solve's plan."""
        found = self._queued.best() if self._queued else None
        return found.value_ns if found and found.value_ns < best.value_ns and found.verdict.queued_ns else None
