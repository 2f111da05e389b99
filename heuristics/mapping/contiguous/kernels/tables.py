"""The arrays that the kernels read and write. A `*_at` array holds where each row of the list after it starts."""

from typing import NamedTuple

from streamplan.heuristics.kernels.arrays import Ints

MISSING, STAGED, SHARED, FREE = range(4)
"""What a transfer loads under throughput: it cannot happen; both devices; the link; nothing."""


class Lattice(NamedTuple):
    """Downward-closed sets of blocks, from the empty one to the whole. An arc adds one block."""

    member: Ints
    """[set, block // 64]: a bit for each block."""
    arc_at: Ints
    arc_block: Ints
    """Rising, within one set's arcs."""
    arc_set: Ints
    parent: Ints
    added: Ints
    """The block that the set has over its parent."""
    done_ns: Ints
    """The set's work, each block on its quickest device."""
    done_bytes: Ints


class Costs(NamedTuple):
    """Blocks, the nets between them, and the devices in the order of their stages."""

    duration_ns: Ints
    """[stage, block], or -1 where the block may not go."""
    own_bytes: Ints
    room_bytes: Ints
    tied_at: Ints
    tied: Ints
    tied_bytes: Ints
    sent_at: Ints
    """Nets are numbered in the order of their sources."""
    read_at: Ints
    read: Ints
    source: Ints
    target_at: Ints
    target: Ints
    """Rising, within one net."""
    size: Ints
    price_ns: Ints
    """[link, size]"""
    link: Ints
    """[stage, stage]"""
    kind: Ints
    """[link]"""


class Labels(NamedTuple):
    """The DP's labels and scratch space. A label is one placement of a set on the first stages; a set has `width`."""

    value_ns: Ints
    """[stages used, label]"""
    previous: Ints
    path: Ints
    """The set that is placed before each stage, for the label in hand."""
    readers: Ints
    """[net]: its targets in the stage in hand."""
    users: Ints
    """[tied weight]: its users in the stage in hand."""
    inside: Ints
    link_ns: Ints
    """[0 for in or 1 for out, earlier stage]"""
    seen: Ints
    stack: Ints
