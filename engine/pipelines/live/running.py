"""`LiveFeeds` and `run_feeds`, which run a pipeline file of the kind `feeds` on the user's stages."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Self, TypeVar

from streamplan.formats.documents import reading
from streamplan.loading.sources import load_hardware
from streamplan.models.errors import InputError, StreamplanError, listing, quote, suggestion
from streamplan.models.feeds import Feeds
from streamplan.models.hardware import Hardware
from streamplan.pipelines.live import planning
from streamplan.pipelines.live.crew import Crew
from streamplan.pipelines.live.delivery import Delivery, OnResult
from streamplan.pipelines.live.planning import CardPlan
from streamplan.pipelines.live.result import LiveRun, predict, trace_of
from streamplan.pipelines.live.scheduler import Scheduler
from streamplan.pipelines.live.sources import Given, Source, Sources
from streamplan.pipelines.live.stages_file import StagesFile
from streamplan.pipelines.live.tally import MAX_TRACED, FrameCounts, Latencies, Slice, Tally
from streamplan.system.outputs import FilePath, Outputs

MAX_SECONDS = 10**9
_FIRST_FRAME_S, _POLL_S, _PROGRESS_S, _INTERRUPTED_S = 1, 0.05, 0.5, 0.5
_T = TypeVar("_T")


class PlannedFeeds:
    """Runs some planned cards while its `with` block lasts. Any thread may call its methods."""

    def __init__(
        self,
        feeds: Feeds,
        cards: Sequence[CardPlan],
        stages: Path,
        *,
        seconds: float | None = None,
        sources: Mapping[str, Given] | None = None,
        on_result: OnResult | None = None,
        is_traced: bool = False,
        seed: int = 0,
    ) -> None:
        self._feeds, self._cards, self._given, self._on_result = feeds, cards, sources or {}, on_result
        self._stages, self._until_ns = stages, math.inf if seconds is None else round(seconds * 1e9)
        self._crew = Crew(stages, [stage.name for stage in feeds.stages], planning.posts(feeds, cards))
        self._predicted, self._numbers = predict(feeds, cards, seed), [0] * len(feeds.classes)
        slices = deque[Slice](maxlen=MAX_TRACED if is_traced else 0)
        self._tally = Tally([FrameCounts() for _ in feeds.classes], [Latencies() for _ in feeds.classes], slices)
        self._sources, self._joining, self._ended = Sources(), threading.Lock(), threading.Event()
        self._delivery: Delivery | None = None
        self._error: BaseException | None = None
        self._scheduler: Scheduler | None = None

    def __enter__(self) -> Self:
        if self._scheduler:
            raise InputError("these feeds have run already; make a new LiveFeeds")
        with ExitStack() as stack:
            stack.callback(self._sources.close)
            first = list(self._open_sources())
            stack.callback(self._crew.close)
            self._crew.open()
            _await_frames([source for *_, source in first])
            if self._on_result:
                self._delivery = delivery = Delivery(StagesFile(self._stages), self._on_result, self._abort)
                stack.push(lambda kind, *_: delivery.close(waits=kind is None))
            parts = self._crew, self._sources, self._tally, self._delivery
            self._scheduler = scheduler = Scheduler(self._feeds, self._cards, *parts, self._until_ns)
            for feed in first:
                scheduler.add(*feed)
            thread = threading.Thread(target=self._run, args=(scheduler,), name="streamplan scheduler", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._abort, None)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _traceback: object) -> None:
        """Finish the frames on their way, and end every worker. If the block raised, the frames get only a moment."""
        with ExitStack() as stack:
            stack.callback(self._resources.__exit__, kind, error, None)
            self.stop()
            self.wait(None if kind is None else _INTERRUPTED_S)
        if self._error and kind is None:
            raise self._error

    def wait(self, seconds: float | None = None) -> bool:
        """Wait for the run's end, or so long. Return whether it has ended."""
        return self._ended.wait(seconds)

    def stop(self) -> None:
        """Take no more frames."""
        scheduler = self._running()
        scheduler.requests.put(scheduler.stop)

    def report(self) -> LiveRun:
        """Return the figures so far. After the `with` block they are final."""
        return LiveRun(self._feeds, self._cards, self._predicted, self._tally)

    def join(self, class_name: str, source: Given = None, *, name: str | None = None) -> str:
        """Add a feed of one of the file's classes, and return its name. Raises `FeedRefusedError`."""
        names, scheduler = [one.name for one in self._feeds.classes], self._running()
        if class_name not in names:
            advice = suggestion(class_name, names, f"use {listing(names)}")
            raise InputError(f"there is no class {quote(class_name)}; {advice}")
        kind = names.index(class_name)
        with self._joining:
            cards, present = self._ask(lambda: (scheduler.cards(), scheduler.names()))
            if name in present:
                raise InputError(f"a feed is named {quote(name)} already; give another name")
            card, design = planning.admit(self._feeds, cards, kind, self._tally.nodes)
            while (chosen := name or self._next_name(kind)) in present:
                continue
            opened = self._sources.open(chosen, self._feeds.classes[kind].video if source is None else source)
            try:
                self._ask(lambda: scheduler.add(chosen, kind, card, opened, design))
            except StreamplanError:
                self._sources.release(opened)
                raise
        return chosen

    def leave(self, name: str) -> None:
        """Remove a feed. Its frames on their way are finished. One that has ended already is no error."""
        scheduler = self._running()
        if name not in self._tally.feeds:
            raise InputError(f"there is no feed {quote(name)}; give a name that `join` returned, or one like gates[0]")
        with suppress(StreamplanError):
            self._ask(lambda: scheduler.remove(name))

    def run(self, progress: Callable[[LiveRun], object] | None = None) -> LiveRun:
        """Run until the time is up, every source has ended, or Ctrl-C."""
        try:
            with self:
                self._running().ends_with_sources = True
                while not self.wait(_PROGRESS_S):
                    if progress:
                        progress(self.report())
        except KeyboardInterrupt:
            if not self._ended.is_set():
                raise
            (result := self.report()).interrupted = True
            return result
        return self.report()

    def _running(self) -> Scheduler:
        if self._scheduler is None:
            raise InputError("the feeds are not running; use them in a `with` block")
        return self._scheduler

    def _run(self, scheduler: Scheduler) -> None:
        try:
            scheduler.run()
        except Exception as error:  # noqa: BLE001 (the `with` block raises it again)
            self._error = self._error or error
        finally:
            self._ended.set()

    def _abort(self, error: BaseException | None) -> None:
        self._error = self._error or error
        self._running().is_aborted = True

    def _ask(self, function: Callable[[], _T]) -> _T:
        """Have the scheduler's thread call a function."""
        answer = Future[_T]()
        self._running().requests.put(lambda: answer.set_result(function()))
        while not self._ended.is_set():
            with suppress(TimeoutError):
                return answer.result(_POLL_S)
        raise StreamplanError("the run has ended")

    def _next_name(self, kind: int) -> str:
        self._numbers[kind] += 1
        return f"{self._feeds.classes[kind].name}[{self._numbers[kind] - 1}]"

    def _open_sources(self) -> Iterator[tuple[str, int, int, Source]]:
        """Open the source of each of the file's feeds: its own, or else its class's video, or else the built-in one."""
        places = [
            (self._next_name(kind), kind, card)
            for card, plan in enumerate(self._cards)
            for kind, size in enumerate(plan.counts)
            for _ in range(size)
        ]
        if unknown := sorted(self._given.keys() - set(names := [name for name, *_ in places])):
            raise InputError(f"a source is given for {quote(unknown[0])}, which is no feed; use {listing(names)}")
        for name, kind, card in places:
            yield name, kind, card, self._sources.open(name, self._given.get(name, self._feeds.classes[kind].video))


class LiveFeeds(PlannedFeeds):
    """Runs a feeds file while its `with` block lasts, and lets feeds join and leave meanwhile.

    `stages` is a Python file with a function for each stage. `sources` gives feeds, by names such as `gates[0]`, an
    iterable of frames or a video file. `on_result` gets each finished frame's feed, number and result, in order within
    a feed. `trace` names a file for a Perfetto trace.
    """

    def __init__(
        self,
        feeds: FilePath,
        stages: FilePath | ModuleType,
        *,
        seconds: float | None = None,
        sources: Mapping[str, Given] | None = None,
        on_result: OnResult | None = None,
        dims: Mapping[str, int] | None = None,
        hardware: Hardware | FilePath | None = None,
        trace: FilePath | None = None,
        seed: int = 0,
    ) -> None:
        if seconds is not None and not 0 < seconds <= MAX_SECONDS:
            raise InputError(f"seconds is {seconds}; give a time above 0, or none to run until Ctrl-C")
        document, file = planning.read_document(feeds), planning.stages_file(stages)
        read = planning.live_feeds(document, feeds, dims, None if hardware is None else load_hardware(hardware))
        self._trace, self._outputs = trace, outputs_beside(read, feeds, file, hardware, *(sources or {}).values())
        self._outputs.name(trace)
        with reading(str(feeds)):
            super().__init__(
                read,
                planning.plan_cards(read, seed),
                file,
                seconds=seconds,
                sources=sources,
                on_result=on_result,
                is_traced=trace is not None,
                seed=seed,
            )

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _traceback: object) -> None:
        try:
            super().__exit__(kind, error, None)
        finally:
            if self._trace is not None:
                self._outputs.write({self._trace: trace_of(self._tally.slices, self._tally.latest_faults())})


def run_feeds(
    feeds: FilePath,
    stages: FilePath | ModuleType,
    *,
    seconds: float | None = None,
    sources: Mapping[str, Given] | None = None,
    on_result: OnResult | None = None,
    dims: Mapping[str, int] | None = None,
    hardware: Hardware | FilePath | None = None,
    trace: FilePath | None = None,
    seed: int = 0,
    progress: Callable[[LiveRun], object] | None = None,
) -> LiveRun:
    """Run live feeds by their plan, for `seconds` or until every source has ended. The rest is as for `LiveFeeds`.

    `progress` gets the figures so far, twice a second. Ctrl-C ends the run, and the result is then `interrupted`.
    """
    return LiveFeeds(
        feeds,
        stages,
        seconds=seconds,
        sources=sources,
        on_result=on_result,
        dims=dims,
        hardware=hardware,
        trace=trace,
        seed=seed,
    ).run(progress)


def outputs_beside(feeds: Feeds, *given: object) -> Outputs:
    """Declare as inputs the feeds' videos, and whatever else is a path."""
    return Outputs([path for path in (*given, *(one.video for one in feeds.classes)) if isinstance(path, str | Path)])


def _await_frames(sources: Sequence[Source]) -> None:
    """Give the sources a moment for their first frames."""
    end_s = time.monotonic() + _FIRST_FRAME_S
    while time.monotonic() < end_s and not all(source.is_ready for source in sources):
        time.sleep(_POLL_S / 10)
