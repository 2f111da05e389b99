"""Runs a user's benchmark, and reads the times that it prints."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from fractions import Fraction

from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.running.backend import RunError
from streamplan.solvers.shared.child_process import ChildProcess
from streamplan.system.supervisor import before_termination, last_line

_UNITS = {"ns": 1, "us": 10**3, "\N{MICRO SIGN}s": 10**3, "\N{GREEK SMALL LETTER MU}s": 10**3, "ms": 10**6, "s": 10**9}
_NUMBER = r"(?:[0-9]{1,18}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"
_TIME = re.compile(rf"({_NUMBER}) ?({'|'.join(_UNITS)})?(?:,?\s+|\Z)")


class Command:
    """A command line with `{name}` placeholders. No shell runs it, so a path or a name is always one argument."""

    def __init__(self, command: str | Sequence[str], option: str, timeout_s: float) -> None:
        try:
            self.words = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else list(command)
        except ValueError as error:
            raise InputError(
                f"{option} {quote(command)} cannot be read ({str(error).lower()}); mend its quotes"
            ) from None
        if not self.words:
            raise InputError(f"{option} is empty; give a command, such as './bench {{export}}'")
        if isinstance(command, str) and (marks := {"|", "||", "&&", ";", ">", "<", "2>&1"} & set(self.words)):
            raise InputError(f"{option} has {quote(min(marks))}, but no shell runs it; put it in a script, or in sh -c")
        if "{" not in self.words[0] and shutil.which(self.words[0]) is None:
            raise InputError(f"{option}: {quote(self.words[0])} is no program that can be run; check its path and mode")
        self.timeout_s = timeout_s

    def samples_ns(self, placeholders: Mapping[str, str]) -> list[int]:
        """Run the command, and return the times that it prints. It also gets each placeholder as `STREAMPLAN_NAME`."""
        words = [re.sub(r"\{(\w+)\}", lambda found: placeholders.get(found[1], found[0]), word) for word in self.words]
        environment = os.environ | {f"STREAMPLAN_{name.upper()}": value for name, value in placeholders.items()}
        # Files, not pipes: a child that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                child = ChildProcess(words, stdout=out, stderr=err, env=environment)
            except OSError as error:
                raise RunError(f"{quote(words[0])} could not be started: {error.strerror}") from None
            deadline = time.monotonic() + self.timeout_s
            with child, before_termination(child.kill):  # Whatever is left running would hold the device.
                status = child.wait(lambda: time.monotonic() > deadline)
            printed, complaint = last_line(out), last_line(err)
        if status is None:
            raise RunError(f"it was stopped after {self.timeout_s:g} s; raise --measure-timeout")
        if status:
            how = f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
            raise RunError(f"it {how}" + (f": {quote(complaint or printed)}" if complaint or printed else ""))
        return read_times(printed)


def read_times(line: str) -> list[int]:
    """Read one time or several, after an optional `label:`. A bare number takes the next unit, or microseconds."""
    text, found = re.split(r":\s|=|(?<![0-9]):", line)[-1].strip().strip("[]"), []
    at = 0
    while match := _TIME.match(text, at):
        found.append(match)
        at = match.end()
    unit, samples = "us", []
    for match in reversed(found):
        unit = match[2] or unit
        samples.append(round(Fraction(match[1]) * _UNITS[unit]))
    if at < len(text) or not samples or not all(0 < sample <= MAX_DURATION_NS for sample in samples):
        said = f"its last line is {quote(line)}" if line else "it printed nothing"
        raise RunError(f"{said}; end its output with the time, such as `812.5 us`")
    return samples[::-1]
