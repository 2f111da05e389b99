"""Runs a plan with a process for each device. Each is a fresh interpreter, so the caller's script is not rerun."""

import os
import selectors
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from streamplan.models.errors import InputError, describe_error, quote
from streamplan.running.backend import Model, RunError, Runner, Tensors
from streamplan.running.channels import encode, receive, socket_pair, write
from streamplan.running.threads import StepTiming
from streamplan.running.wiring import Wiring
from streamplan.running.worker import STEP_TIMINGS
from streamplan.system.supervisor import Worker

_CHECK_S = 1.0


class _Worker:
    """The process of one device, and the socket that carries its requests and its outputs."""

    def __init__(self, device: int, channel_ends: Sequence[int], stack: ExitStack) -> None:
        self.device = device
        self.control, theirs = socket_pair()
        stack.enter_context(self.control)
        with theirs:
            self._worker = stack.enter_context(Worker("streamplan.running.worker", [theirs.fileno(), *channel_ends]))
            self._worker.channel.send(theirs.fileno())

    def tell(self, parts: list[bytes | memoryview]) -> None:
        try:
            write(self.control, parts)
        except EOFError:
            self.answer()  # It may have said why it ended.
            raise self._death() from None

    def answer(self) -> dict[str, Any]:
        try:
            message: dict[str, Any] | str = receive(self.control)
        except EOFError:
            raise self._death() from None
        if isinstance(message, str):
            raise RunError(f"device {self.device}: {message}")
        return message

    def require_alive(self) -> None:
        """Raise if the process has died. Its socket does not tell, as a program that it started may hold that open."""
        if not self._worker.is_alive:
            raise self._death()

    def _death(self) -> RunError:
        return RunError(f"the process of device {self.device} {self._worker.cause_of_death()}")


@contextmanager
def on_processes(model: Model, wiring: Wiring, step_timings: list[StepTiming] | None = None) -> Iterator[Runner]:
    """Start a process for each device, and give a runner whose runs last until the outputs are back in this process.

    Transfers go straight from process to process.
    """
    if os.name != "posix":
        raise InputError("a plan for several devices runs only on Linux and macOS; solve with --devices 1")
    with ExitStack() as stack:
        workers = _start(model, wiring, stack, step_timings is not None)
        selector = stack.enter_context(selectors.DefaultSelector())
        for worker in workers:
            selector.register(worker.control, selectors.EVENT_READ, worker)
        names = list(model.output_names())
        failures: list[BaseException] = []

        def run() -> Tensors:
            if failures:
                raise failures[0]
            try:
                for worker in workers:
                    worker.tell([b"."])
                arrays = _gather(workers, selector, step_timings)
            except BaseException as error:
                failures.append(error)
                raise
            return {name: model.from_array(arrays[name]) for name in names}

        _gather(workers, selector, step_timings)
        yield run


def _gather(
    workers: Sequence[_Worker], selector: selectors.BaseSelector, step_timings: list[StepTiming] | None
) -> dict[str, Any]:
    """Wait for one answer from each worker, and merge their outputs."""
    arrays: dict[str, Any] = {}
    pending = set(workers)
    while pending:
        if not (ready := selector.select(_CHECK_S)):
            for worker in workers:
                worker.require_alive()
        for key, _ in ready:
            arrays |= key.data.answer()
            if step_timings is not None:
                step_timings.extend(arrays.pop(STEP_TIMINGS, ()))
            pending.discard(key.data)
    return arrays


def _start(model: Model, wiring: Wiring, stack: ExitStack, traced: bool) -> list[_Worker]:
    try:
        packed = encode(model)
    except Exception as error:
        raise RunError(
            f"the model {quote(model.name)} cannot be sent to another process: {describe_error(error)}"
        ) from error
    workers, briefs = [], []
    with ExitStack() as held:
        try:
            pairs: list[list[socket.socket]] = [list(map(held.enter_context, socket_pair())) for _ in wiring.channels]
            for device, program in sorted(wiring.programs.items()):
                sending, receiving = (
                    {at: pairs[at][side].fileno() for at, ends in enumerate(wiring.channels) if ends[side] == device}
                    for side in (0, 1)
                )
                workers.append(_Worker(device, [*sending.values(), *receiving.values()], stack))
                briefs.append(encode((program, sending, receiving, traced)))
        except OSError as error:
            raise RunError(f"the processes of {len(wiring.programs)} devices could not be started: {error}") from error
    for worker, brief in zip(workers, briefs, strict=True):
        worker.tell([*packed, *brief])
    return workers
