"""Estimates how long each op takes under every core limit. The modes are made only on request, and are marked."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache

from streamplan.models.core_limits import without_bandwidth
from streamplan.models.costs import BANDWIDTH_POOL
from streamplan.models.graph import Graph
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.op import Mode, Op
from streamplan.models.plan import Plan
from streamplan.models.values import units

FIXED_NS = 1500
"""The part of a kernel's duration that more cores do not shorten: about the shortest kernel in public traces."""
MAX_MODES = 150_000
"""A graph that would get more than this has its cores divided in coarser steps."""
_STEPS = (384, 48, 24, 12, 4)
"""Into how many steps an op's cores may be divided. Each count keeps the half and the quarter."""
_CORE_POOLS = frozenset({"aic", "aiv", "sm"})
_UNLIMITED_POOLS = frozenset({"aicpu", "hccl", BANDWIDTH_POOL})
"""A core limit reaches neither AI CPU kernels nor the collectives that the AI CPU drives."""
_ATB_TYPE = re.compile(r"^atb[.:]|^Atb[A-Z]|(NdKernel|NzKernel|Tactic)$")
"""The vendor does not promise that the kernels of its ATB library obey a limit."""

Cores = tuple[tuple[str, int], ...]


def with_estimated_modes(graph: Graph) -> Graph:
    """The graph in which ops take any core limit as a cap, and have a mode for each number of cores below their own.

    Modes that an op already has are kept. Kernels that do not obey a limit get no modes, and are marked to ignore it.
    """
    rates = graph.hardware and graph.hardware.roofline
    splits_kernels = rates and rates.max_cores_per_op != 1
    pools = _CORE_POOLS | ({rates.matrix_pool, rates.vector_pool} if rates and splits_kernels else set())
    cores = [_cores(op.demand, pools) if _obeys_limits(op) else () for op in graph.ops]
    counts = Counter(cores)
    fitting = (n for n in _STEPS if sum(len(_narrower(own, n)) * ops for own, ops in counts.items()) <= MAX_MODES)
    steps = next(fitting, _STEPS[-1])
    return replace(graph, ops=tuple(_with_modes(op, own, steps) for op, own in zip(graph.ops, cores, strict=True)))


def was_solved_for(plan: Plan, graph: Graph) -> bool:
    """Whether the plan's recorded hash, if it has one, is this graph's.

    Stored plans may have the hash of the same graph with estimates for only a half and a quarter of the cores.
    """
    if plan.graph_digest in (None, graph.digest):
        return True
    if not any(op.limit_rule for op in graph.ops):
        return False
    return plan.graph_digest == replace(graph, ops=tuple(map(_with_half_and_quarter, graph.ops))).digest


def _obeys_limits(op: Op) -> bool:
    if op.modes:
        return True
    return bool(op.duration_ns) and not (op.limit_rule == "ignore" or op.exclusive or _ATB_TYPE.search(op.type or ""))


def _cores(demand: Mapping[str, int], pools: Collection[str]) -> Cores:
    return tuple((pool, count) for pool, count in demand.items() if pool in pools)


def _with_modes(op: Op, cores: Cores, steps: int) -> Op:
    if cores:
        added = _estimates(Mode(op.duration_ns, op.demand), op.modes, cores, _narrower(cores, steps))
        return replace(op, modes=(*op.modes, *added), limit_rule="cap")
    if not op.modes and (not _obeys_limits(op) or op.demand.keys() <= _UNLIMITED_POOLS):
        return replace(op, limit_rule="ignore")
    return op  # Nothing is known of its pools, so a limit on it must still name one of its modes.


@lru_cache(maxsize=1024)
def _narrower(cores: Cores, steps: int) -> tuple[Cores, ...]:
    """Every smaller set of cores in which none is idle, the widest first. A pool is divided in at most `steps`.

    A mixed kernel runs in blocks of one cube core and two vector cores, so it gives up whole blocks.
    """
    sizes = sorted(count for _, count in cores)
    if len(sizes) == 2 and sizes[1] == 2 * sizes[0]:
        del sizes[1]
    shares = {Fraction(max(1, size * step // steps), size) for size in sizes for step in range(steps)} - {1}
    rows = (tuple((pool, math.ceil(count * share)) for pool, count in cores) for share in sorted(shares, reverse=True))
    return tuple(row for row in dict.fromkeys(rows) if row != cores)


@lru_cache(maxsize=1024)
def _estimates(own: Mode, known: tuple[Mode, ...], cores: Cores, wanted: Sequence[Cores]) -> tuple[Mode, ...]:
    """A mode for each of the `wanted` sets of cores that has none. Repeated blocks share the result."""
    whole = without_bandwidth(own.demand)
    taken = [without_bandwidth(mode.demand) for mode in known]
    points = {1.0: own.duration_ns}
    for mode, held in zip(known, taken, strict=True):
        if not mode.estimated and held.keys() == whole.keys() and all(held[pool] <= whole[pool] for pool in held):
            points.setdefault(max(count / held[pool] for pool, count in cores), mode.duration_ns)
    line, bandwidth, modes = sorted(points.items()), own.demand.get(BANDWIDTH_POOL, 0), []
    for fewer in wanted:
        if taken and whole | dict(fewer) in taken:
            continue
        duration_ns = _duration_ns(line, max(whole[pool] / count for pool, count in fewer))
        if 0 < duration_ns <= MAX_DURATION_NS:
            share = min(bandwidth, math.ceil(bandwidth * own.duration_ns / duration_ns))
            modes.append(Mode(duration_ns, _demand(own.demand, fewer, share), estimated=True))
    return tuple(modes)


def _duration_ns(line: Iterable[tuple[float, int]], load: float) -> int:
    """The duration when each core has `load` times its usual work, from the known (load, duration) points in order.

    Between two points it is linear in the load. Past the last, all of that point's time but `FIXED_NS` grows with it.
    """
    last_load, last_ns = 0.0, 0
    for known_load, known_ns in line:
        if load <= known_load:
            return last_ns + math.ceil((known_ns - last_ns) * (load - last_load) / (known_load - last_load))
        last_load, last_ns = known_load, known_ns
    fixed_ns = min(FIXED_NS, last_ns)
    return fixed_ns + math.ceil((last_ns - fixed_ns) * (load / last_load))


@lru_cache(maxsize=8192)
def _demand(own: Mapping[str, int], fewer: Cores, bandwidth: int) -> Mapping[str, int]:
    """Modes share their demand objects, as ops do."""
    return units({**own, **dict(fewer), BANDWIDTH_POOL: bandwidth}, "a mode's demand for")


def _with_half_and_quarter(op: Op) -> Op:
    modes, cores = tuple(mode for mode in op.modes if not mode.estimated), _cores(op.demand, _CORE_POOLS)
    if cores and not modes and not op.exclusive and op.duration_ns > FIXED_NS:
        parts = (n for n in (2, 4) if max(count for _, count in cores) >= 2 * n)
        wanted = tuple(tuple((pool, max(1, count // n)) for pool, count in cores) for n in parts)
        modes = _estimates(Mode(op.duration_ns, op.demand), (), cores, wanted)
    return replace(op, modes=modes, limit_rule=None)
