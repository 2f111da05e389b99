"""Children end with their parent, and take with them all that they started."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from batches import is_gone, wait_for

from streamplan.system.supervisor import Worker

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs sessions and signals")

STARTS_A_PROGRAM = """
import os, tempfile
from streamplan.solvers.shared.child_process import ChildProcess

def main(parent):
    print("noise", flush=True)
    parent.send((ChildProcess(["sleep", "600"], session=False).process.pid, tempfile.mkdtemp()))
    exec(parent.receive())
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "starts_a_program.py").write_text(STARTS_A_PROGRAM)
    monkeypatch.syspath_prepend(tmp_path)
    with Worker("starts_a_program") as worker:
        yield worker


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "was killed (SIGKILL)"),
        ("os.kill(os.getpid(), 15)", "died of SIGTERM"),
        ("1 / 0", "ended with status 1: ZeroDivisionError"),
    ],
)
def test_a_dead_worker_is_explained_and_leaves_no_program_or_file(worker, ending, cause):
    pid, folder = worker.channel.receive()
    program = psutil.Process(pid)
    worker.channel.send(ending)
    with pytest.raises(EOFError):
        worker.channel.receive()
    assert worker.cause_of_death().startswith(cause)
    assert not is_gone(program)
    worker.close()
    wait_for(lambda: is_gone(program))
    assert not Path(folder).exists()


def test_a_worker_whose_parent_is_gone_cleans_up_by_itself(worker):
    pid, folder = worker.channel.receive()
    program = psutil.Process(pid)
    worker.channel.close()
    worker.process.wait(60)
    wait_for(lambda: is_gone(program))
    assert not Path(folder).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_reads_our_input_and_its_crash_leaves_its_last_checkpoint():
    script = """
import os
from streamplan.system.supervisor import run_forked

def crash(send):
    send(b"first")
    send(open("/dev/stdin", "rb").read() * 100_000)
    os.kill(os.getpid(), 9)

cause, checkpoint = run_forked(crash)
print(cause, checkpoint == b"ab" * 100_000, run_forked(lambda send: 7))
"""
    done = subprocess.run([sys.executable, "-c", script], input="ab", capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Killed True 7\n", "")
