"""Nimble's second matching: a chain takes over the stream of one that is sure to have ended.

The matching is on the transitive closure, which is never built. A search walks back along edges, through the states
2v ("look among the ancestors of op v") and 2v + 1 ("op v is such an ancestor").
"""

from collections.abc import Sequence
from itertools import pairwise

from streamplan.heuristics.structure.dag import Neighbours

FREE = -1


def joined_chains(before: Neighbours, chains: Sequence[Sequence[int]]) -> list[list[int]]:
    """The fewest sequences of whole chains in which each chain's end is an ancestor of the next one's head."""
    heir = {chain[-1]: FREE for chain in chains}
    heads = [chain[0] for chain in chains]
    while True:
        tried = [0] * (2 * len(before))
        unmatched = [head for head in heads if not _augment(head, before, heir, tried)]
        if len(unmatched) == len(heads):
            break
        heads = unmatched
    starting_at = {chain[0]: chain for chain in chains}
    joined = [list(starting_at[head]) for head in heads]
    for ops in joined:
        while heir[ops[-1]] != FREE:
            ops += starting_at[heir[ops[-1]]]
    return joined


def _augment(head: int, before: Neighbours, heir: dict[int, int], tried: list[int]) -> bool:
    """Match a chain's head along an alternating path. `tried` counts each state's failed moves in this round."""
    path = {2 * head: None}
    while path:
        state = next(reversed(path))
        (op, is_ancestor), at = divmod(state, 2), tried[state]
        if is_ancestor and heir.get(op) == FREE:
            for first, second in pairwise(path):
                if first % 2 and first // 2 != second // 2:
                    heir[first // 2], head = head, second // 2
            heir[op] = head
            return True
        if at >= (1 + (op in heir) if is_ancestor else len(before[op])):
            path.popitem()
            if path:
                tried[next(reversed(path))] += 1
        elif (move := 2 * (heir[op] if at else op) if is_ancestor else 2 * before[op][-1 - at] + 1) in path:
            tried[state] += 1
        else:
            path[move] = None
    return False
