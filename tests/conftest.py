import os
import signal

import pytest
from click.testing import CliRunner

from streamplan.cli import main
from streamplan.solvers.shared.faults import SolverCrashWarning

# Read when numba is imported. Without it, a stray index in a kernel corrupts memory and fails some other test.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
# A shell ignores Ctrl-C in what it runs in the background, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder. An exception that escapes it fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMPLAN_DEBUG", "1")
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(autouse=True)
def crashes(monkeypatch):
    """A solve survives a method's crash, but the test does not, whatever the warning filters say.

    A test that plants one clears this list.
    """
    seen = []
    monkeypatch.setattr(SolverCrashWarning, "__init__", lambda fault, _message: seen.append(fault))
    yield seen
    if seen:
        raise seen[0]
