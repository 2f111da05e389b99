"""Finds how much of each recorded duration was a wait for cores.

A profiler starts a task's clock when its stream reaches it. If other streams hold the cores, the wait is in its
duration, and a simulator that makes it wait for those cores would charge it twice.
"""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from streamplan.profiles.device.tasks import CUDA, TaskKind, Tasks

HAND_OVER_NS = 1_000
"""Cores that pass from one task to another within this time were never free. A shorter wait is not counted."""
SHORT_KERNEL_NS = 2_000
"""About the least that a kernel takes."""
MAX_BESIDE = 64
"""The most streams whose tasks are taken to hold cores at once."""


class Run(Protocol):
    """One recorded run of a task."""

    @property
    def kind(self) -> TaskKind: ...
    @property
    def stream(self) -> str: ...
    @property
    def start_ns(self) -> int: ...
    @property
    def duration_ns(self) -> int: ...


class _Row(NamedTuple):
    kind: TaskKind
    stream: str
    start_ns: int
    duration_ns: int


def queued_rows(tasks: Tasks, pools: Mapping[str, int]) -> dict[int, int]:
    """Return the wait within each row's duration, for the rows that have one."""
    holds = [not kind.is_collective and bool(kind.cores()) for kind in tasks.kinds]
    streams: dict[str, set[str]] = defaultdict(set)
    for kind, place in set(zip(tasks.kind, tasks.place, strict=True)) if tasks.timed else ():
        streams[tasks.places[place].rank].update([tasks.places[place].stream] * holds[kind])
    ranks: dict[str, list[int]] = {rank: [] for rank, own in streams.items() if len(own) > 1}
    for row, place in enumerate(tasks.place if ranks else ()):
        ranks.get(tasks.places[place].rank, []).append(row)
    found: dict[int, int] = {}
    for rows in ranks.values():
        runs = [
            _Row(
                tasks.kinds[tasks.kind[r]], tasks.places[tasks.place[r]].stream, tasks.start_ns[r], tasks.duration_ns[r]
            )
            for r in rows
        ]
        counters = [tasks.core_ns[row] if row < len(tasks.core_ns) else 0 for row in rows]
        found |= {rows[at]: wait_ns for at, wait_ns in queued_runs(runs, pools, counters).items()}
    return found


def queued_runs(runs: Sequence[Run], pools: Mapping[str, int], core_ns: Sequence[int] = ()) -> dict[int, int]:
    """Return the wait within the duration of each of one device's runs that queued, by its position.

    A run queued if other streams held the cores that it needed from its start on. The wait is at most that long, and
    leaves the run its own time. That is its counter in `core_ns` and the usual cost of a start; or else the duration of
    the same kernel where it ran alone; or else that of a short kernel. `pools` are the chip's.
    """
    by_kind = {kind: _demand(kind, pools) for kind in {run.kind for run in runs}}
    demands = [by_kind[run.kind] for run in runs]
    if not (beside := _beside(runs, demands)):
        return {}
    alone: dict[Hashable, list[int]] = defaultdict(list)
    for at, run in enumerate(runs):
        if demands[at] and at not in beside:
            alone[_twin_key(run.kind)].append(run.duration_ns)
    # Without shapes, one name may stand for kernels of any size. Those whose durations differ widely are no twins.
    usual_ns = {key: statistics.median_low(ns) for key, ns in alone.items() if max(ns) <= 2 * min(ns)}
    extras = sorted(run.duration_ns - ns for run, ns in zip(runs, core_ns, strict=False) if 0 < ns <= run.duration_ns)
    start_cost_ns = min(extras[len(extras) // 10], SHORT_KERNEL_NS) if extras else 0
    waits: dict[int, int] = {}
    for at in sorted(beside, key=lambda at: _end_ns(runs[at])):
        run, counted_ns = runs[at], core_ns[at] if core_ns else 0
        others = [(runs[o].start_ns + waits.get(o, 0), _end_ns(runs[o]), demands[o]) for o in beside[at]]
        blocked_ns = _blocked_until(run, demands[at], others, pools) - run.start_ns
        twin_ns = usual_ns.get(_twin_key(run.kind))
        own_ns = counted_ns + start_cost_ns if counted_ns else twin_ns or SHORT_KERNEL_NS
        wait_ns = min(blocked_ns, run.duration_ns - own_ns)
        if wait_ns >= HAND_OVER_NS and (run.kind.unit != CUDA or _was_held_back(run, blocked_ns, twin_ns)):
            waits[at] = wait_ns
    return waits


def _was_held_back(run: Run, blocked_ns: int, twin_ns: int | None) -> bool:
    """Whether a GPU's kernel waited, rather than ran more slowly beside the others.

    Blocks of several kernels can share a multiprocessor, so a full grid proves nothing. The kernel must have needed
    about its usual time once the others had ended; or, if that is not known, little time.
    """
    rest_ns = run.duration_ns - blocked_ns
    return 4 * rest_ns <= (5 * twin_ns + 4 * HAND_OVER_NS if twin_ns else blocked_ns)


def _end_ns(run: Run) -> int:
    return run.start_ns + run.duration_ns


def _demand(kind: TaskKind, pools: Mapping[str, int]) -> dict[str, int]:
    cores = {} if kind.is_collective else kind.cores()
    named = {("aic" if pool == "aiv" and not pools.get(pool) else pool): count for pool, count in cores.items()}
    return {pool: min(count, pools[pool]) for pool, count in named.items() if pools.get(pool)}


def _twin_key(kind: TaskKind) -> TaskKind:
    """Identify the kernels that do the same work. With shapes, they may have different names."""
    return kind._replace(name="") if kind.moved_bytes and kind.type else kind


def _beside(runs: Sequence[Run], demands: Sequence[Mapping[str, int]]) -> dict[int, list[int]]:
    """Find, for each run, those of other streams that overlap it and use one of its pools."""
    found: dict[int, list[int]] = defaultdict(list)
    running: list[int] = []
    for at in sorted((at for at, demand in enumerate(demands) if demand), key=lambda at: runs[at].start_ns):
        run = runs[at]
        running = [o for o in running[-MAX_BESIDE:] if _end_ns(runs[o]) > run.start_ns and runs[o].stream != run.stream]
        for other in running:
            if demands[other].keys() & demands[at].keys():
                found[at].append(other)
                found[other].append(at)
        running.append(at)
    return found


def _blocked_until(
    run: Run, demand: Mapping[str, int], others: Sequence[tuple[int, int, Mapping[str, int]]], pools: Mapping[str, int]
) -> int:
    """Return when the run's cores first were free. `others` are (start, end, demand) of the runs beside it.

    An NPU's kernel needs all of its cores. A GPU's starts on any free one, so only kernels that started before it hold
    it back. A run that ends later and cannot share the chip with this one came after it, so did not block it.
    """
    needs = {pool: 1 if pool == "sm" else count for pool, count in demand.items()}

    def fits(held: Sequence[Mapping[str, int]]) -> bool:
        return all(count + sum(own.get(pool, 0) for own in held) <= pools[pool] for pool, count in needs.items())

    others = [other for other in others if "sm" not in demand or other[0] <= run.start_ns]
    waiting = sorted((o for o in others if o[1] <= _end_ns(run) or fits([o[2]])), key=lambda o: -o[0])
    now_ns, holders = run.start_ns, []
    while True:
        while waiting and waiting[-1][0] <= now_ns + HAND_OVER_NS:
            holders.append(waiting.pop())
        holders = [holder for holder in holders if holder[1] > now_ns]
        if fits([held for _, _, held in holders]) or (next_ns := min(end for _, end, _ in holders)) > _end_ns(run):
            return now_ns
        now_ns = next_ns
