"""Numbers the events of a large plan by the rule of `with_event_ids`. Ops are numbered stream by stream."""

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.compiled import kernel

Ints = NDArray[np.int64]


def large_event_ids(lengths: list[int], devices: list[int], records: list[int], waits: list[int]) -> list[int]:
    """Return an id for each event, from each stream's length and device, and each event's two ops."""
    size, count, stream_at = sum(lengths), len(lengths), np.cumsum([0, *lengths])
    pairs, which = np.unique(np.array(waits) * size + np.array(records), return_inverse=True)
    wait, record = np.divmod(pairs, size)
    events_at, ids = np.searchsorted(wait, np.arange(size + 1)), np.zeros(len(pairs), np.int64)
    cursors = np.array([stream_at[:-1], events_at[stream_at[:-1]], np.zeros(count, np.int64)])
    stream_of, device_of = np.repeat(np.arange(count), lengths), np.unique(devices, return_inverse=True)[1]
    clocks = np.full((size + 1, count), -1, np.int32)
    _number(stream_at, stream_of, device_of, events_at, record, wait, cursors, clocks, ids)
    numbers: list[int] = ids[which].tolist()
    return numbers


@kernel
def _number(  # noqa: C901
    stream_at: Ints,
    stream_of: Ints,
    device_of: Ints,
    events_at: Ints,
    record: Ints,
    wait: Ints,
    cursors: Ints,
    clocks: NDArray[np.int32],
    ids: Ints,
) -> None:
    """Take each stream as far as its records allow, again and again.

    `cursors` has each stream's next op, each stream's oldest event whose id is not reused yet, and each device's count
    of ids. `clocks[op, stream]` is the last op there that this one is or follows; its last row is for no op.
    """
    count, has_moved = len(device_of), True
    while has_moved:
        has_moved = False
        for own in range(count):
            for op in range(cursors[0, own], stream_at[own + 1]):
                is_blocked = False
                for event in range(events_at[op], events_at[op + 1]):
                    is_blocked |= record[event] >= cursors[0, stream_of[record[event]]]
                if is_blocked:
                    break
                previous = op - 1 if op > stream_at[own] else len(stream_of)
                for stream in range(count):
                    clocks[op, stream] = clocks[previous, stream]
                for event in range(events_at[op], events_at[op + 1]):
                    ids[event] = -1
                    for stream in range(count):
                        old, last = cursors[1, stream], clocks[record[event], stream]
                        is_left = ids[event] < 0 and old < events_at[stream_at[stream + 1]]
                        if is_left and wait[old] <= min(last, clocks[previous, stream]):
                            ids[event], cursors[1, stream] = ids[old], old + 1
                        clocks[op, stream] = max(clocks[op, stream], last)
                    if ids[event] < 0:
                        ids[event] = cursors[2, device_of[own]]
                        cursors[2, device_of[own]] += 1
                clocks[op, own], cursors[0, own], has_moved = op, op + 1, True
