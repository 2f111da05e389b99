"""Lists the downward-closed sets of a graph, breadth first."""

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.mapping.contiguous.kernels.tables import Lattice


@step
def holds(member: Ints, at: int, block: int) -> bool:
    return bool(member[at, block >> 6] >> (block & 63) & 1)


@kernel
def list_sets(
    sets: Lattice, before_at: Ints, before: Ints, after_at: Ints, after: Ints, weights: Ints, keys: Ints, table: Ints
) -> int:
    """Fill `sets` and count them; 0 if they outgrow it. `weights` is [ns, bytes or hash key][block]."""
    member, arc_block, blocks = sets.member, sets.arc_block, len(before_at) - 1
    count, arcs, at = 1, 0, 0
    while at < count:
        first = arcs
        if arcs + blocks > len(arc_block):
            return 0
        arcs = sets.arc_at[at + 1] = _list_arcs(sets, before_at, before, after_at, after, at, first)
        for arc in range(first, arcs):
            if count == len(member):
                return 0
            block = arc_block[arc]
            for word in range(member.shape[1]):
                member[count, word] = member[at, word]
            member[count, block >> 6] |= 1 << (block & 63)
            keys[count] = keys[at] ^ weights[2, block]
            slot = _slot(member, count, keys[count], table)
            if not table[slot]:
                table[slot], sets.parent[count], sets.added[count] = count, at, block
                sets.done_ns[count] = sets.done_ns[at] + weights[0, block]
                sets.done_bytes[count] = sets.done_bytes[at] + weights[1, block]
                count += 1
            sets.arc_set[arc] = table[slot]
        at += 1
    return count


@step
def _list_arcs(sets: Lattice, before_at: Ints, before: Ints, after_at: Ints, after: Ints, at: int, first: int) -> int:
    """List the blocks that can join set `at`, rising, as the arcs from `first` on. Return the new number of arcs."""
    member, arc_block, added, arcs = sets.member, sets.arc_block, sets.added[at], first
    if at == 0:
        for block in range(len(before_at) - 1):
            if before_at[block] == before_at[block + 1]:
                arc_block[arcs] = block
                arcs += 1
    else:
        for arc in range(sets.arc_at[sets.parent[at]], sets.arc_at[sets.parent[at] + 1]):
            if arc_block[arc] != added:
                arc_block[arcs] = arc_block[arc]
                arcs += 1
        for edge in range(after_at[added], after_at[added + 1]):
            block = after[edge]
            waiting = before_at[block + 1] - 1
            while waiting >= before_at[block] and holds(member, at, before[waiting]):
                waiting -= 1
            if waiting < before_at[block]:
                place = arcs
                while place > first and arc_block[place - 1] > block:
                    arc_block[place] = arc_block[place - 1]
                    place -= 1
                arc_block[place] = block
                arcs += 1
    return arcs


@step
def _slot(member: Ints, at: int, key: int, table: Ints) -> int:
    """Where the hash table has this set, or else the empty place for it."""
    slot = key % len(table)
    while table[slot]:
        word = 0
        while word < member.shape[1] and member[table[slot], word] == member[at, word]:
            word += 1
        if word == member.shape[1]:
            break
        slot = (slot + 1) % len(table)
    return slot
