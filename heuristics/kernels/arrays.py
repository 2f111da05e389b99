"""The arrays that the compiled decoder reads and writes."""

from collections.abc import Collection, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.structure.deadlines import latest_ends_ns
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Launch, Problem
from streamplan.heuristics.structure.stream_groups import stream_groups

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
SmallInts = NDArray[np.int32]

WINDOWS, STRICT, QUEUE = 0, 1, 2
AUTO = -1
"""The gene that leaves an op's stream to the decoder."""
LOOK_BACK = 24
"""How many ops of each stream the decoder looks back over. It treats the cores as full before that."""
NEVER = 2**62
"""Later than any time. Also the value of a mapping that does not fit, and the room of a device with no limit."""

GROUP, MEMBER_AT, MEMBER, GROUP_LABEL, APART_AT, APART, RIVAL_AT, RIVAL, SETS_AT, SETS, ORDERED, DUE, TYPICAL = range(
    13
)
"""The lists in `Tables.constraints`. They share one array, as each in `Tables` slows every kernel's compilation.

By op: its `GROUP` of ops that share a stream or -1, the `SETS` of rivals that it may not overlap, and when it is `DUE`.
By group: each `MEMBER`, its label, and the groups that are `APART` from it. `ORDERED` has pairs of ops, flattened.
"""


class Tables(NamedTuple):
    """A problem as arrays. Lists are flattened: op `v` has the entries from `x_at[v]` up to `x_at[v + 1]`."""

    before_at: Ints
    before: Ints
    mode_at: Ints
    duration: Ints
    demand: Ints
    """[mode, pool]"""
    packed: Ints
    """[mode, word]: the demand with a bit field for each pool, so that one addition serves them all."""
    pool_bits: Ints
    """[mode]: bit `pool % 63` is set for each pool that the mode uses."""
    headroom: Ints
    """[word]: a start for sums of `packed` such that an overfull pool carries into its bit of `guard`."""
    guard: Ints
    pool_size: Ints
    enough: Ints
    """[pool]: an op can start on this many units, whatever it demands: 1 of a shared pool, and all of another."""
    label: Ints
    awaited: Ints
    launch_lag: Ints
    """[op]: the fields of its `Launch`."""
    labels: int
    gap: int
    """The end of each `duration` above 0, in which the op holds no cores."""
    spared_gap: int
    slowdown: int
    """In thousandths."""
    latency: int
    wait: int
    overhead: int
    capacity: int
    max_events: int
    any_split: bool
    shares: bool
    constrained: bool
    constraints: Ints
    """Where each list begins and the last ends, and then the lists. Empty unless `constrained`."""


class Genome(NamedTuple):
    """The encoding of a schedule: the search changes it, and the decoder turns it into streams, events and times."""

    order: Ints
    """Ops in the order in which they are placed, each after its predecessors."""
    position: Ints
    """The inverse of `order`."""
    leader: Ints
    """For each op: an op whose stream it joins, `AUTO`, or `-2 - s` for stream `s`."""
    mode: Ints
    wait_price: Ints
    """One number: how many ns later an `AUTO` op would rather start than have one more wait."""
    look_back: Ints
    """One number, up to `LOOK_BACK`: an order that is sorted by time needs little."""


class DecoderState(NamedTuple):
    """The decoded ops. Tables by op have one more row, for the "op" -1 that ends an empty stream."""

    cursor: Ints
    """One number: how many ops are placed."""
    placed: Ints
    tail: Ints
    """[stream]: its last op."""
    stream: Ints
    previous: Ints
    """The op before this one on its stream."""
    ready: Ints
    start: Ints
    finish: Ints
    chosen: Ints
    """The op's mode, as a row of the tables."""
    clock: SmallInts
    """[op, stream]: the position of the last op there that this one is, or is known to follow."""
    waits: SmallInts
    """[op, i]: the ops that it waits for."""
    wait_count: Ints
    peak: Ints
    """[op, pool]: the most that any op of its stream so far demands. Kept under strict capacity only."""
    breach: Ints
    """[op]: what it costs that the op breaks a constraint."""
    barred: Ints
    """[stream]: a constraint keeps the op under trial off it."""
    launched: Ints
    """One number: when the host has launched the op under trial."""
    needs: Ints
    trial: Ints
    last: Ints
    nearby: Ints
    """These four are scratch space."""


def zeros(*shape: int) -> Ints:
    return np.zeros(shape, np.int64)


def flattened(rows: Sequence[Collection[int]]) -> tuple[Ints, Ints]:
    """Lists as two arrays: where each row starts, and all entries."""
    return np.array([0, *accumulate(map(len, rows))], np.int64), np.fromiter(chain.from_iterable(rows), np.int64)


@per_problem
def tables_of(problem: Problem) -> Tables:
    modes = list(chain.from_iterable(problem.modes))
    demand = np.array([mode.demand for mode in modes], np.int64).reshape(len(modes), len(problem.pools))
    packed, headroom, guard, shift = [np.zeros(len(modes), np.int64)], [0], [0], 0
    pool_bits = np.zeros(len(modes), np.int64)
    for pool, size in enumerate(problem.pool_sizes):
        width = size.bit_length()
        if shift + width >= 63:
            packed, headroom, guard, shift = [*packed, np.zeros(len(modes), np.int64)], [*headroom, 0], [*guard, 0], 0
        packed[-1] |= demand[:, pool] << shift
        headroom[-1] |= (2**width - 1 - size) << shift
        guard[-1] |= 1 << (shift + width)
        pool_bits |= (demand[:, pool] > 0).astype(np.int64) << (pool % 63)
        shift += width + 1
    hardware, shared, launches = problem.hardware, problem.shared_pools, zeros(2, problem.size)
    launches.T[:] = problem.launches or Launch()
    return Tables(
        *flattened(problem.before),
        mode_at=np.array([0, *accumulate(map(len, problem.modes))], np.int64),
        duration=np.array([mode.duration_ns for mode in modes], np.int64),
        demand=demand,
        packed=np.stack(packed, axis=1),
        pool_bits=pool_bits,
        headroom=np.array(headroom, np.int64),
        guard=np.array(guard, np.int64),
        pool_size=np.array(problem.pool_sizes, np.int64),
        enough=np.array([1 if at in shared else size for at, size in enumerate(problem.pool_sizes)], np.int64),
        label=np.array(problem.labels, np.int64),
        awaited=launches[0],
        launch_lag=launches[1],
        labels=problem.label_count,
        gap=problem.gap_ns,
        spared_gap=problem.spared_gap_ns,
        slowdown=hardware.scaled_slowdown,
        latency=hardware.event_latency_ns,
        wait=hardware.event_wait_ns,
        overhead=hardware.stream_overhead_ns,
        capacity={"windows": WINDOWS, "strict": STRICT, "queue": QUEUE}[problem.capacity],
        max_events=NEVER if hardware.max_events is None else min(hardware.max_events, NEVER),
        any_split=problem.any_split,
        shares=bool(shared),
        constrained=bool(problem.constraints),
        constraints=_constraint_tables(problem),
    )


def _constraint_tables(problem: Problem) -> Ints:
    if not problem.constraints:
        return zeros(0)
    numbered, groups, latest_ns = problem.numbered, stream_groups(problem), latest_ends_ns(problem)
    group, due = zeros(problem.size) - 1, zeros(problem.size) + NEVER
    group[list(groups.group_of)], due[list(latest_ns)] = list(groups.group_of.values()), list(latest_ns.values())
    rivals: list[list[int]] = [[] for _ in problem.names]
    for at, ops in enumerate(numbered.exclusive):
        for op in ops:
            rivals[op].append(at)
    lists = [
        group,
        *flattened(groups.members),
        np.array(groups.labels, np.int64),
        *flattened(groups.apart),
        *flattened(numbered.exclusive),
        *flattened(rivals),
        np.array(numbered.ordered, np.int64).ravel(),
        due,
        np.array([problem.typical_ns], np.int64),
    ]
    return np.concatenate([np.cumsum([len(lists) + 1, *map(len, lists)], dtype=np.int64), *lists])


def new_state(tables: Tables, streams: int) -> DecoderState:
    rows = len(tables.label) + 1

    return DecoderState(
        cursor=zeros(1),
        placed=zeros(rows),
        tail=zeros(streams) - 1,
        stream=zeros(rows),
        previous=zeros(rows),
        ready=zeros(rows),
        start=zeros(rows),
        finish=zeros(rows),
        chosen=zeros(rows),
        clock=np.full((rows, streams), -1, np.int32),
        waits=np.zeros((rows, streams), np.int32),
        wait_count=zeros(rows),
        peak=zeros(rows, len(tables.pool_size)),
        breach=zeros(rows),
        barred=zeros(streams),
        launched=zeros(1),
        needs=zeros(streams),
        trial=zeros(streams + 1),
        last=zeros(streams),
        nearby=zeros(streams * (LOOK_BACK + 1)),
    )
