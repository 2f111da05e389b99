"""Finds the heaviest sets of ops that can run together, and moves the weights toward the best that such sets allow."""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import Floats, Ints, SmallInts

NO_ITEM = -1


class Knapsack(NamedTuple):
    """A `Diagram` with two pools. An *item* is a group's demand: its ops share a weight in the modes with that one."""

    group: Ints
    skip: Ints
    take: Ints
    after_first: Ints
    item_at: Ints
    """[group]: its first item."""
    demand: Ints
    """[item, pool]"""
    weight: SmallInts
    """[item]"""
    most: SmallInts
    """[state, free units of one pool, of the other]: the most that a set can still gain."""
    heaviest: Ints
    """[item]: the most that a set weighs which begins with it."""
    members: Ints
    """[item, i]: that set's items, and then `NO_ITEM`."""


@step
def _raise_row(row: SmallInts, other: SmallInts, weight: int) -> None:
    for at in range(len(row)):
        row[at] = max(row[at], np.int32(other[at] + weight))


@step
def _fill(k: Knapsack, state: int) -> None:
    most, group, skip, take = k.most, k.group[state], k.skip[state], k.take[state]
    for row in range(most.shape[1]):
        for column in range(most.shape[2]):
            most[state, row, column] = most[skip, row, column]
    for item in range(k.item_at[group], k.item_at[group + 1]):
        weight, up, back = k.weight[item], k.demand[item, 0], k.demand[item, 1]
        if weight > 0:
            for row in range(up, most.shape[1]):
                _raise_row(most[state, row][back:], most[take, row - up], weight)


@step
def _trace(k: Knapsack, first: int, state: int) -> None:
    row, column = k.most.shape[1] - 1 - k.demand[first, 0], k.most.shape[2] - 1 - k.demand[first, 1]
    k.heaviest[first], k.members[first, 0], count = k.weight[first] + k.most[state, row, column], first, 1
    while k.most[state, row, column] > 0:
        group, following, left = k.group[state], k.skip[state], k.most[state, row, column]
        for item in range(k.item_at[group], k.item_at[group + 1]):
            up, back = row - k.demand[item, 0], column - k.demand[item, 1]
            if k.weight[item] > 0 and min(up, back) >= 0 and k.most[k.take[state], up, back] + k.weight[item] == left:
                k.members[first, count] = item
                count, row, column, following = count + 1, up, back, k.take[state]
                break
        state = following
    for at in range(count, k.members.shape[1]):
        k.members[first, at] = NO_ITEM


@kernel
def find_heaviest(k: Knapsack) -> None:
    """Fill in `heaviest` and `members`. The arithmetic is in whole numbers, and exact."""
    for state in range(1, len(k.group)):
        _fill(k, state)
    for group in range(len(k.after_first)):
        for item in range(k.item_at[group], k.item_at[group + 1]):
            _trace(k, item, k.after_first[group])


class Program(NamedTuple):
    """A linear program: maximise the sum of `value` times `mass` over the ops.

    `value` has the items' weights, and then for each op the part of its shortest mode that it takes from the device. An
    op takes no more than in any of its modes, no weight is negative, and no listed set weighs more than 1.
    """

    value: Floats
    centre: Floats
    """Where `value` was before this proximal step."""
    mass: Floats
    """The time that depends on each value. A value with much of it is slow to give way."""
    mode_op: Ints
    mode_item: Ints
    mode_length: Floats
    """As a multiple of the op's shortest mode."""
    mode_dual: Floats
    sign_dual: Floats


@step
def _project_modes(p: Program) -> None:
    for mode in range(len(p.mode_op)):
        op, item, length = p.mode_op[mode], p.mode_item[mode], p.mode_length[mode]
        excess, give = p.value[op] - length * p.value[item], 1 / p.mass[op] + length * length / p.mass[item]
        push = max(excess / give, -p.mode_dual[mode])
        p.mode_dual[mode] += push
        p.value[op] -= push / p.mass[op]
        p.value[item] += push * length / p.mass[item]
    for item in range(len(p.sign_dual)):
        push = max(-p.value[item], -p.sign_dual[item])
        p.sign_dual[item] += push
        p.value[item] += push


@step
def _project_sets(p: Program, members: Ints, give: Floats, dual: Floats) -> None:
    for at in range(len(members)):
        excess, count = -1.0, 0
        while count < members.shape[1] and members[at, count] != NO_ITEM:
            excess += p.value[members[at, count]]
            count += 1
        if excess > 0 or dual[at] > 0:
            push = max(excess / give[at], -dual[at])
            dual[at] += push
            for place in range(count):
                p.value[members[at, place]] -= push / p.mass[members[at, place]]


@kernel
def ascend(p: Program, members: Ints, give: Floats, dual: Floats, steps: int, sweeps: int) -> None:
    """Take proximal steps, each solved roughly by Hildreth's projections onto one constraint at a time.

    `value` is always the centre, plus a step up for each op, less what the duals push back. `give` is how far a set's
    weight falls for each unit of its dual.
    """
    for _ in range(steps):
        for at in range(len(p.value)):
            p.value[at], p.centre[at] = 2 * p.value[at] - p.centre[at], p.value[at]
        for _ in range(sweeps):
            _project_modes(p)
            _project_sets(p, members, give, dual)
