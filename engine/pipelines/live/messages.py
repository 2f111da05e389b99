"""Sends pickles over a socket, with one system call at each end for a small one, and no thread between."""

import pickle
import socket
from typing import Any

_HEAD, _FIRST_READ = 8, 1 << 14


def send(connection: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    connection.sendall(len(data).to_bytes(_HEAD) + data)


def receive(connection: socket.socket) -> Any:
    """Read a message. The two ends take turns, so no other follows it. Raises `EOFError` or `OSError`."""
    first = connection.recv(_FIRST_READ)
    if len(first) < _HEAD:
        raise EOFError
    size, have = _HEAD + int.from_bytes(first[:_HEAD]), len(first)
    if have == size:
        return pickle.loads(first[_HEAD:])
    whole = memoryview(bytearray(size))
    whole[:have] = first
    while have < size:
        if not (more := connection.recv_into(whole[have:])):
            raise EOFError
        have += more
    return pickle.loads(whole[_HEAD:])
