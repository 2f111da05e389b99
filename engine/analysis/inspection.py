"""Summarises a profile without its graph. A profile has no dependencies, so this gives ceilings and never a plan."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.analysis.estimates import EstimateSummary, KernelEstimate
from streamplan.models.errors import StreamplanWarning
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.queueing import queued_rows
from streamplan.profiles.device.tasks import HOST, TRANSFER, Tasks
from streamplan.profiles.device.typical import HOST_BOUND_SHARE, LONG_GAP_NS, steps_of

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
    between_steps_ns: int
    """The idle time between steps that the file does not mark, which `activity` leaves out."""
    queued_ns: int
    """How much of `total_us` was a wait for cores. It needs the chip's cores."""
    ceiling: float | None
    """How many times as fast more streams could make it, were no task to depend on another. It needs them too."""
    ceiling_basis: str | None
    estimates: Sequence[KernelEstimate] | None = None
    """Each run of a kernel with its estimate, if they were asked for."""
    estimate_summary: EstimateSummary | None = None


def inspect_tasks(tasks: Tasks, hardware: Hardware | None) -> Inspection:
    kind, place, duration = (np.frombuffer(column, np.int64) for column in (tasks.kind, tasks.place, tasks.duration_ns))
    ranks = steps_of(tasks, with_peer_waits=True)[0]
    if not (marked := any(at.step for at in tasks.places)):  # One kernel over and over is not a step each time.
        ranks = {rank: own if len(own[0]) > 1 else [[rows[0] for rows in own]] for rank, own in ranks.items()}
    steps = [np.array(rows, np.int64) for own in ranks.values() for rows in own]
    pools = hardware.resources if hardware else {"sm": tasks.sms} if tasks.sms else {}
    waits, own_ns = queued_rows(tasks, pools), duration.copy()
    own_ns[list(waits)] -= np.array(list(waits.values()), np.int64)
    rows = np.concatenate([np.zeros(0, np.int64), *steps])
    activity = _activity(np.frombuffer(tasks.start_ns, np.int64), duration, steps) if tasks.timed and steps else None
    spent = np.bincount(kind[rows], own_ns[rows], len(tasks.kinds))
    fullness, floors = _pools(tasks, spent, pools)
    floors["the longest task"] = float(sum(own_ns[step].max() for step in steps))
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
    floor_ns = min(floors[basis], busy_ns) + idle_ns if _knows_cores(tasks, pools) else 0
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
        hardware=hardware.name if hardware else tasks.chip if pools else None,
        fullness=fullness,
        activity=activity,
        between_steps_ns=_between(tasks, ranks) if activity and not marked else 0,
        queued_ns=sum(waits.values()),
        ceiling=(busy_ns + idle_ns) / floor_ns if floor_ns else None,
        ceiling_basis=basis if floor_ns else None,
    )


def _knows_cores(tasks: Tasks, pools: Mapping[str, int]) -> bool:
    """Whether the pools are those of the tasks' device. Without them any ceiling would be a guess."""
    used = {pool for kind in tasks.kinds for pool in kind.cores()}
    return all(kind.unit in (HOST, TRANSFER) for kind in tasks.kinds) or bool(used & pools.keys() if used else pools)


def _between(tasks: Tasks, ranks: Mapping[str, Sequence[Sequence[int]]]) -> int:
    return sum(
        max(0, tasks.start_ns[second[0]] - max(tasks.start_ns[row] + tasks.duration_ns[row] for row in first))
        for steps in ranks.values()
        for first, second in pairwise(steps)
    )


def _shares(labels: Sequence[str], index: Ints, duration: Ints) -> dict[str, Share]:
    counts, totals = np.bincount(index, minlength=len(labels)), np.bincount(index, duration, len(labels))
    shares: dict[str, Share] = defaultdict(lambda: Share(0, 0))
    for label, count, total in zip(labels, counts.tolist(), totals.tolist(), strict=True):
        shares[label] = Share(shares[label].tasks + count, shares[label].total_ns + round(total))
    return dict(sorted(shares.items(), key=lambda entry: (-entry[1].total_ns, entry[0])))


def _pools(
    tasks: Tasks, spent: NDArray[np.generic], sizes: Mapping[str, int]
) -> tuple[dict[str, float], dict[str, float]]:
    """Compute each pool's fullness, and the time that it needs however well its tasks are packed.

    Collectives run one after another.
    """
    cores = [{} if kind.is_collective else kind.cores() for kind in tasks.kinds]
    area: dict[str, float] = defaultdict(float)
    time: dict[str, float] = defaultdict(float)
    talking = 0.0
    for kind, own, spent_ns in zip(tasks.kinds, cores, spent.tolist(), strict=True):
        talking += spent_ns * kind.is_collective
        for pool, count in own.items():
            pool = "aic" if pool == "aiv" and not sizes.get(pool) else pool
            if sizes.get(pool) and spent_ns:
                area[pool] += spent_ns * min(1, count / sizes[pool])
                time[pool] += spent_ns
    floors = {f"the {pool} cores": needed for pool, needed in area.items()} | {"the collectives": talking}
    return {pool: area[pool] / time[pool] for pool in sorted(area)}, floors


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
