"""The argument that connects a solve to its process's supervisor. This module imports nothing heavy."""

from collections.abc import Callable
from typing import NamedTuple


class Recovery(NamedTuple):
    """A solve either sends checkpoints to its supervisor, or takes over from the last one of a solve that died."""

    send: Callable[[bytes], None] | None = None
    checkpoint: bytes | None = None
    cause: str = ""
    """What the other solve died of."""
