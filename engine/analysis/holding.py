"""Works out from a simulated timeline who held which cores, and how fast each device's clock ran."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from streamplan.models.hardware import SLOWDOWN_SCALE
from streamplan.models.placement import Placement
from streamplan.models.simulator import Timeline
from streamplan.models.usage import levels

Levels = Sequence[tuple[int, int]]
"""(time in ns, the level from then on)"""
Shares = Sequence[tuple[int, Mapping[str, int]]]
"""(time in ns, the units that an op holds from then on)"""


class Clock:
    """A device's own clock, which ticks more slowly while ops overlap."""

    def __init__(self, running: Levels, slowdown: int) -> None:
        self._times = [0]
        self._stretches = [(0, 0, SLOWDOWN_SCALE)]
        """(first tick, its real time, the length of a tick), with real times in 1/`SLOWDOWN_SCALE` ns."""
        for time_ns, count in running:
            first, real, length = self._stretches[-1]
            tick = self.tick(time_ns)
            self._times.append(time_ns)
            next_length = SLOWDOWN_SCALE + slowdown * max(0, count - 1)
            self._stretches.append((tick, real + (tick - first) * length, next_length))

    def tick(self, time_ns: int) -> int:
        """Return the first tick at or after a real time."""
        first, real, length = self._stretches[bisect_right(self._times, time_ns) - 1]
        return first - (real - time_ns * SLOWDOWN_SCALE) // length


class Holding:
    """The use of every pool in one timeline."""

    def __init__(self, placement: Placement, timeline: Timeline) -> None:
        self._placement, self._start, self._finish = placement, timeline.start_ns, timeline.finish_ns
        self._ready = timeline.ready_ns
        self._sizes = {device: placement.hardware.resources_on(device) for device in placement.streams_on}

    @cached_property
    def levels(self) -> Mapping[tuple[int, str], Levels]:
        """The units held, by (device, pool). Ops that share a pool may demand more than it has, but not hold more."""
        demanded = pool_levels(self._placement, zip(self._start, self._finish, strict=True))
        for (device, pool), steps in demanded.items():
            if pool in self._placement.hardware.shared_pools:
                demanded[device, pool] = [(time, min(units, self._sizes[device][pool])) for time, units in steps]
        return demanded

    def lacking(self, op: int, from_ns: int, to_ns: int, *, whole: bool = True) -> list[str]:
        """List the pools that at some time of this interval had too few units free for the op.

        Without `whole`, one unit of a shared pool is enough, as it is for a start.
        """
        device, found = self._placement.device_of[op], []
        for pool, units in self._placement.demand[op].items() if from_ns < to_ns else ():
            steps, shared = self.levels[device, pool], pool in self._placement.hardware.shared_pools
            most = self._sizes[device][pool] - (1 if shared and not whole else units)
            first, last = max(0, bisect_left(steps, (from_ns + 1,)) - 1), bisect_left(steps, (to_ns,))
            if any(steps[at][1] > most for at in range(last - 1, first - 1, -1)):
                found.append(pool)
        return found

    def holders(self, device: int, pool: str, time_ns: int) -> list[tuple[int, int]]:
        """List (op, units) for the ops that hold some of a pool at this time, the largest share first."""
        found = []
        for ops in self._placement.streams:
            at = bisect_right(ops, time_ns, key=self._finish.__getitem__)
            if at < len(ops) and self._placement.device_of[op := ops[at]] == device and self._start[op] <= time_ns:
                steps = self.shares.get(op, [(0, self._placement.demand[op])])
                held = next(units for since_ns, units in reversed(steps) if since_ns <= time_ns)
                found += [(op, held[pool])] if pool in held else []
        return sorted(found, key=lambda holder: -holder[1])

    @cached_property
    def shares(self) -> Mapping[int, Shares]:
        """What they held, for the ops that started on less than their demand."""
        placement = self._placement
        if not placement.hardware.shared_pools:
            return {}
        ending: dict[int, list[int]] = defaultdict(list)
        starting: dict[int, list[int]] = defaultdict(list)
        users = (op for op, demand in enumerate(placement.demand) if demand)
        for op in sorted(users, key=lambda op: (self._ready[op], placement.stream_of[op])):
            starting[self._start[op]].append(op)
            ending[self._finish[op]].append(op)
        free = {device: Counter(sizes) for device, sizes in self._sizes.items()}
        held: dict[int, dict[str, int]] = {}
        shares: dict[int, list[tuple[int, Mapping[str, int]]]] = {}
        short: list[int] = []
        for now in sorted({*starting, *ending}):
            for op in ending.get(now, ()):
                free[placement.device_of[op]].update(held.pop(op))
            held.update((op, dict.fromkeys(placement.demand[op], 0)) for op in starting.get(now, ()))
            takers, short = [*filter(held.__contains__, short), *starting.get(now, ())], []
            for op in takers:
                grew = _top_up(held[op], placement.demand[op], free[placement.device_of[op]])
                if is_short := held[op] != placement.demand[op]:
                    short.append(op)
                if (op in shares and grew) or (op not in shares and is_short):
                    shares.setdefault(op, []).append((now, dict(held[op])))
        return shares

    @cached_property
    def clocks(self) -> Mapping[int, Clock]:
        """Each device's clock. There are none if overlap slows nothing down."""
        placement = self._placement
        if not (slowdown := placement.hardware.scaled_slowdown):
            return {}
        changes: dict[int, Counter[int]] = {device: Counter() for device in placement.streams_on}
        for op, (device, demand) in enumerate(zip(placement.device_of, placement.demand, strict=True)):
            since_ns, held = self.shares[op][-1] if op in self.shares else (self._start[op], demand)
            if held == demand:
                changes[device][since_ns] += 1
                changes[device][self._finish[op]] -= 1
        return {device: Clock(levels(change), slowdown) for device, change in changes.items()}


def _top_up(held: dict[str, int], demand: Mapping[str, int], free: Counter[str]) -> bool:
    """Move the free units that an op lacks to it, and say whether there were any."""
    more = {pool: min(wanted - held[pool], free[pool]) for pool, wanted in demand.items()}
    for pool, units in more.items():
        held[pool] += units
        free[pool] -= units
    return any(more.values())


def pool_levels(placement: Placement, spans: Iterable[tuple[int, int] | None]) -> dict[tuple[int, str], Levels]:
    """Compute the units demanded over time, by (device, pool), from each op's start and finish where it has them."""
    changes: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
    for span, device, demand in zip(spans, placement.device_of, placement.demand, strict=False):
        if span:
            for pool, units in demand.items():
                changes[device, pool][span[0]] += units
                changes[device, pool][span[1]] -= units
    return {key: levels(changes[key]) for key in sorted(changes)}
