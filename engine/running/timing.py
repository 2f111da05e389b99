"""Times several runners of one model against each other."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from streamplan.models.errors import InputError
from streamplan.models.values import count, settle
from streamplan.running.backend import RunError, Runner, RunnerFactory, Tensors
from streamplan.system.collector import collector_relaxed

Observer = Callable[[str, Tensors], None]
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
    observe: Observer | None = None,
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
    blocks = [range(turn * repeats // rounds, (turn + 1) * repeats // rounds) for turn in range(rounds)]
    show = progress or (lambda _share: None)
    done, total = 0, len(names) * (warmups + repeats)
    with _Runners(on_failure) as runners:
        for name, open_runner in factories.items():
            runners.open(name, open_runner)
        for name in names:
            runners.warm_up(name, warmups)
            show((done := done + warmups) / total)
        for turn, block in enumerate(blocks):
            observers = [observe if repeat in (0, repeats - 1) else None for repeat in block]
            for at in range(len(names)):
                runners.time(names[(turn + at) % len(names)], observers, refill_caches=warmups > 0)
                show((done := done + len(block)) / total)
    return {name: Timing(tuple(runners.samples_ns[name])) for name in runners.working}


class _Runners(ExitStack):
    """The open runners and their samples. One that fails is reported, closed and skipped from then on."""

    def __init__(self, on_failure: Callable[[str, Exception], None] | None) -> None:
        super().__init__()
        self._on_failure = on_failure
        self._contexts: dict[str, ExitStack] = {}
        self.working: dict[str, Runner] = {}
        self.samples_ns: dict[str, list[int]] = defaultdict(list)

    def open(self, name: str, open_runner: RunnerFactory) -> None:
        self._contexts[name] = self.enter_context(ExitStack())
        with self._dropped_on_failure(name):
            self.working[name] = self._contexts[name].enter_context(open_runner())

    def warm_up(self, name: str, runs: int) -> None:
        with self._dropped_on_failure(name):
            for _ in range(runs if name in self.working else 0):
                self.working[name]()

    def time(self, name: str, observers: Sequence[Observer | None], refill_caches: bool) -> None:
        """Time one run for each item of `observers`, and give that item the run's outputs."""
        if (run := self.working.get(name)) is None:
            return
        wait_for_idle_threads()
        with self._dropped_on_failure(name), collector_relaxed():
            if refill_caches:
                run()
            samples_ns = self.samples_ns[name]
            for observe in observers:
                began = time.perf_counter_ns()
                outputs = run()
                samples_ns.append(time.perf_counter_ns() - began)
                if observe:
                    observe(name, outputs)
                del outputs

    @contextmanager
    def _dropped_on_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (RunError, InputError) as error:
            if self._on_failure is None:
                raise
            self._on_failure(name, error)
            self.working.pop(name, None)
            self._contexts[name].close()


def require_counts(warmups: int, repeats: int) -> None:
    count(warmups, "--warmups")
    count(repeats, "--repeats", 1)


def wait_for_idle_threads() -> None:
    """Wait until this process is idle. A framework's threads spin after their work, on cores that others need."""
    for _ in range(_MAX_POLLS):
        before = time.process_time()
        time.sleep(_POLL_S)
        if time.process_time() - before < _POLL_S / 4:
            return
