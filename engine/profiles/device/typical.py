"""Reduces a profile's many steps and ranks to one typical step."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamplan.models.values import show_us
from streamplan.profiles.device.queueing import queued_rows
from streamplan.profiles.device.tasks import CUDA, HOST, TaskKind, Tasks

HOST_BOUND_SHARE = 0.2
LONG_GAP_NS = 10_000
"""Between two tasks that are already on the device the gap is under a microsecond or two."""


class TimedTask(NamedTuple):
    kind: TaskKind
    duration_ns: int


@dataclass(frozen=True)
class ProfileStep:
    kernels: Sequence[TimedTask]
    """In the order in which they started."""
    source: str
    chip: str | None = None
    steps: int = 1
    """How many the durations are the median of."""
    ranks: int = 1
    delimited: bool = True
    """If not, the file marks no steps, and a name that comes again is taken for another run of one kernel."""
    streams: Mapping[str, str] = field(default_factory=dict)
    """The stream of each kernel, by its name."""
    queued_ns: int = 0
    """The waits for cores that were taken out of the durations."""
    host_bound_ns: int | None = None
    """The step's length, if the device spent much of it waiting for the host."""

    @property
    def basis(self) -> str:
        steps = f"median of {self.steps} steps" if self.steps > 1 else "one step"
        queued = f", less {show_us(self.queued_ns)} of waiting for cores" if self.queued_ns else ""
        return steps + (f" on {self.ranks} ranks" if self.ranks > 1 else "") + queued


def steps_of(tasks: Tasks, with_peer_waits: bool = False) -> tuple[dict[str, list[list[int]]], bool]:
    """Split each rank's tasks into steps, without records and waits. Also say if steps could be told apart."""
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    working, twice = [not kind.is_sync or (with_peer_waits and kind.awaits_peer) for kind in tasks.kinds], set()
    collective = [kind.is_collective and kind.unit != CUDA for kind in tasks.kinds]
    for row in tasks.in_order():
        kind, place = tasks.kind[row], tasks.places[tasks.place[row]]
        if collective[kind] and tasks.timed:  # Some versions of Ascend's profiler list a collective twice.
            if (key := (place.rank, tasks.kinds[kind].name, tasks.start_ns[row])) in twice:
                continue
            twice.add(key)
        if working[kind]:
            rows[place.rank][place.step].append(row)
    ranks, delimited = {}, True
    for rank, steps in rows.items():
        ranks[rank] = [own for step, own in steps.items() if step]
        if not ranks[rank]:
            period = period_of([(_key(tasks.kinds[tasks.kind[row]]), tasks.place[row]) for row in steps[""]])
            ranks[rank] = [steps[""][at : at + period] for at in range(0, len(steps[""]), period)]
            delimited &= len(ranks[rank]) > 1
    return ranks, delimited


def _key(kind: TaskKind) -> str:
    """Return the name that identifies a kernel in every step. A collective's own name counts up from step to step."""
    return "\0" + (kind.type or kind.name).rstrip("0123456789_") if kind.is_collective else kind.name


def period_of(names: Sequence[object]) -> int:
    """Return the length of the shortest prefix of which the list is whole repeats."""
    border = [0] * len(names)
    for at in range(1, len(names)):
        length = border[at - 1]
        while length and names[at] != names[length]:
            length = border[length - 1]
        border[at] = length + (names[at] == names[length])
    period = len(names) - border[-1]
    return period if len(names) % period == 0 else len(names)


def typical_step(tasks: Tasks, pools: Mapping[str, int]) -> ProfileStep:
    """Give each kernel its median duration over steps and ranks. The first of several steps is warm-up.

    A collective's time includes waiting for the slowest rank, so in each step it takes its least over the ranks.
    A wait for the cores of `pools` is taken out.
    """
    waits = queued_rows(tasks, pools)
    ranks, delimited = steps_of(tasks)
    times: dict[tuple[str, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    kinds: dict[tuple[str, int], TaskKind] = {}
    count, streams = 0, dict[str, str]()
    for steps in ranks.values():
        warm = steps[1:] or steps
        usual = statistics.median_high(map(len, warm))
        warm = [rows for rows in warm if 2 * len(rows) > usual]  # not one that the profiler cut short
        count = max(count, len(warm))
        for step, rows in enumerate(warm):
            seen: Counter[str] = Counter()
            for row in rows:
                kind = tasks.kinds[tasks.kind[row]]
                key = _key(kind), seen[_key(kind)]
                seen[key[0]] += 1
                if key not in kinds:
                    kinds[key], streams[kind.name] = kind, tasks.places[tasks.place[row]].stream
                times[key][step].append(row)
    kernels, queued_ns = [], 0
    for key, kind in kinds.items():
        by_step = times[key].values()
        if kind.is_collective:
            rows = [min(own, key=tasks.duration_ns.__getitem__) for own in by_step]
        else:
            rows = [row for own in by_step for row in own]
        if 2 * len(by_step) >= count:
            own_ns = round(statistics.median(tasks.duration_ns[row] - waits.get(row, 0) for row in rows))
            kernels.append(TimedTask(kind, own_ns))
            queued_ns += round(statistics.median(tasks.duration_ns[row] for row in rows)) - own_ns if waits else 0
    eager_ns = _host_bound_ns(tasks, [rows for steps in ranks.values() for rows in steps[1:] or steps])
    return ProfileStep(kernels, tasks.source, tasks.chip, count, len(ranks), delimited, streams, queued_ns, eager_ns)


def _host_bound_ns(tasks: Tasks, steps: Sequence[Sequence[int]]) -> int | None:
    """Return the median step's length, from its first task to its last, if long gaps take much of it."""
    lengths = []
    for rows in steps if tasks.timed and any(kind.unit != HOST for kind in tasks.kinds) else ():
        end_ns, idle_ns = tasks.start_ns[rows[0]], 0
        for row in rows:
            gap_ns = tasks.start_ns[row] - end_ns
            idle_ns += gap_ns if gap_ns >= LONG_GAP_NS else 0
            end_ns = max(end_ns, tasks.start_ns[row] + tasks.duration_ns[row])
        lengths.append((end_ns - tasks.start_ns[rows[0]], idle_ns))
    length_ns, idle_ns = sorted(lengths)[len(lengths) // 2] if lengths else (0, 0)
    return length_ns if idle_ns > HOST_BOUND_SHARE * length_ns else None
