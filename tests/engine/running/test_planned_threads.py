import signal
import threading
import time
import weakref

import pytest
from hand_plans import plan
from toy_model import ToyModel, fail, same, toy_graph, valid_cases

from streamplan.models.errors import InputError, InvalidPlanError
from streamplan.running.backend import RunError
from streamplan.running.planned import planned

DIAMOND = toy_graph("ab", "ac", "bd", "cd")


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("streamplan ")]


def test_random_plans_give_the_outputs_of_the_plain_model_on_every_repeat():
    cases = [case for case in valid_cases(300) if len({s.device for s in case[1].streams if s.ops}) == 1]
    assert len(cases) > 100
    for graph, a_plan in cases:
        model = ToyModel(graph)
        with planned(model, a_plan)() as run:
            assert all(same(run(), model.reference()) for _ in range(3))


@pytest.mark.parametrize(("events", "order"), [("ab", "ab"), ("ba", "ba")])
def test_an_event_that_matches_no_edge_orders_execution(events, order):
    """The recording op dawdles, so the other would be first if it did not wait."""
    seen = []
    hooks = {order[0]: lambda: (time.sleep(0.02), seen.append(order[0])), order[1]: lambda: seen.append(order[1])}
    with planned(ToyModel(toy_graph(alone="ab"), hooks=hooks), plan("a b", events))() as run:
        run(), run()
    assert "".join(seen) == order * 2


def test_streams_run_at_once_each_on_its_own_lasting_thread():
    meeting, threads = threading.Barrier(2, timeout=30), {"b": set(), "c": set()}
    hooks = {op: lambda op=op: (meeting.wait(), threads[op].add(threading.current_thread())) for op in "bc"}
    with planned(ToyModel(DIAMOND, hooks=hooks), plan("abd c", "ac cd"))() as run:
        run(), run()
    assert threads["b"] == {threading.current_thread()}
    assert len(threads["c"] - threads["b"]) == 1


def test_a_tensor_is_freed_after_its_last_use_on_any_stream():
    made, alive = {}, {}

    class Watched(ToyModel):
        def compute(self, op, tensors):
            alive[op] = {name for name, tensor in list(made.items()) if tensor() is not None}
            made[op] = weakref.ref(result := super().compute(op, tensors))
            return result

    with planned(Watched(DIAMOND), plan("abd c", "ac cd"))() as run:
        run()
        assert alive["d"] == {"b", "c"}
        assert not any(tensor() is not None for tensor in made.values())


def test_a_read_that_no_event_orders_is_refused_and_not_raced():
    with pytest.raises(InvalidPlanError, match='stream 0 reads the tensor "c" of stream 1'):
        planned(ToyModel(DIAMOND), plan("abd c", "ac"))


def test_core_limits_are_refused_with_the_flag_that_avoids_them():
    with pytest.raises(InputError, match="solve --for run"):
        planned(ToyModel(DIAMOND), plan("abcd", core_limits={"a": {"cpu": 1}}))


@pytest.mark.parametrize("op", "abcd")
def test_a_failing_op_ends_the_run_with_its_cause_wherever_it_is(op):
    with planned(ToyModel(DIAMOND, hooks={op: fail}), plan("a bd c", "ab ac cd"))() as run:
        for _ in range(2):
            with pytest.raises(RunError, match="out of luck"):
                run()


def test_an_unforeseen_exception_names_its_stream_and_ops():
    way = planned(ToyModel(DIAMOND, hooks={"c": lambda: 1 / 0}), plan("abd c", "ac cd"))
    with way() as run, pytest.raises(RunError, match='stream 1 failed in "c": ZeroDivisionError'):
        run()


def test_ctrl_c_ends_a_run_that_is_waiting():
    caller, over = threading.get_ident(), threading.Event()

    def interrupt():
        time.sleep(0.05)
        signal.pthread_kill(caller, signal.SIGINT)
        over.wait(30)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with planned(ToyModel(DIAMOND, hooks={"c": interrupt}), plan("abd c", "ac cd"))() as run:
            with pytest.raises(KeyboardInterrupt):
                run()
            over.set()
    finally:
        signal.signal(signal.SIGINT, previous)
