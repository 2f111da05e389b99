"""How a solve takes part in recovering from the death of its process. It imports nothing heavy."""

from collections.abc import Callable
from typing import NamedTuple


class Recovery(NamedTuple):
    """A solve either sends checkpoints to its supervisor, or takes over from the last one of a solve that died."""

    send: Callable[[bytes], None] | None = None
    checkpoint: bytes | None = None
    cause: str = ""
    """What the other solve died of."""
