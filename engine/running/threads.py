"""Runs one device's program on long-lived threads. The caller's thread runs the first stream."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from streamplan.driver.execution.threads import usable_cores
from streamplan.models.errors import StreamplanError, describe_error, listing
from streamplan.running.backend import Kernel, Model, RunError, Tensors
from streamplan.running.gates import Gate, closed_gate
from streamplan.running.wiring import ChannelReceive, ChannelSend, DeviceProgram, SegmentCall, ThreadStep

JOIN_TIMEOUT_S = 10.0
"""How long a run that is over waits for ops that are under way. A thread cannot be stopped inside one."""


class StepTiming(NamedTuple):
    """When a step ran, by `perf_counter_ns`, which all processes of a machine share."""

    action: SegmentCall | ChannelSend | ChannelReceive
    start_ns: int
    finish_ns: int


class _BoundStep(NamedTuple):
    """A `ThreadStep` with its kernel and its gates looked up, so that a timed run does not have to."""

    waits: Sequence[Callable[[], object]]
    kernel: Kernel
    reads: Sequence[int]
    frees: Sequence[int]
    writes: Sequence[tuple[int, int]]
    opens: Sequence[Callable[[], object]]
    action: SegmentCall | ChannelSend | ChannelReceive


class ThreadRunner:
    """A `Runner` whose threads live as long as its context. After a failure, each call raises that failure."""

    def __init__(
        self,
        model: Model,
        program: DeviceProgram,
        channels: Mapping[int, Kernel] | None = None,
        step_timings: list[StepTiming] | None = None,
    ) -> None:
        self._model, self._caller_settings = model, contextlib.ExitStack()
        self._locks: list[Gate] = []
        self._has_own_cores = channels is None and len(program.lanes) <= usable_cores()
        gates = [self._gate() for _ in range(program.gates)]

        def bind(step: ThreadStep) -> _BoundStep:
            action = step.action
            kernel = model.kernel(*action) if isinstance(action, SegmentCall) else (channels or {})[action.channel]
            if step_timings is not None:
                kernel = _timed(kernel, action, step_timings)
            waits, opens = [gates[at].acquire for at in step.waits], [gates[at].release for at in step.opens]
            return _BoundStep(waits, kernel, step.reads, step.frees, step.writes, opens, action)

        lanes = [(name, [bind(step) for step in steps]) for name, steps in program.lanes.items()]
        self._own = lanes[0] if lanes else ("", [])
        self._others = [(self._gate(), self._gate()) for _ in lanes[1:]]
        self._threads = [
            threading.Thread(target=self._serve, args=(*lane, *ends), name=f"streamplan {lane[0]}", daemon=True)
            for lane, ends in zip(lanes[1:], self._others, strict=True)
        ]
        self._slots: list[Any] = [None] * len(program.slots)
        given = model.inputs()
        for name, slot in program.inputs.items():
            self._slots[slot] = given[name]
        self._outputs = program.outputs
        self._handed_out = set(program.outputs.values()) - set(program.inputs.values())
        self._stopped = False
        self._failures: list[BaseException] = []

    def __enter__(self) -> Self:
        self._caller_settings.enter_context(self._model.calling_thread())
        try:
            for thread in self._threads:
                thread.start()
        except BaseException as error:
            self.__exit__()
            if isinstance(error, RuntimeError):
                raise RunError(f"{len(self._threads)} threads could not be started: {error}") from error
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._caller_settings.close()
        give_up = time.monotonic() + JOIN_TIMEOUT_S
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(0.0, give_up - time.monotonic()))

    def __call__(self) -> Tensors:
        try:
            if not self._stopped:
                for start, _ in self._others:
                    start.release()
                self._run(*self._own)
                for _, done in self._others:
                    done.acquire()
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, Exception):
                raise
        if self._stopped:
            raise self._failures[0] if self._failures else RunError("this run was closed")
        outputs = {name: self._slots[slot] for name, slot in self._outputs.items()}
        for slot in self._handed_out:
            self._slots[slot] = None
        return outputs

    def _gate(self) -> Gate:
        self._locks.append(gate := closed_gate(spinning=self._has_own_cores))
        return gate

    def _serve(self, name: str, steps: Sequence[_BoundStep], start: Gate, done: Gate) -> None:
        try:
            while not self._stopped and start.acquire():
                self._run(name, steps)
                done.release()
        except BaseException as error:  # noqa: BLE001 (the caller's thread raises it)
            self._fail(error)

    def _run(self, name: str, steps: Sequence[_BoundStep]) -> None:
        slots = self._slots
        for waits, kernel, reads, frees, writes, opens, action in steps:
            for wait in waits:
                wait()
            if self._stopped:
                return
            try:
                results = kernel([slots[slot] for slot in reads])
                for position, slot in writes:
                    slots[slot] = results[position]
            except StreamplanError:
                raise
            except (Exception, SystemExit) as error:
                where = f"{name} failed in {listing(action.ops, most=4)}" if isinstance(action, SegmentCall) else name
                raise RunError(f"{where}: {describe_error(error)}") from error
            del results
            for slot in frees:
                slots[slot] = None
            for release in opens:
                release()

    def _fail(self, error: BaseException) -> None:
        if not self._stopped:  # Later errors only come of the gates being thrown open.
            self._failures.append(error)
        self._stop()

    def _stop(self) -> None:
        """Set the stop flag and open all gates. Each is acquired at most once more, by a thread that then stops."""
        self._stopped = True
        for lock in self._locks:
            with contextlib.suppress(RuntimeError):
                lock.release()


def _timed(
    kernel: Kernel, action: SegmentCall | ChannelSend | ChannelReceive, step_timings: list[StepTiming]
) -> Kernel:
    def traced(tensors: Sequence[Any]) -> Sequence[Any]:
        start_ns = time.perf_counter_ns()
        results = kernel(tensors)
        step_timings.append(StepTiming(action, start_ns, time.perf_counter_ns()))
        return results

    return traced
