"""Starts a program, waits for it, and ends it together with all that it started.

Every child process of streamplan is ended here. This part of the supervisor, `streamplan.system.supervisor`, lives
with the solvers because they run programs too, and may not import the engine.
"""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from typing import Any, Self


class ChildProcess:
    """A program that a terminal's Ctrl-C does not reach. Leaving its `with` block ends it."""

    def __init__(self, command: Sequence[str], *, session: bool = True, **options: Any) -> None:
        """Start it in a session of its own, or else in a process group within ours. The options are `Popen`'s."""
        options.setdefault("stdin", subprocess.DEVNULL)
        if os.name == "posix":
            options |= {"start_new_session": True} if session else {"process_group": 0}
        self.process: subprocess.Popen[bytes] = subprocess.Popen(command, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def wait(self, give_up: Callable[[], bool]) -> int | None:
        """Return the exit status, which is negative after a signal, or None once `give_up` says so."""
        while not give_up():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.process.wait(0.02)
        return None

    def kill(self) -> None:
        """Kill the program and all that it started, without waiting."""
        if os.name == "posix":  # Else a shell would go on to its next command once its child is dead.
            self.process.send_signal(signal.SIGSTOP)
        kill_descendants(self.process.pid, is_alive=self.is_alive)
        self.process.kill()

    def close(self) -> None:
        self.kill()
        self.process.wait()


def kill_descendants(pid: int, *, is_alive: bool = True) -> None:
    """Kill all that a process started. The orphans of a dead one are known by the session or group that it led."""
    import psutil

    found: list[int] = []  # parents before their children
    if is_alive:
        with contextlib.suppress(psutil.Error):
            found = [child.pid for child in psutil.Process(pid).children(recursive=True)]
    for other in psutil.pids() if os.name == "posix" else ():
        with contextlib.suppress(OSError):
            if other not in (0, pid, *found) and pid in (os.getsid(other), os.getpgid(other)):
                found.append(other)
    for other in found:
        with contextlib.suppress(psutil.Error):
            psutil.Process(other).kill()


def signal_text(status: int) -> str:
    """Describe the signal behind a negative exit status, such as "Segmentation fault"."""
    return signal.strsignal(-status) or f"signal {-status}"
