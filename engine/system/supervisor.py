"""Runs Python code in a child process that may hang or crash, and that never outlives its parent.

A `Worker` is a fresh interpreter that exchanges messages with its parent. `run_forked` runs a function in a copy of
this process, which starts in milliseconds. Both keep their temporary files in a folder that is removed when either
process ends. Other programs run as a plain `ChildProcess`.
"""

import contextlib
import importlib
import json
import multiprocessing
import os
import pickle
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import IO, Any, NamedTuple, NoReturn

from streamplan.solvers.shared.child_process import ChildProcess, kill_descendants, signal_text

SendCheckpoint = Callable[[bytes], None]

_PROGRAM = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(*sys.argv[1:3])"
_GUARD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import guard; guard()"
_TERMINATIONS = (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()
_TAIL_BYTES = 1 << 20
_CLOSED = object()


class Channel:
    """One end of the connection between a worker and its parent. Any thread may send."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_close: Callable[[], object] | None = None) -> None:
        self._outgoing, self._sending = outgoing, threading.Lock()
        self._received: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming, on_close), daemon=True).start()

    def send(self, message: object) -> None:
        """Send a message. If the other process is gone, `receive` says so."""
        with self._sending, contextlib.suppress(OSError, ValueError):
            pickle.dump(message, self._outgoing)
            self._outgoing.flush()

    def receive(self, timeout_s: float | None = None) -> Any:
        """Return the next message, or None if none came in time. Raises `EOFError` if the other process is gone."""
        try:
            message = self._received.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if message is _CLOSED:
            raise EOFError
        return message

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._outgoing.close()

    def _listen(self, incoming: IO[bytes], on_close: Callable[[], object] | None) -> None:
        with contextlib.suppress(Exception), incoming:  # Half a pickle can raise anything.
            while True:
                self._received.put(pickle.load(incoming))
        if on_close:
            on_close()
        self._received.put(_CLOSED)


class Worker(ChildProcess):
    """A fresh interpreter that calls `main(channel)` of a module. Unlike `multiprocessing`, it reruns no script."""

    def __init__(self, module: str, pass_fds: Sequence[int] = (), *, shows_output: bool = False) -> None:
        """With `shows_output`, what it prints goes to this process's stderr, and is not kept."""
        with contextlib.ExitStack() as stack:
            self.scratch = scratch = stack.enter_context(_scratch_folder())
            self._log = stack.enter_context(tempfile.TemporaryFile())
            super().__init__(
                [sys.executable, "-c", _PROGRAM, module, scratch, *(path or os.curdir for path in sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if shows_output else self._log,
                pass_fds=pass_fds,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "TMPDIR": scratch},
            )
            self._files = stack.pop_all()
        assert self.process.stdin is not None and self.process.stdout is not None
        self.channel = Channel(self.process.stdout, self.process.stdin)

    def close(self) -> None:
        super().close()
        self.channel.close()
        self._files.close()

    def cause_of_death(self) -> str:
        """Say why the worker no longer answers, as the end of a sentence that begins with "its process"."""
        try:
            status = self.process.wait(5)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if status >= 0:
            return f"ended with status {status}: {last_line(self._log)[-500:]}".rstrip(": ")
        name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
        if name == "SIGKILL":
            return "was killed (SIGKILL), as happens when memory runs out"
        return f"died of {name} ({signal_text(status)})"


def serve(module: str, scratch: str) -> NoReturn:
    """Be a worker. Its input closes however the parent ends, and then it ends too."""
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Solvers and models print.
    try:
        main = importlib.import_module(module).main
        main(Channel(os.fdopen(0, "rb"), outgoing, on_close=lambda: _end_orphan(scratch)))
    except BaseException:  # noqa: BLE001 (the parent reports the last line)
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)  # A normal exit would wait for threads.


class Guard(ChildProcess):
    """A process that ends some workers if their parent dies. One that is stuck in native code cannot end itself."""

    def __init__(self) -> None:
        command = [sys.executable, "-c", _GUARD, *(path or os.curdir for path in sys.path)]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)

    def watch(self, worker: Worker) -> None:
        self._tell(worker.process.pid, worker.scratch)

    def forget(self, worker: Worker) -> None:
        self._tell(worker.process.pid, None)

    def close(self) -> None:
        """End it, once it has ended the workers that it still watches."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        super().close()

    def _tell(self, pid: int, scratch: str | None) -> None:
        assert self.process.stdin is not None
        with contextlib.suppress(OSError):
            self.process.stdin.write(f"{json.dumps([pid, scratch])}\n".encode())


def guard() -> None:
    """Be a `Guard`. Its input closes however the parent ends."""
    watched: dict[int, str] = {}
    for pid, scratch in map(json.loads, sys.stdin):
        if scratch:
            watched[pid] = scratch
        else:
            watched.pop(pid, None)
    for pid, scratch in watched.items():
        kill_descendants(pid)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        shutil.rmtree(scratch, ignore_errors=True)


class Crash(NamedTuple):
    """How a forked child died."""

    cause: str
    checkpoint: bytes | None
    """The last that it sent."""


def can_fork() -> bool:
    """Whether a fork is safe: no thread has started, and numba is not loaded."""
    return sys.platform == "linux" and threading.active_count() == 1 and "numba" not in sys.modules


def run_forked(function: Callable[[SendCheckpoint], int]) -> int | Crash | None:
    """Call `function` in a forked child, and return its exit status or its crash. None if no child can be started.

    Ctrl-C is passed on to the child, which decides how to end.
    """

    def interrupt_child(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGINT)

    def end_child() -> None:
        kill_descendants(pid)
        child.kill()
        child.join()
        shutil.rmtree(scratch, ignore_errors=True)

    with contextlib.ExitStack() as stack:
        # Signals wait until each process is ready for them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, *_TERMINATIONS))
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        stack.enter_context(_handling(signal.SIGCHLD, signal.SIG_DFL))  # If it is ignored, the exit status is lost.
        try:
            scratch = stack.enter_context(_scratch_folder())
            receiving, sending = map(stack.enter_context, multiprocessing.Pipe(duplex=False))
            fork = multiprocessing.get_context("fork")
            child = fork.Process(target=_be_forked, args=(function, sending, scratch, mask))
            child.start()
        except OSError:
            return None
        sending.close()
        assert child.pid is not None
        pid, checkpoint = child.pid, None
        stack.enter_context(before_termination(end_child))
        stack.enter_context(_handling(signal.SIGINT, interrupt_child))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with contextlib.suppress(EOFError, OSError):
            while True:
                checkpoint = receiving.recv_bytes()
        child.join()
    status = child.exitcode or 0
    return status if status >= 0 else Crash(signal_text(status), checkpoint)


def _be_forked(function: Callable[[SendCheckpoint], int], sending: Connection, scratch: str, mask: set[int]) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            _end_orphan(scratch)

    def send(checkpoint: bytes) -> None:
        with lock:
            sending.send_bytes(checkpoint)

    status, lock = 130, threading.Lock()
    try:
        tempfile.tempdir = scratch
        threading.Thread(target=end_with_parent, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        status = function(send)
    finally:
        os._exit(status)  # A normal exit would wait for solvers' threads.


@contextlib.contextmanager
def before_termination(clean_up: Callable[[], object]) -> Iterator[None]:
    """Call `clean_up` if a `kill` or a closed terminal is about to end this process during the block."""

    def end(number: int, _frame: object) -> None:
        try:
            clean_up()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with contextlib.ExitStack() as stack:
        for number in _TERMINATIONS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.enter_context(_handling(number, end))
        yield


def last_line(output: IO[bytes]) -> str:
    """Return the last line that a child wrote to a file, without colour codes."""
    output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    text = re.sub(r"\x1b\[[0-9;]*m", "", output.read().decode("utf-8-sig", "replace"))
    return next(reversed(text.strip().splitlines()), "").strip()


@contextlib.contextmanager
def _handling(number: int, handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def _scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="streamplan-", ignore_cleanup_errors=True)


def _end_orphan(scratch: str) -> NoReturn:
    """End this child, whose parent is gone, with its programs and its temporary files."""
    try:
        kill_descendants(os.getpid())
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(1)
