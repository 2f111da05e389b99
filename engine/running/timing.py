"""Times several runners of one model against each other."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from streamplan.models.errors import InputError
from streamplan.models.values import count, settle
from streamplan.running.backend import RunError, Runner, RunnerFactory, Tensors
from streamplan.system.collector import collector_relaxed

_BLOCK = 10
_POLL_S, _MAX_POLLS = 0.002, 100


@dataclass(frozen=True, slots=True)
class Timing:
    """Wall times of whole runs, in the order in which they were taken. Percentiles are interpolated."""

    samples_ns: tuple[int, ...] = field(repr=False)
    median_ns: int = field(init=False)
    p5_ns: int = field(init=False)
    p25_ns: int = field(init=False)
    p75_ns: int = field(init=False)
    p95_ns: int = field(init=False)

    def __post_init__(self) -> None:
        ordered = sorted(self.samples_ns)
        count(len(ordered), "the number of samples", 1)

        def percentile(percent: int) -> int:
            at, part = divmod(percent * (len(ordered) - 1), 100)
            return ordered[at] + (round((ordered[at + 1] - ordered[at]) * part / 100) if part else 0)

        settle(self, samples_ns=tuple(self.samples_ns), median_ns=percentile(50))
        settle(self, **{f"p{percent}_ns": percentile(percent) for percent in (5, 25, 75, 95)})


def measure(
    factories: Mapping[str, RunnerFactory],
    *,
    warmups: int = 10,
    repeats: int = 100,
    progress: Callable[[float], None] | None = None,
    observe: Callable[[str, Tensors], None] | None = None,
    on_failure: Callable[[str, Exception], None] | None = None,
) -> dict[str, Timing]:
    """Time each runner. They take turns in blocks of up to ten runs, in rotating order, so that drift hits all alike.

    Unless `warmups` is 0, a block begins with one run that is not timed, to fill the caches again. `progress` gets the
    share that is done, and `observe` a runner's name and the outputs of its first and its last repeat.
    `on_failure` gets the error of a runner that cannot start or run. Unless it raises, the others go on without it.
    """
    require_counts(warmups, repeats)
    names = list(factories)
    rounds = min(repeats, max(len(names), math.ceil(repeats / _BLOCK)))
    samples: dict[str, list[int]] = {name: [] for name in names}
    runners: dict[str, Runner] = {}
    done, total = 0, len(names) * (warmups + repeats)

    def advance(runs: int) -> None:
        nonlocal done
        done += runs
        if progress:
            progress(done / total)

    @contextmanager
    def attempt(name: str) -> Iterator[None]:
        try:
            yield
        except (RunError, InputError) as error:
            if on_failure is None:
                raise
            on_failure(name, error)
            runners.pop(name, None)
            lives[name].close()

    def take(name: str, block: range) -> None:
        run = runners[name]
        wait_for_idle_threads()
        with collector_relaxed():
            if warmups:
                run()
            for repeat in block:
                began = time.perf_counter_ns()
                outputs = run()
                samples[name].append(time.perf_counter_ns() - began)
                if observe and repeat in (0, repeats - 1):
                    observe(name, outputs)
                del outputs

    with ExitStack() as stack:
        lives = {name: stack.enter_context(ExitStack()) for name in names}
        for name, open_runner in factories.items():
            with attempt(name):
                runners[name] = lives[name].enter_context(open_runner())
        for name in names:
            with attempt(name):
                for _ in range(warmups if name in runners else 0):
                    runners[name]()
            advance(warmups)
        for turn in range(rounds):
            block = range(turn * repeats // rounds, (turn + 1) * repeats // rounds)
            for at in range(len(names)):
                if (name := names[(turn + at) % len(names)]) in runners:
                    with attempt(name):
                        take(name, block)
                advance(len(block))
    return {name: Timing(tuple(samples[name])) for name in runners}


def require_counts(warmups: int, repeats: int) -> None:
    count(warmups, "--warmups")
    count(repeats, "--repeats", 1)


def wait_for_idle_threads() -> None:
    """A framework's threads spin for a while after their work, on cores that the next runner needs."""
    for _ in range(_MAX_POLLS):
        before = time.process_time()
        time.sleep(_POLL_S)
        if time.process_time() - before < _POLL_S / 4:
            return
