"""Sends pickles over a socket, with no thread between.

A small message takes one system call at each end, and a large frame is not copied on its way to or from the socket.
"""

import pickle
import socket
from contextlib import suppress
from typing import Any


class Connection:
    """One end of a blocking socket. The two ends take turns, so nothing stays in a buffer between messages."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._incoming = open(end.fileno(), "rb", closefd=False)  # noqa: SIM115
        self._outgoing = open(end.fileno(), "wb", closefd=False)  # noqa: SIM115

    def send(self, message: object) -> bool:
        """Send a message, and say whether that worked."""
        try:
            pickle.dump(message, self._outgoing)
            self._outgoing.flush()
        except OSError:
            return False
        return True

    def receive(self) -> Any:
        """Return the next message, or None if the other end is gone or stops in the middle of one."""
        try:
            return pickle.load(self._incoming)
        except Exception:  # noqa: BLE001 (half a pickle can raise anything)
            return None

    @property
    def has_message(self) -> bool:
        with suppress(OSError):
            return bool(self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        return False

    def close(self) -> None:
        with self.socket, self._incoming, suppress(OSError):
            self._outgoing.close()
