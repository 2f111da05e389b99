"""The links between devices as arrays, and the time of a transfer over one."""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import Floats, Ints

MAX_TRANSFER_NS = 1 << 46
"""Nineteen hours. Longer transfers count as this, so that sums stay within 64 bits."""
EXISTS, LATENCY, EXCLUSIVE, OVERLAP, LAUNCH, NUMERATOR, DENOMINATOR = range(7)
"""The columns of a link. LATENCY includes the launch. The last two give its bandwidth as a fraction."""


class Links(NamedTuple):
    fields: Ints
    """[from, to, column]"""
    ns_per_byte: Floats
    route_at: Ints
    route: Ints
    """By sender * devices + receiver: the gates that a transfer passes."""
    gate_rate: Ints
    """[gate]: the numerator and the denominator of its bandwidth."""
    gate_ns_per_byte: Floats


@step
def _wire_ns(size_bytes: int, ns_per_byte: float, numerator: int, denominator: int) -> int:
    """Compute `wire_ns`: a floating-point guess, corrected by its remainder, which is exact modulo 2**64."""
    guess = size_bytes * ns_per_byte
    if guess >= MAX_TRANSFER_NS:
        return MAX_TRANSFER_NS
    time_ns = int(guess)
    rest = np.int64(np.uint64(size_bytes) * np.uint64(denominator) - np.uint64(time_ns) * np.uint64(numerator))
    return int(time_ns + (rest > 0) + (rest > numerator))


@step
def transfer_ns(links: Links, size_bytes: int, sender: int, receiver: int) -> int:
    """Compute `Link.transfer_ns`."""
    numerator, denominator = links.fields[sender, receiver, NUMERATOR], links.fields[sender, receiver, DENOMINATOR]
    time_ns = _wire_ns(size_bytes, links.ns_per_byte[sender, receiver], numerator, denominator)
    return time_ns if time_ns == MAX_TRANSFER_NS else int(links.fields[sender, receiver, LATENCY] + time_ns)


@step
def gate_ns(links: Links, size_bytes: int, gate: int) -> int:
    """Compute the time that these bytes take at a gate's whole bandwidth."""
    return _wire_ns(size_bytes, links.gate_ns_per_byte[gate], links.gate_rate[gate, 0], links.gate_rate[gate, 1])
