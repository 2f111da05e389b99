"""Summarises a profile without its graph. A profile has no dependencies, so this gives ceilings and never a plan."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.models.errors import StreamplanWarning
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.tasks import HOST, Tasks
from streamplan.profiles.device.typical import steps_of

HOST_BOUND_SHARE = 0.2
LONG_GAP_NS = 10_000
"""Between two tasks that are already on the device the gap is under a microsecond or two."""

Ints = NDArray[np.int64]


class Share(NamedTuple):
    tasks: int
    total_ns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Activity:
    """How busy the device was.

    Measured over all steps and ranks, each from its first task to its last. Records and waits are left out.
    """

    span_ns: int
    busy_ns: int
    """While any task runs."""
    overlap_ns: int
    """While two or more do."""
    long_gaps: int
    long_gaps_ns: int
    longest_gap_ns: int

    @property
    def host_bound(self) -> bool:
        return self.long_gaps_ns > HOST_BOUND_SHARE * self.span_ns


@dataclass(frozen=True, slots=True, kw_only=True)
class Inspection:
    """Where a profile's time goes. `tasks`, `total_us` and the three tables count every row of the file."""

    source: str
    tasks: int
    total_us: float
    steps: int
    ranks: int
    by_unit: Mapping[str, Share]
    by_type: Mapping[str, Share]
    by_stream: Mapping[str, Share]
    hardware: str | None
    fullness: Mapping[str, float]
    """For each pool, the share of its cores that its tasks take while they run. It needs the hardware."""
    activity: Activity | None
    """None without start times."""
    ceiling: float | None
    """How many times as fast more streams could make it, were no task to depend on another."""
    ceiling_basis: str | None


def inspect_tasks(tasks: Tasks, hardware: Hardware | None) -> Inspection:
    kind, place, duration = (np.frombuffer(column, np.int64) for column in (tasks.kind, tasks.place, tasks.duration_ns))
    ranks = steps_of(tasks, with_peer_waits=True)[0]
    steps = [np.array(rows, np.int64) for own in ranks.values() for rows in own]
    rows = np.concatenate([np.zeros(0, np.int64), *steps])
    activity = _activity(np.frombuffer(tasks.start_ns, np.int64), duration, steps) if tasks.timed and steps else None
    spent = np.bincount(kind[rows], duration[rows], len(tasks.kinds))
    fullness, floors = _pools(tasks, spent, hardware)
    floors["the longest task"] = float(sum(duration[step].max() for step in steps))
    basis = max(floors, key=floors.__getitem__)
    busy_ns, idle_ns = (activity.busy_ns, activity.span_ns - activity.busy_ns) if activity else (int(spent.sum()), 0)
    if activity and activity.host_bound and any(one.unit != HOST for one in tasks.kinds):
        idle = activity.long_gaps_ns / activity.span_ns
        warnings.warn(
            f"the run is host-bound: the device idles in long gaps for {idle:.0%} of "
            "the time, which more streams will not fill; run it as a captured or compiled graph first",
            StreamplanWarning,
            stacklevel=3,
        )
    floor_ns = min(floors[basis], busy_ns) + idle_ns
    several = len(ranks) > 1
    return Inspection(
        source=tasks.source,
        tasks=len(tasks),
        total_us=round(tasks.total_us, 6),
        steps=max(map(len, ranks.values()), default=0),
        ranks=len(ranks),
        by_unit=_shares([one.unit for one in tasks.kinds], kind, duration),
        by_type=_shares([one.type or "unknown" for one in tasks.kinds], kind, duration),
        by_stream=_shares([f"{at.rank}:" * several + (at.stream or "none") for at in tasks.places], place, duration),
        hardware=hardware.name if hardware else None,
        fullness=fullness,
        activity=activity,
        ceiling=(busy_ns + idle_ns) / floor_ns if floor_ns else None,
        ceiling_basis=basis if floor_ns else None,
    )


def _shares(labels: Sequence[str], index: Ints, duration: Ints) -> dict[str, Share]:
    counts, totals = np.bincount(index, minlength=len(labels)), np.bincount(index, duration, len(labels))
    shares: dict[str, Share] = defaultdict(lambda: Share(0, 0))
    for label, count, total in zip(labels, counts.tolist(), totals.tolist(), strict=True):
        shares[label] = Share(shares[label].tasks + count, shares[label].total_ns + round(total))
    return dict(sorted(shares.items(), key=lambda entry: (-entry[1].total_ns, entry[0])))


def _pools(
    tasks: Tasks, spent: NDArray[np.generic], hardware: Hardware | None
) -> tuple[dict[str, float], dict[str, float]]:
    """Compute each pool's fullness, and the time that it needs however well its tasks are packed.

    Without the hardware, a pool is taken to be as large as its largest task. Collectives run one after another.
    """
    cores = [{} if kind.is_collective else kind.cores() for kind in tasks.kinds]
    sizes = dict(hardware.resources) if hardware else {}
    for pool, count in ((pool, count) for own in cores for pool, count in own.items() if not hardware):
        sizes[pool] = max(count, sizes.get(pool, 0))
    area: dict[str, float] = defaultdict(float)
    time: dict[str, float] = defaultdict(float)
    talking = 0.0
    for kind, own, spent_ns in zip(tasks.kinds, cores, spent.tolist(), strict=True):
        talking += spent_ns * kind.is_collective
        for pool, count in own.items():
            pool = "aic" if pool == "aiv" and hardware and not sizes.get(pool) else pool
            if sizes.get(pool) and spent_ns:
                area[pool] += spent_ns * min(1, count / sizes[pool])
                time[pool] += spent_ns
    floors = {f"the {pool} cores": needed for pool, needed in area.items()} | {"the collectives": talking}
    return {pool: area[pool] / time[pool] for pool in sorted(area) if hardware}, floors


def _activity(start: Ints, duration: Ints, steps: Sequence[Ints]) -> Activity:
    span = busy = overlap = 0
    gaps = []
    for rows in steps:
        times = np.concatenate([start[rows], start[rows] + duration[rows]])
        order = np.argsort(times, kind="stable")
        running, lengths = np.cumsum(np.where(order < len(rows), 1, -1))[:-1], np.diff(times[order])
        span, busy = span + int(lengths.sum()), busy + int(lengths[running > 0].sum())
        overlap += int(lengths[running > 1].sum())
        gaps += lengths[running == 0].tolist()
    long = [gap for gap in gaps if gap >= LONG_GAP_NS]
    return Activity(
        span_ns=span,
        busy_ns=busy,
        overlap_ns=overlap,
        long_gaps=len(long),
        long_gaps_ns=sum(long),
        longest_gap_ns=max(gaps, default=0),
    )
