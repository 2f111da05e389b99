import gc
from contextlib import contextmanager
from itertools import groupby

import numpy as np
import pytest

from streamplan.models.errors import InputError
from streamplan.running.backend import RunError
from streamplan.running.timing import Timing, measure
from streamplan.system.collector import THRESHOLD


def logged(names, log):
    def way_for(name):
        @contextmanager
        def way():
            try:
                yield lambda: log.append(name) or {"call": log.count(name)}
            finally:
                log.append(name.upper())

        return way

    return {name: way_for(name) for name in names}


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_percentiles_are_numpys(size):
    samples = np.random.default_rng(size).integers(1, 10**6, size).tolist()
    timing = Timing(samples)
    found = [timing.p5_ns, timing.p25_ns, timing.median_ns, timing.p75_ns, timing.p95_ns]
    assert found == pytest.approx(np.percentile(samples, [5, 25, 50, 75, 95]), abs=0.51)
    assert list(timing.samples_ns) == samples


def test_ways_take_turns_in_rotating_blocks_after_their_warm_ups():
    log, shares = [], []
    timings = measure(logged("abc", log), warmups=2, repeats=30, progress=shares.append)
    blocks = [(name, len(list(calls))) for name, calls in groupby(log)]
    assert blocks == [(name, 2) for name in "abc"] + [(name, 11) for name in "abcbcacab"] + [(n, 1) for n in "CBA"]
    assert [len(timing.samples_ns) for timing in timings.values()] == [30] * 3
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize(("repeats", "calls"), [(1, [1]), (23, [1, 23])])
def test_the_first_and_the_last_repeat_are_observed(repeats, calls):
    seen = []
    measure(logged("a", []), warmups=0, repeats=repeats, observe=lambda _, outputs: seen.append(outputs["call"]))
    assert seen == calls


def test_a_failure_closes_every_way_and_turns_the_collector_back_on():
    log = []
    with pytest.raises(ZeroDivisionError):
        measure(logged("ab", log), observe=lambda *_: 1 / 0)
    assert log[-2:] == ["B", "A"]
    assert 0 < gc.get_threshold()[0] < THRESHOLD


@pytest.mark.parametrize("counts", [{"repeats": 0}, {"warmups": -1}, {"repeats": 1.5}])
def test_bad_counts_are_refused(counts):
    with pytest.raises(InputError, match=f"--{next(iter(counts))} is"):
        measure({}, **counts)


def test_a_way_that_fails_midway_is_closed_at_once_and_has_no_timing():
    log, failures = [], {}

    def observe(name, outputs):
        if name == "b":
            raise RunError("lost")

    timings = measure(logged("abc", log), warmups=0, repeats=3, observe=observe, on_failure=failures.__setitem__)
    assert {name: len(timing.samples_ns) for name, timing in timings.items()} == {"a": 3, "c": 3}
    assert log[:3] == ["a", "b", "B"] and log.count("b") == 1 and list(failures) == ["b"]
    with pytest.raises(RunError, match="lost"):
        measure(logged("abc", []), observe=observe)
