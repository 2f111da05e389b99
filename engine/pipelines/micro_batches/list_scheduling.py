"""Orders a few micro-batches by list scheduling. The order is only a proposal, as events and pools are left out."""

import heapq
from collections import defaultdict
from collections.abc import Hashable

from streamplan.models.execution import Execution


def list_scheduled(one: Execution, count: int, oldest_first: bool) -> list[tuple[int, int]]:
    """Order the pairs (task, micro-batch): a free stream or link takes the oldest one, or the longest tail."""
    lanes: list[Hashable] = [*one.placement.stream_of]
    lanes += (link_of(one, task) or (task, None) for task in range(one.op_count, len(one.before)))
    tails = _tails_ns(one)
    pending = [[len(earlier) for earlier in one.before] for _ in range(count)]
    ready: dict[Hashable, list[tuple[int, int, int]]] = defaultdict(list)
    running: list[tuple[int, int, int]] = []
    busy: set[Hashable] = set()
    listed, now = [], 0

    def release(task: int, batch: int) -> None:
        heapq.heappush(ready[lanes[task]], (0 if oldest_first else -tails[task], batch, task))

    for task, earlier in enumerate(one.before):
        for batch in () if earlier else range(count):
            release(task, batch)
    while ready or running:
        for lane in [lane for lane in ready if lane not in busy]:
            _, batch, task = heapq.heappop(ready[lane])
            if not ready[lane]:
                del ready[lane]
            busy.add(lane)
            listed.append((task, batch))
            heapq.heappush(running, (now + one.duration_ns[task], task, batch))
        now = running[0][0]
        while running and running[0][0] == now:
            _, task, batch = heapq.heappop(running)
            busy.remove(lanes[task])
            for later in one.after[task]:
                pending[batch][later] -= 1
                if not pending[batch][later]:
                    release(later, batch)
    return listed


def _tails_ns(one: Execution) -> list[int]:
    tails = [0] * len(one.before)
    for task in reversed(one.order):
        tails[task] = one.duration_ns[task] + max((tails[later] for later in one.after[task]), default=0)
    return tails


def link_of(execution: Execution, task: int) -> tuple[int, int] | None:
    """Return the link of a transfer if that link is exclusive, else None."""
    transfer = execution.placement.plan.transfers[task - execution.op_count]
    link = execution.placement.hardware.link_between(transfer.source, transfer.target)
    return (transfer.source, transfer.target) if link and link.exclusive else None
