"""Replaces files in one step each, and several of them all together or not at all. Only `Outputs` calls this."""

import contextlib
import os
import re
import signal
import stat
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from streamplan.models.errors import InputError

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}
_TEMPORARY = re.compile(r"\.streamplan-[0-9a-f]{12}\.tmp")


class Change(NamedTuple):
    """A file to write or to remove."""

    path: str
    """The path as the user knows it."""
    target: Path | None
    """The directory entry to replace. None is a pipe or a device, which is written in place."""
    data: bytes | None
    """None removes the file."""


def apply(changes: Sequence[Change]) -> None:
    """Write every file in full beside its place, then rename them all. A failed rename undoes those before it."""
    with contextlib.ExitStack() as temporaries:
        staged = []
        for path, target, data in changes:
            if target is not None:
                new = None if data is None else temporaries.enter_context(_temporary_beside(target))
                if new is not None and data is not None:
                    with blaming(path):
                        _fill(new, data, target)
                staged.append((path, target, new))
        for path, target, data in changes:
            if target is None and data is not None:
                with blaming(path):
                    _write_stream(path, data)
        with interrupts_held(), contextlib.ExitStack() as undo:
            for path, target, new in staged:
                with blaming(path):
                    old, existed = temporaries.enter_context(_temporary_beside(target)), os.path.lexists(target)
                    if new is None:
                        target.replace(old)
                    else:
                        with contextlib.suppress(OSError, NotImplementedError):  # a new file, or no hard links here
                            os.link(target, old, follow_symlinks=False)
                        new.replace(target)
                undo.callback(_put_back, target, old if existed else None)
            undo.pop_all()


def is_stream(path: str) -> bool:
    """Whether the path is a pipe, a device or standard output."""
    if path in _STANDARD_STREAMS:
        return True
    try:
        mode = Path(path).stat().st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def probe(target: Path) -> None:
    """Raise OSError now if no file can be made beside `target`. Nothing is left behind."""
    with _temporary_beside(target) as temporary:
        temporary.touch(exist_ok=False)


def remove_unfinished(folder: Path) -> None:
    """Remove the temporary files that a killed process left."""
    for path in folder.glob(".streamplan-*.tmp"):
        if _TEMPORARY.fullmatch(path.name):
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def blaming(path: object) -> Iterator[None]:
    """Turn the system's refusal to write into an InputError that names the path."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).lower()
        raise InputError(f"{path}: cannot write it ({cause}); choose another path") from None


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Delay a Ctrl-C until the end of the block."""
    handler, held = signal.getsignal(signal.SIGINT), list[int]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(signal.SIGINT, None)


def _fill(temporary: Path, data: bytes, target: Path) -> None:
    with temporary.open("xb") as file:
        with contextlib.suppress(OSError):  # a new file, or a file system without permissions
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _write_stream(path: str, data: bytes) -> None:
    if descriptor := _STANDARD_STREAMS.get(path):
        # Opening it anew would empty a file that the shell is appending to.
        (sys.stdout if descriptor == 1 else sys.stderr).flush()
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            file.write(data)
    else:
        Path(path).write_bytes(data)


@contextlib.contextmanager
def _temporary_beside(target: Path) -> Iterator[Path]:
    """Yield a free name beside the target. `tempfile` would make the file private, where ours must follow the umask."""
    temporary = target.with_name(f".streamplan-{os.urandom(6).hex()}.tmp")
    try:
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _put_back(target: Path, old: Path | None) -> None:
    with contextlib.suppress(OSError):
        if old is None:
            target.unlink()
        else:
            old.replace(target)
