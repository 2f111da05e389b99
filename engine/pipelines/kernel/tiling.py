"""Prices one choice of tile sizes: its stages' durations, the depths that fit, and a lower bound on its time."""

import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from streamplan.models.values import show_bytes
from streamplan.pipelines.kernel.flags import Handover, flags, handovers, id_limit, ids_used
from streamplan.pipelines.kernel.model import Depths, KernelStage, TiledKernel

MAX_TILE_OPS = 16_000


class Misfit(NamedTuple):
    """Why a tiling does not fit at some depths."""

    limit: str
    reason: str
    rings: frozenset[int]
    """One of them must be shallower."""


class Tiling:
    """The busiest core's part of a kernel at given tile sizes.

    The inner loop's last step may be short; an outer edge tile costs a whole one.
    """

    def __init__(self, kernel: TiledKernel, sizes: Mapping[str, int]) -> None:
        self.kernel, self.sizes = kernel, sizes
        counts = {name: -(-axis.extent // sizes[name]) for name, axis in kernel.axes.items()}
        self.steps = counts[kernel.inner]
        self.all_tiles = math.prod(counts.values()) // self.steps
        self.cores = min(kernel.core.cores, self.all_tiles)
        self.tiles = -(-self.all_tiles // self.cores)
        self.runs = [self.steps if task.when == "each" else 1 for task in kernel.tasks]
        """Of each stage, in one tile."""
        self._values = {**kernel.values, **sizes, **{f"{name}_count": number for name, number in counts.items()}}
        self.slot_bytes = [math.ceil(ring.size_bytes(self._values)) for ring in kernel.rings]

    def __str__(self) -> str:
        shown = [name for name, axis in self.kernel.axes.items() if axis.choices != (1,) or name == self.kernel.inner]
        return " ".join(f"{name}={self.sizes[name]}" for name in shown)

    @property
    def padding(self) -> float:
        """The share of the outer tiles that lies beyond the edges."""
        kernel = self.kernel
        outer = [(axis.extent, self.sizes[name]) for name, axis in kernel.axes.items() if name != kernel.inner]
        return 1 - math.prod(extent for extent, _ in outer) / math.prod(size for _, size in outer) / self.all_tiles

    def used_bytes(self, depths: Depths) -> Counter[str]:
        used = Counter[str]()
        for ring, size, depth in zip(self.kernel.rings, self.slot_bytes, depths, strict=True):
            used[ring.memory] += size * depth
        return used

    def misfit(self, depths: Depths) -> Misfit | None:
        kernel, used = self.kernel, self.used_bytes(depths)
        for memory, size in kernel.core.memories.items():
            if used[memory] > size:
                rings = frozenset(at for at, ring in enumerate(kernel.rings) if ring.memory == memory)
                return Misfit(memory, f"needs {show_bytes(used[memory])} of {memory}'s {show_bytes(size)}", rings)
        for pair, ids in ids_used(kernel, depths).items():
            if ids > (most := id_limit(kernel, pair)):
                table = handovers(kernel, depths)
                rings = frozenset(at for one in flags(kernel, depths) if one.pair == pair for at in table[one.handover])
                return Misfit("flag ids", f"needs {ids} flag ids for {pair}, which has {most}", rings)
        if (ops := sum(self.runs)) > MAX_TILE_OPS:
            reason = f"has {ops:,} ops in a tile, and at most {MAX_TILE_OPS:,} are simulated"
            return Misfit("the simulator", reason, frozenset())
        return None

    @cached_property
    def durations_ns(self) -> list[tuple[int, int]]:
        """Each stage's duration in a whole step, and in the last step.

        Off-chip bytes move at the core's equal share of the bandwidth. The pipe with most of them gives way to the
        others' too, so that together they never beat that share.
        """
        kernel, core = self.kernel, self.kernel.core
        rest = kernel.axes[kernel.inner].extent - (self.steps - 1) * self.sizes[kernel.inner]
        short = self._values | {kernel.inner: rest}
        parts = [
            (self._parts(task, self._values), self._parts(task, short if task.when == "each" else self._values))
            for task in kernel.tasks
        ]
        traffic = dict.fromkeys(core.pipes, Fraction())
        for task, runs, (whole, last) in zip(kernel.tasks, self.runs, parts, strict=True):
            traffic[task.pipe] += (runs - 1) * whole[2] + last[2]
        main = max(traffic, key=traffic.__getitem__)
        slower = sum(traffic.values()) / traffic[main] if traffic[main] else 1

        def total_ns(task: KernelStage, fixed: Fraction, own: Fraction, memory: Fraction) -> int:
            return math.ceil(fixed + max(own, memory * (slower if task.pipe == main else 1)))

        return [(total_ns(t, *whole), total_ns(t, *last)) for t, (whole, last) in zip(kernel.tasks, parts, strict=True)]

    def _parts(self, task: KernelStage, values: Mapping[str, int]) -> tuple[Fraction, Fraction, Fraction]:
        """Compute a stage's fixed cost, its pipe's own time, and its time at the core's share of the memory, in ns."""
        core = self.kernel.core
        pipe, cycle_ns = core.pipes[task.pipe], 1000 / Fraction(str(core.mhz))
        movers = self.cores * (core.vector_cores if pipe.on_vector_core else 1)
        memory = (task.uncached_bytes(values) if task.uncached_bytes else 0) * movers / Fraction(str(core.memory_gb_s))
        if task.work is None:
            assert task.duration_us is not None
            return Fraction(), task.duration_us(values) * 1000, memory
        fixed = task.instructions(values) * pipe.fixed_cycles * cycle_ns
        return fixed, task.work(values) / Fraction(str(pipe.per_cycle)) * cycle_ns, memory

    @cached_property
    def task_ns(self) -> list[int]:
        """Each stage's time in one tile."""
        return [(runs - 1) * whole + last for runs, (whole, last) in zip(self.runs, self.durations_ns, strict=True)]

    @cached_property
    def busy_ns(self) -> Counter[str]:
        """Each pipe's time in one tile."""
        busy = Counter[str]()
        for task, own_ns in zip(self.kernel.tasks, self.task_ns, strict=True):
            busy[task.pipe] += own_ns
        return busy

    def steps_of(self, handover: Handover) -> tuple[int, int]:
        """Return the source's step and the target's, for a hand-over of tile 0, or else of step 0."""
        if not handover.per_tile:
            return 0, handover.distance
        tasks, last = self.kernel.tasks, self.steps - 1
        source = 0 if tasks[handover.source].when == "first" else last
        return source, handover.distance * self.steps + (last if tasks[handover.target].when == "last" else 0)

    def bound_ns(self, depths: Depths, tiles: int | None = None) -> int:
        """Bound the makespan by each pipe's work and each buffer's holding time, with their least head and tail."""
        kernel, tiles, (heads, tails) = self.kernel, tiles or self.tiles, self._heads_and_tails
        ends = []
        for pipe, busy_ns in self.busy_ns.items():
            own = [at for at, task in enumerate(kernel.tasks) if task.pipe == pipe]
            ends.append(min(heads[at] for at in own) + tiles * busy_ns + min(tails[at] for at in own))
        for ring, depth in zip(kernel.rings, depths, strict=True):
            first, last, turns = ring.users[0], ring.users[-1], 1 if ring.per_tile else self.steps
            lags_ns = sum(self._lag_ns(*pair) for pair in pairwise((*ring.users, first)))
            held_ns = tiles * (sum(self.task_ns[user] for user in ring.users) + turns * lags_ns)
            ends.append(heads[first] + -(-held_ns // depth) - self._lag_ns(last, first) + tails[last])
        return max(ends)

    def _lag_ns(self, source: int, target: int) -> int:
        return self.kernel.core.flag_latency_ns * (self.kernel.tasks[source].pipe != self.kernel.tasks[target].pipe)

    @cached_property
    def _heads_and_tails(self) -> tuple[list[int], list[int]]:
        """For each stage: the least time before its first run, and after its last."""
        links = sorted(pair for ring in self.kernel.rings for pair in pairwise(ring.users))
        heads, tails = [0] * len(self.runs), [0] * len(self.runs)
        for source, target in links:
            first_ns = self.durations_ns[source][0]
            heads[target] = max(heads[target], heads[source] + first_ns + self._lag_ns(source, target))
        for source, target in reversed(links):
            last_ns = self.durations_ns[target][1]
            tails[source] = max(tails[source], tails[target] + last_ns + self._lag_ns(source, target))
        return heads, tails
