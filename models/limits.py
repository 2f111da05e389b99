"""The limits on what streamplan takes in, each well above what real models and profiles need.

docs/reference/limits.md states them all, and a test keeps it equal to this module.
"""

from streamplan.models.errors import InputError

MAX_FILE_BYTES = 2**36
"""Any file as it lies on the disk. A `.pt2` file holds its weights, so it may be far larger than its graph."""
MAX_UNPACKED_BYTES = 2**31
"""What is unpacked into memory, or comes through a pipe. No ONNX file is larger."""
MAX_JSON_BYTES = 2**31
"""A JSON file that is read whole."""
MAX_STREAMED_BYTES = 2**36
"""A packed profile, unpacked. It is read a piece at a time and never held."""
MAX_PACKING_RATIO = 400
MAX_ANY_RATIO_BYTES = 2**29
"""Packed text that is larger than this may have shrunk `MAX_PACKING_RATIO` times. One repeated byte shrinks 1,000."""
MAX_RECORD_CHARS = 2**26
"""One line, or one event, of a profile that is read a piece at a time."""
MAX_NESTING = 200
"""Lists, objects, messages or subgraphs inside each other."""

MAX_OPS = 5_000_000
MAX_EDGES = 20_000_000
MAX_DURATION_NS = 10**15
"""Eleven days, for one op or all together. Sums of durations then stay far inside 64 bits."""
MAX_HORIZON_NS = 10**17
"""Three years: all ops in their slowest modes on the slowest device, or all the events that they may need."""
MAX_UNITS = 2**31 - 1
"""The largest pool."""
MAX_WHOLE = 2**63 - 1
"""A size in bytes, or any other whole number in a file."""

MAX_CAP = 4096
"""Streams on one device."""
MAX_DEVICES = 256
MAX_DEVICE_NUMBER = 2**16 - 1
"""In a pin or a link of a problem that is solved."""
MAX_SWEEP_ROWS = 2**16
"""Caps on streams times caps on devices."""
MAX_BATCH_JOBS = 100_000
MAX_SECONDS = 10**7
MAX_WORK = 10**12
MAX_WORKERS = 1024


def within(found: int, most: int, things: str, fix: str) -> None:
    """Refuse a count past its limit: `there are more than 5,000,000 ops, the limit; plan a part of the model`."""
    if found > most:
        raise InputError(f"there are more than {most:,} {things}, the limit; {fix}")


def check_graph_size(ops: int = 0, edges: int = 0) -> None:
    """Refuse too many ops or edges. Readers and generators call it as they count, before they build."""
    within(ops, MAX_OPS, "ops", "plan a part of the model, such as one layer")
    within(edges, MAX_EDGES, "edges", "plan a part of the model, or leave out the edges that others imply")


def check_nesting(depth: int) -> None:
    within(depth, MAX_NESTING, "levels of nesting", "flatten it")
