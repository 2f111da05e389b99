import contextlib
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import toy_model
from hand_plans import plan
from toy_model import ToyModel, same, toy_graph, valid_cases

from streamplan.running.backend import RunError
from streamplan.running.planned import planned

THERE_AND_BACK = toy_graph("ab", "bc"), plan("ac | b", sends=[(0, 1, "ab"), (1, 0, "bc")])


def workers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("streamplan.running.worker" in " ".join(child.cmdline()))
    return found


@pytest.fixture(autouse=True)
def no_process_is_left():
    yield
    assert not workers()


def there_and_back(**hooks):
    return planned(ToyModel(THERE_AND_BACK[0], hooks=hooks), THERE_AND_BACK[1])()


def test_the_most_tangled_random_plans_give_the_outputs_of_the_plain_model():
    for graph, a_plan in sorted(valid_cases(100), key=lambda case: -len(case[1].transfers))[:2]:
        model = ToyModel(graph)
        with planned(model, a_plan)() as run:
            assert all(same(run(), model.reference()) for _ in range(5))


def test_large_fused_sends_that_cross_do_not_deadlock():
    model = ToyModel(toy_graph("ay", "by", "xc", "ac"), size=2_000_000)
    with planned(model, plan("abc | xy", sends=[(0, 1, "ay by"), (1, 0, "xc")]))() as run:
        assert all(same(run(), model.reference()) for _ in range(2))


def test_each_device_is_a_process_and_a_transfer_waits_its_turn_on_the_link(tmp_path):
    """`y` needs only `b`, but its transfer is listed after that of `a`, which `s` holds up."""
    hooks = {op: partial(toy_model.log, tmp_path / "log", op) for op in "ay"} | {"s": partial(time.sleep, 0.05)}
    model = ToyModel(toy_graph("ax", "by", alone="s"), hooks=hooks)
    with planned(model, plan("sa b | x y", sends=[(0, 1, "ax"), (0, 1, "by")]))() as run:
        run()
    first, sender, second, receiver = (tmp_path / "log").read_text().split()
    assert (first, second) == ("a", "y")
    assert len({sender, receiver, str(os.getpid())}) == 3


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (toy_model.fail, 'device 1: op "b" failed: out of luck'),
        (partial(toy_model.die, signal.SIGTERM), "device 1 died of SIGTERM"),
        (toy_model.leave, "device 1 ended with status 3: last words"),
    ],
)
def test_a_failure_on_one_device_is_reported_and_not_the_broken_link_of_the_other(hook, cause):
    with there_and_back(b=hook) as run:
        for _ in range(2):
            with pytest.raises(RunError, match=cause):
                run()


def test_a_worker_that_is_killed_between_runs_is_reported():
    with there_and_back() as run:
        run()
        workers()[0].kill()
        with pytest.raises(RunError, match=r"was killed \(SIGKILL\)"):
            run()


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


@pytest.mark.parametrize(("hook", "cause"), [(lambda: None, "cannot be sent"), (Unloadable(), "device .: ValueError")])
def test_a_model_that_cannot_reach_its_workers_is_reported(hook, cause):
    with pytest.raises(RunError, match=cause), there_and_back(b=hook):
        pass


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_a_script_that_has_no_main_guard(tmp_path, ending):
    (script := tmp_path / "script.py").write_text(
        f"""
import signal, sys
from functools import partial
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.insert(0, {str(Path(toy_model.__file__).parent)!r})
from hand_plans import plan
from toy_model import *
from streamplan.running.planned import planned
print("once", flush=True)
model = ToyModel(toy_graph("ab"), hooks={{"a": partial(announce_and_stall, "began")}})
with planned(model, plan("a | b", sends=[(0, 1, "ab")]))() as run:
    run()
"""
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as parent:
        while not (tmp_path / "began").exists():
            assert parent.poll() is None
            time.sleep(0.01)
        children = workers(parent.pid)
        parent.send_signal(ending)
        assert parent.communicate(timeout=60)[0] == "once\n"
    assert len(children) == 2
    give_up = time.monotonic() + 60
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < give_up
                time.sleep(0.01)
