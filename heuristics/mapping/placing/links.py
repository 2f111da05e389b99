"""The links between devices as arrays, and the time of a transfer over one."""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import Floats, Ints

MAX_TRANSFER_NS = 1 << 46
"""Nineteen hours. Longer transfers count as this, so that sums stay within 64 bits."""
EXISTS, LATENCY, EXCLUSIVE, OVERLAP, NUMERATOR, DENOMINATOR = range(6)
"""The columns of a link. The last two give its bandwidth as a fraction."""


class Links(NamedTuple):
    fields: Ints
    """[from, to, column]"""
    ns_per_byte: Floats


@step
def transfer_ns(links: Links, size_bytes: int, sender: int, receiver: int) -> int:
    """Compute `Link.transfer_ns`: a floating-point guess, corrected by its remainder, which is exact modulo 2**64."""
    guess = size_bytes * links.ns_per_byte[sender, receiver]
    if guess >= MAX_TRANSFER_NS:
        return MAX_TRANSFER_NS
    numerator, denominator = links.fields[sender, receiver, NUMERATOR], links.fields[sender, receiver, DENOMINATOR]
    time_ns = int(guess)
    rest = np.int64(np.uint64(size_bytes) * np.uint64(denominator) - np.uint64(time_ns) * np.uint64(numerator))
    return int(links.fields[sender, receiver, LATENCY] + time_ns + (rest > 0) + (rest > numerator))
