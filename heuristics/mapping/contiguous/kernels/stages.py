"""One step of the DP: tries every stage that the next device could take."""

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.mapping.contiguous.kernels.sets import holds
from streamplan.heuristics.mapping.contiguous.kernels.tables import MISSING, SHARED, STAGED, Costs, Labels, Lattice

# A row of the stack. FIXED is the load that can only grow with the stage; OPEN is that of transfers to and from
# blocks that may yet join it. WORST is the busiest link.
_SET, _ARC, _BLOCK, _FIXED, _OPEN, _WORST, _BYTES = range(7)
STACK_COLUMNS = 7


# Kept whole: an explicit-stack search, since compiled code here neither recurses nor allocates.
@kernel
def extend(  # noqa: C901
    sets: Lattice, costs: Costs, search: Labels, cutoff: Ints, stage: int, first: int, limit_ns: int, serial: bool
) -> tuple[int, int]:
    """Grow stages from the labels from `first` on, for a while. Returns the next label and the steps taken.

    A stage's blocks are added in rising order, so that each larger set is met once. A label's value is the largest
    load, or with `serial` the sum of the loads. `cutoff[stages used, set]` is the value that a label must be below.
    """
    value_ns, stack, labels = search.value_ns, search.stack, search.value_ns.shape[1]
    width, whole, last = labels // len(sets.member), len(sets.member) - 1, stage == len(costs.room_bytes) - 1
    steps = 0
    for label in range(first, labels):
        so_far = value_ns[stage, label]
        if so_far >= cutoff[stage, label // width]:
            continue
        if steps > 500_000:
            return label, steps
        at = label
        for earlier in range(stage, -1, -1):
            search.path[earlier] = at // width
            at = search.previous[earlier, at]
        for column in range(STACK_COLUMNS):
            stack[0, column] = 0
        stack[0, _SET], stack[0, _ARC], stack[0, _BLOCK] = label // width, sets.arc_at[label // width], -1
        depth = 0
        while True:
            arc, end = stack[depth, _ARC], sets.arc_at[stack[depth, _SET] + 1]
            if last:
                end = min(end, sets.arc_at[stack[depth, _SET]] + 1)
            while arc < end and (
                sets.arc_block[arc] < stack[depth, _BLOCK] or costs.duration_ns[stage, sets.arc_block[arc]] < 0
            ):
                arc += 1
            if arc < end:
                stack[depth, _ARC] = arc + 1
                block, at, sign = sets.arc_block[arc], sets.arc_set[arc], 1
                if stack[depth, _FIXED] + costs.duration_ns[stage, block] >= limit_ns:
                    continue
                depth += 1
                for column in range(_FIXED, STACK_COLUMNS):
                    stack[depth, column] = stack[depth - 1, column]
                stack[depth, _SET], stack[depth, _ARC], stack[depth, _BLOCK] = at, sets.arc_at[at], block
            elif depth:
                block, sign = stack[depth, _BLOCK], -1
            else:
                break
            steps += _move(sets, costs, search, stage, depth, block, sign, serial)
            if sign < 0:
                depth -= 1
                continue
            least = stack[depth, _FIXED]
            if serial:
                least += so_far + sets.done_ns[whole] - sets.done_ns[at]
            if max(least, stack[depth, _WORST]) >= limit_ns or stack[depth, _BYTES] > costs.room_bytes[stage]:
                stack[depth, _ARC] = sets.arc_at[at + 1]
                continue
            value = stack[depth, _FIXED] + stack[depth, _OPEN]
            value = so_far + value if serial else max(so_far, value, stack[depth, _WORST])
            place = at * width + width - 1
            if value < cutoff[stage + 1, at] and value < value_ns[stage + 1, place]:
                while place > at * width and value < value_ns[stage + 1, place - 1]:
                    value_ns[stage + 1, place] = value_ns[stage + 1, place - 1]
                    search.previous[stage + 1, place] = search.previous[stage + 1, place - 1]
                    place -= 1
                value_ns[stage + 1, place], search.previous[stage + 1, place] = value, label
    return labels, steps


# Kept whole: the DP's innermost loop, whose cases all update the same four sums.
@step
def _move(  # noqa: C901
    sets: Lattice, costs: Costs, search: Labels, stage: int, depth: int, block: int, sign: int, serial: bool
) -> int:
    """Put a block into the stage, or with a negative sign take it out. Returns the steps taken.

    Transfers with an earlier stage are priced on their true link, and those with a later one on that to the next.
    """
    stack, readers = search.stack, search.readers
    fixed_ns, open_ns, worst_ns, size_bytes = costs.duration_ns[stage, block], 0, 0, costs.own_bytes[block]
    edge, following, steps = (1 if sign > 0 else 0), min(stage + 1, len(costs.room_bytes) - 1), 1
    search.inside[block] = edge
    for at in range(costs.tied_at[block], costs.tied_at[block + 1]):
        steps += 1
        search.users[costs.tied[at]] += sign
        if search.users[costs.tied[at]] == edge:
            size_bytes += costs.tied_bytes[costs.tied[at]]
    for at in range(costs.read_at[block], costs.read_at[block + 1]):
        steps += 1
        net = costs.read[at]
        readers[net] += sign
        if search.inside[costs.source[net]]:
            if not serial and readers[net] == costs.target_at[net + 1] - costs.target_at[net]:
                open_ns -= _staging_ns(costs, costs.link[stage, following], net, False)
        elif readers[net] == edge:
            sender = _stage_of(sets, search, stage, costs.source[net])
            if sender == stage:
                open_ns += _staging_ns(costs, costs.link[following, stage], net, serial)
            else:
                fixed_ns += _staging_ns(costs, costs.link[sender, stage], net, serial)
                worst_ns = max(worst_ns, _load_link(costs, search, costs.link[sender, stage], 0, sender, net, sign))
    for net in range(costs.sent_at[block], costs.sent_at[block + 1]):
        steps += 1
        if readers[net]:
            open_ns -= _staging_ns(costs, costs.link[following, stage], net, serial)
        back_ns, behind = 0, False
        if costs.target[costs.target_at[net]] < block:
            for earlier in range(stage):
                search.seen[earlier] = 0
            for at in range(costs.target_at[net], costs.target_at[net + 1]):
                steps += 1
                receiver = _stage_of(sets, search, stage, costs.target[at])
                if receiver < stage and not search.seen[receiver]:
                    search.seen[receiver], behind, link = 1, True, costs.link[stage, receiver]
                    back_ns = max(back_ns, _staging_ns(costs, link, net, False))
                    worst_ns = max(worst_ns, _load_link(costs, search, link, 1, receiver, net, sign))
        if not serial and behind:
            fixed_ns += back_ns
        elif not serial and readers[net] < costs.target_at[net + 1] - costs.target_at[net]:
            open_ns += _staging_ns(costs, costs.link[stage, following], net, False)
    stack[depth, _FIXED] += fixed_ns
    stack[depth, _OPEN] += open_ns
    stack[depth, _BYTES] += size_bytes
    if not serial or worst_ns == NEVER:
        stack[depth, _WORST] = max(stack[depth, _WORST], worst_ns)
    return steps


@step
def _stage_of(sets: Lattice, search: Labels, stage: int, block: int) -> int:
    """The earlier stage that has the block, or else this one."""
    while holds(sets.member, search.path[stage], block):
        stage -= 1
    return stage


@step
def _staging_ns(costs: Costs, link: int, net: int, serial: bool) -> int:
    """What a transfer adds to a device's load."""
    return int(costs.price_ns[link, costs.size[net]]) if serial or costs.kind[link] == STAGED else 0


@step
def _load_link(costs: Costs, search: Labels, link: int, direction: int, other: int, net: int, sign: int) -> int:
    """Add a transfer to a link's load, or take it off. Returns that load."""
    if costs.kind[link] == SHARED:
        search.link_ns[direction, other] += sign * costs.price_ns[link, costs.size[net]]
    return NEVER if costs.kind[link] == MISSING else int(search.link_ns[direction, other])
