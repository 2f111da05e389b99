"""Sends messages between the processes of a run, over private socket pairs. Arrays go without an extra copy."""

import contextlib
import pickle
import socket
import struct
from typing import Any

import numpy as np

_HEAD = struct.Struct("QQ")
_SMALL_BYTES = 1 << 14
_BUFFER_BYTES = 1 << 22


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair()
    for end in ends:
        end.settimeout(None)
        with contextlib.suppress(OSError):  # Some systems refuse where others give what they can.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    return ends


def encode(message: object) -> list[bytes | memoryview]:
    large: list[memoryview] = []

    def is_inline(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes > _SMALL_BYTES:
            large.append(raw)
        return raw.nbytes <= _SMALL_BYTES

    body = pickle.dumps(message, 5, buffer_callback=is_inline)
    sizes = struct.pack(f"{len(large)}Q", *(raw.nbytes for raw in large))
    return [_HEAD.pack(len(large), len(body)) + sizes + body, *large]


def write(end: socket.socket, parts: list[bytes | memoryview]) -> None:
    """Send an encoded message. Raises `EOFError` if the other process is gone."""
    try:
        for part in parts:
            end.sendall(part)
    except ConnectionError:
        raise EOFError from None


def send(end: socket.socket, message: object) -> None:
    write(end, encode(message))


def receive(end: socket.socket) -> Any:
    """Wait for the next message. Raises `EOFError` if the other process is gone."""
    count, size = _HEAD.unpack(_read(end, _HEAD.size))
    data = _read(end, 8 * count + size)
    buffers = [_read(end, length) for length in struct.unpack_from(f"{count}Q", data)]
    return pickle.loads(data[8 * count :], buffers=buffers)


def _read(end: socket.socket, size: int) -> memoryview:
    whole = rest = np.empty(size, np.uint8).data if size > _SMALL_BYTES else memoryview(bytearray(size))
    while rest.nbytes:
        try:
            got = end.recv_into(rest, 0, socket.MSG_WAITALL)
        except ConnectionError:
            got = 0
        if not got:
            raise EOFError
        rest = rest[got:]
    return whole
