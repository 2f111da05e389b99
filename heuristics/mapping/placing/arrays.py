"""The arrays that the kernels work on. A list `x` with `x_at` holds row i in x[x_at[i] : x_at[i + 1]]."""

from typing import NamedTuple

from streamplan.heuristics.kernels.arrays import Ints


class Units(NamedTuple):
    """The units, which are groups or single ops: their neighbours, work and memory."""

    of: Ints
    near_at: Ints
    near: Ints
    """The units that share an edge with it."""
    allowed: Ints
    """[unit, device]"""
    work_ns: Ints
    """[unit, device]"""
    own_bytes: Ints
    tied_at: Ints
    tied: Ints
    tied_bytes: Ints
    again_bytes: Ints
    """By tied weight: what each user after the first adds. A set of units to keep apart is one that then overflows."""
    room_bytes: Ints


class OpGraph(NamedTuple):
    """The graph of ops. A pair is two ops that edges join, and its number is its place in `before`."""

    duration_ns: Ints
    """[op, device]"""
    before_at: Ints
    before: Ints
    payload_at: Ints
    payload: Ints
    """By pair: its payloads."""
    pair_at: Ints
    pair: Ints
    """By payload: its pairs."""
    target: Ints
    """By pair."""
    size_bytes: Ints
    independent: bool
    """No transfer affects another: they share nothing, and each pair has one payload."""
    due_ops: Ints
    due_ns: Ints
    """[one of `due_ops`, device]: when it must have finished."""
    late_ns: int


class Nets(NamedTuple):
    """The payloads that leave their unit."""

    sender: Ints
    size_bytes: Ints
    touch_at: Ints
    touch: Ints
    """By unit: the nets that it sends or receives."""
    load_count: int
    """The devices, and then all directions between them if any link can bear a load. The gates come last."""


class MappingTimes(NamedTuple):
    """The times of a mapping's ops and sends."""

    where: Ints
    finish_ns: Ints
    ready_ns: Ints
    free_ns: Ints
    """[from, to] for links, with the devices on the diagonal."""
    shared_ns: Ints
    """When each device has made its launches, and then when each gate has passed its bytes."""
    sent: Ints
    """[payload, device]"""
    sends: Ints
    """Linked lists of (payload, device, next), one for each op."""
    head: Ints
    carried: Ints
    packed: Ints


class LoadState(NamedTuple):
    load_ns: Ints
    readers: Ints
    """[net, device]"""
