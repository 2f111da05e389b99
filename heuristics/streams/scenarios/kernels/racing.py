"""Simulated annealing on the mean of exactly simulated samples, for plans whose ops may overtake each other.

Three things make that affordable. Blocks between cut ops run one after another, so only those that a move touches are
simulated. A move *races* the present plan sample by sample, and drops out once it is likely to lose. And a move that
changes no time in the first few samples is taken to change none.
"""

import math
from typing import NamedTuple

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Floats, Ints, Tables
from streamplan.heuristics.kernels.fixed_annealer import FixedAnnealerState, derive_fixed_events, mutate_fixed
from streamplan.heuristics.kernels.moves import draw, draw_exponential
from streamplan.heuristics.kernels.queueing import QueueState, simulate
from streamplan.heuristics.kernels.sharing import simulate_sharing
from streamplan.heuristics.kernels.sharing_annealer import (
    MODE,
    ORDER,
    STREAM,
    SharingAnnealerState,
    derive_events,
    mutate_genes,
)

UNCHANGED_SAMPLES = 2


class Race(NamedTuple):
    """The buckets, the samples, and the present plan's cost in each. The kernels overwrite their `Tables` from it."""

    duration: Ints
    """[bucket, mode]. This and the next four are those of `Tables`."""
    demand: Ints
    packed: Ints
    pool_bits: Ints
    launch_lag: Ints
    weight: Floats
    factor: Floats
    """[sample, op]. A sample is simulated in every bucket."""
    bounds: Ints
    """[block]: its first position, and then the last of all. Neighbouring blocks share a cut op."""
    block_at: Ints
    """[position]: the last block that has it."""
    cost: Floats
    """[block, sample]: of the accepted genes."""
    trial: Floats
    is_fixed: bool
    forbids_queueing: bool
    """At the buckets' own durations."""
    stream_price: float
    event_price: float
    excess_price: float
    finish_weight: float
    """The weight of the ops' mean finish beside the makespan: it leads the search across plateaus."""
    patience: float
    """A move drops out when it is behind by this many standard errors."""
    first_slack: float
    """Or by this many ns in the first sample."""


@step
def _load(t: Tables, q: QueueState, r: Race, bucket: int, sample: int) -> None:
    """Give the span's ops their durations in this bucket and sample; in sample -1, the bucket's own."""
    for position in range(q.span[0], q.span[1]):
        op = q.order[position]
        row = t.mode_at[op] + q.mode[op]
        duration = r.duration[bucket, row]
        if duration and sample >= 0:
            duration = t.gap + max(1, int((duration - t.gap) * r.factor[sample, op]))
        t.duration[row] = duration
        if len(r.weight) > 1:
            t.pool_bits[row], t.launch_lag[op] = r.pool_bits[bucket, row], r.launch_lag[bucket, op]
            for pool in range(len(t.pool_size)):
                t.demand[row, pool] = r.demand[bucket, row, pool]
            for word in range(len(t.guard)):
                t.packed[row, word] = r.packed[bucket, row, word]


@kernel
def _cost(t: Tables, q: QueueState, r: Race, block: int, sample: int) -> float:
    """The block's weighted time after its first cut op. In sample -1 it is infinite if an op queues."""
    begin, end = r.bounds[block], r.bounds[block + 1] + 1
    q.span[0], q.span[1], total = begin, end, 0.0
    for position in range(begin, end if block else 0):
        op = q.order[position]
        for at in range(q.waits_at[op], q.waits_at[op + 1]):
            q.finish[q.waits[at]] = 0
    for bucket in range(len(r.weight)):
        _load(t, q, r, bucket, sample)
        makespan, finishes = simulate_sharing(t, q) if t.shares else simulate(t, q), 0.0
        if makespan == NEVER:
            return math.inf
        for position in range(begin, end):
            op = q.order[position]
            finishes += q.finish[op]
            if sample < 0 and q.start[op] > q.ready[op]:
                return math.inf
        origin = q.finish[q.order[begin]] if block else 0
        total += r.weight[bucket] * (makespan - origin + r.finish_weight * (finishes / (end - begin) - origin))
    return total


@kernel
def _derive(t: Tables, q: QueueState, a: SharingAnnealerState, f: FixedAnnealerState, r: Race) -> float:
    """Make the genes a schedule, and return the price of its streams and events."""
    events, used = derive_fixed_events(t, q, f) if r.is_fixed else derive_events(t, q, a), 0
    for stream in range(len(q.head)):
        q.woken[stream] = 0
    for stream in q.stream:
        used, q.woken[stream] = used + 1 - q.woken[stream], 1
    return r.stream_price * used + r.event_price * events + r.excess_price * max(0, events - t.max_events)


@step
def _mutate(t: Tables, q: QueueState, a: SharingAnnealerState, r: Race) -> None:
    if not r.is_fixed:
        mutate_genes(t, a, len(q.head))
        return
    mutate_fixed(t, q, a.rng)
    for op in range(len(q.order)):
        a.genes[STREAM, op], a.genes[MODE, op] = q.stream[op], q.mode[op]


@step
def _changed(a: SharingAnnealerState) -> tuple[int, int]:
    """The first and the last column in which the genes differ from the accepted ones.

    A block has the same numbers as ops and as positions, so these name the blocks either way.
    """
    first, last = len(a.position), -1
    for row in range(ORDER, len(a.genes)):
        for column in range(len(a.position)):
            differs = a.genes[row, column] != a.kept[row, column]
            first, last = min(first, column if differs else first), max(last, column if differs else -1)
    return first, last


@step
def _wins(t: Tables, q: QueueState, r: Race, first: int, last: int, allowed: float, offset: int) -> tuple[bool, int]:
    """Race the schedule on these blocks. Say if it is at most `allowed` worse, and how many samples that took."""
    for block in range(first, last + 1 if r.forbids_queueing else 0):
        if _cost(t, q, r, block, -1) == math.inf:
            return False, 1
    samples, total, squares = len(r.factor), 0.0, 0.0
    for count in range(1, samples + 1):
        sample, change = (offset + count - 1) % samples, 0.0
        for block in range(first, last + 1):
            r.trial[block, sample] = _cost(t, q, r, block, sample)
            change += r.trial[block, sample] - r.cost[block, sample]
        total, squares = total + change, squares + change * change
        if count == UNCHANGED_SAMPLES and squares < 1e-6:
            return allowed >= 0, count
        error = math.sqrt(max(0.0, squares - total * total / count) / max(1, count - 1) / count)
        doubt = (r.patience * error + r.first_slack / count**2) * (count < samples)
        if not total / count <= allowed + doubt:
            return False, count
    for block in range(first, last + 1):
        for sample in range(samples):
            r.cost[block, sample] = r.trial[block, sample]
    return True, samples


@kernel
def anneal_racing(
    t: Tables, q: QueueState, a: SharingAnnealerState, f: FixedAnnealerState, r: Race, work: int, temperature: float
) -> int:
    """Try moves on the genes until about `work` ops are simulated. Return the number of moves."""
    size, moves = len(q.order), 0
    for op in range(size):
        q.order[op], q.stream[op], q.mode[op] = a.genes[ORDER, op], a.genes[STREAM, op], a.genes[MODE, op]
    price = _derive(t, q, a, f, r)
    for block in range(len(r.cost)):
        for sample in range(len(r.factor)):
            r.cost[block, sample] = _cost(t, q, r, block, sample)
    _settle(q, a, 0, size - 1, True)
    while work > 0:
        _mutate(t, q, a, r)
        trial = _derive(t, q, a, f, r)
        low, high = _changed(a)
        moves, work = moves + 1, work - 1 - size // 3
        if high >= 0:
            first, last = r.block_at[max(0, low - 1)], r.block_at[high]
            allowed = price - trial + temperature * draw_exponential(a.rng)
            wins, samples = _wins(t, q, r, first, last, allowed, draw(a.rng, len(r.factor)))
            work -= samples * len(r.weight) * (r.bounds[last + 1] - r.bounds[first] + 4 * (last + 1 - first))
            price = trial if wins else price
            _settle(q, a, low, high, wins)
    _derive(t, q, a, f, r)
    return moves


@step
def _settle(q: QueueState, a: SharingAnnealerState, low: int, high: int, accept: bool) -> None:
    """Accept the genes in these columns, or take them back."""
    source, target = (a.genes, a.kept) if accept else (a.kept, a.genes)
    for op in range(low, high + 1):
        for row in range(len(source)):
            target[row, op] = source[row, op]
        q.stream[op], q.mode[op] = source[STREAM, op], source[MODE, op]
