"""Works out what capturing the graph is worth, where the host's launches hold an eager run back."""

from dataclasses import replace

from streamplan.driver.execution.runner import Strategy
from streamplan.driver.scoreboard import Entry, Scoreboard
from streamplan.driver.strategy.sweep import sweep
from streamplan.heuristics.budget import Budget
from streamplan.models.result import Capture

HOST_BOUND = 1.05
"""A run is host-bound if one stream takes this many times as long eagerly as captured."""


class CaptureAdvice:
    """Compares a solve's problem as an eager run and as a captured graph. The solve itself plans one of the two."""

    def __init__(self, board: Scoreboard) -> None:
        self._has_host = board.graph.has_host or board.hardware.launch_ns > 0
        self.is_eager = self._has_host and not board.hardware.captured
        self._measured_ns = None if self.is_eager else board.graph.host_bound_ns
        hardware = replace(board.given_hardware, captured=self.is_eager)
        other = Scoreboard(board.graph, hardware, board.request)
        self._eager, self._captured = (board, other) if self.is_eager else (other, board)

    @property
    def _eager_ns(self) -> int:
        return self._measured_ns or (self._eager.single_stream_ns if self._has_host else 0)

    @property
    def is_host_bound(self) -> bool:
        return self._eager_ns > 0 and self._eager_ns > HOST_BOUND * self._captured.single_stream_ns

    def plan_captured(self, budget: Budget) -> Strategy:
        """Plan the captured graph too. An eager run's best plan is often one stream, which says nothing of it."""
        return sweep(self._captured, budget)

    def figures(self, best: Entry) -> Capture | None:
        if not self.is_host_bound:
            return None
        if self.is_eager:
            self._captured.offer(best.plan, best.method, best.turn, best.graph)
        planned = self._captured.best() if self.is_eager else best
        if planned is None:
            return None
        return Capture(
            eager_ns=self._eager_ns,
            one_stream_ns=self._captured.single_stream_ns,
            planned_ns=planned.value_ns,
            streams=planned.verdict.streams,
            assumed=not self.is_eager,
            measured=self._measured_ns is not None,
        )
