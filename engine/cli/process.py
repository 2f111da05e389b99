"""Sets up the standard streams and Ctrl-C when the command is the whole process, and ends that process."""

import contextlib
import io
import os
import signal
import sys
import threading
import time
from typing import Any

_SAME_PRESS_S = 0.3
"""Signals this close are one press, which reached the process both directly and through its parent."""


class _TolerantStream(io.FileIO):
    """A standard stream that drops all output after its first error, so that the command still writes its files."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        if self.error is None:
            try:
                return super().write(data)
            except OSError as error:
                self.error = error
        return len(data)


class CommandProcess:
    """Notes what decides the exit status beside the command itself: a Ctrl-C, and output that was lost."""

    def __init__(self) -> None:
        self.interrupted_at: float | None = None
        self._stdout = _replace_stream("stdout", 1)
        _replace_stream("stderr", 2)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)

    def lost_output(self) -> str | None:
        """Say why stdout lacks what was printed, if it does. A reader that has left, as `head` does, wanted no more."""
        _flush()
        error = self._stdout.error if self._stdout else None
        return None if error is None or isinstance(error, BrokenPipeError) else str(error.strerror or error).lower()

    def _interrupt(self, _number: int, _frame: object) -> None:
        if self.interrupted_at is None or time.monotonic() - self.interrupted_at > _SAME_PRESS_S:
            self.interrupted_at = time.monotonic()
            raise KeyboardInterrupt


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def leave_now_if_busy(status: int) -> None:
    """Exit at once if a solver or the compiler still runs in a thread, which would abort Python's shutdown."""
    if any(thread.name.startswith("streamplan solver") for thread in threading.enumerate()):
        _flush()
        os._exit(status)


def _replace_stream(name: str, descriptor: int) -> _TolerantStream | None:
    if (old := getattr(sys, name)) is None:  # Closed by the shell. Else the next file opened would take its number.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    elif old is not getattr(sys, f"__{name}__") or (os.name == "nt" and old.isatty()):
        return None
    else:
        old.flush()
    stream = _TolerantStream(descriptor, "w", closefd=False)
    encoding, errors = (old.encoding, old.errors) if old else ("utf-8", "replace")
    setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(stream), encoding, errors, line_buffering=True))
    return stream
