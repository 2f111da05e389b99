"""Extrapolates the simulated run of a few rounds to any number of them.

While no op queues for cores, each task's finish is the latest of its predecessors' finishes plus constants. A middle
round of the simulator's own task graph therefore gives a recurrence that holds for all middle rounds.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.periodic.recurrence import NEVER, Arc, Recurrence
from streamplan.heuristics.periodic.transient import Row
from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline


class SteadyState:
    """The recurrence that a middle round of a simulated run obeys.

    `places` has (node, round) for each task, and no task waits for a later round. Round `middle` must be clear of the
    unrolling's start: it and all that it waits for are as in an endless run.
    """

    def __init__(
        self, execution: Execution, timeline: Timeline, places: Sequence[tuple[int, int]], middle: int
    ) -> None:
        if timeline.queued_ns:
            raise ValueError("ops that queue for cores follow no recurrence")
        self._execution, self._timeline, self._places, self._middle = execution, timeline, places, middle
        self._waits = Counter(wait for _, wait in execution.placement.events)
        arcs = [
            Arc(places[other][0], node, middle - places[other][1], weight_ns)
            for task, (node, own_round) in enumerate(places)
            if own_round == middle
            for other, weight_ns in self._weights(task)
        ]
        self.recurrence = Recurrence(1 + max(node for node, _ in places), arcs)

    @property
    def history(self) -> list[Row]:
        """The finishes in the middle round, and in those before it that later ones depend on."""
        middle, reach = self._middle, self.recurrence.reach
        history = [np.full(len(self.recurrence.into), NEVER, np.int64) for _ in range(reach)]
        for task, (node, own_round) in enumerate(self._places):
            if 0 <= middle - own_round < reach:
                history[own_round - middle - 1][node] = self._timeline.finish_ns[task]
        return history

    def finish_ns(self, more_rounds: int) -> list[int]:
        """Each task's finish if so many rounds were put in after the middle one. Earlier tasks keep their own."""
        places, middle, finish_ns = self._places, self._middle, list(self._timeline.finish_ns)
        ahead = self.recurrence.advance(self.history, more_rounds)

        def seen_ns(task: int) -> int:
            node, own_round = places[task]
            return finish_ns[task] if own_round > middle else int(ahead[own_round - middle - 1][node])

        for task in self._execution.order:
            if places[task][1] > middle:
                finish_ns[task] = max(seen_ns(other) + weight_ns for other, weight_ns in self._weights(task))
        return finish_ns

    def _weights(self, task: int) -> list[tuple[int, int]]:
        """List each predecessor with the least time from its finish to this task's."""
        execution, placement = self._execution, self._execution.placement
        own_ns = execution.duration_ns[task] + self._waits[task] * placement.hardware.event_wait_ns
        return [(other, own_ns + execution.lag_ns(other, task)) for other in execution.before[task]]
