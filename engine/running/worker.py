"""The program of one device's process. It runs its share once for each request, and ends when its input closes."""

import contextlib
import socket
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from streamplan.models.errors import describe_error
from streamplan.running.backend import Kernel, Model
from streamplan.running.channels import receive, send
from streamplan.running.threads import StepTiming, ThreadRunner
from streamplan.system.supervisor import Channel

STEP_TIMINGS = "\0stamps"
"""In a traced run, the key of its steps' timings among the outputs."""


def main(parent: Channel) -> None:
    """Answer each request with the outputs by name, or a failure's cause as text. A first, empty answer means ready."""
    control = socket.socket(fileno=parent.receive())
    try:
        model = receive(control)
        program, sending, receiving, traced = receive(control)
        step_timings: list[StepTiming] | None = [] if traced else None
        channels = {number: _sender(model, socket.socket(fileno=end)) for number, end in sending.items()}
        channels |= {number: _receiver(model, socket.socket(fileno=end)) for number, end in receiving.items()}
        # The context is never left, so that a failure does not wait for running ops.
        run = ThreadRunner(model, program, channels, step_timings).__enter__()
        send(control, {})
        while control.recv(1):
            answer = {name: model.to_array(tensor) for name, tensor in run().items()}
            if step_timings:
                answer[STEP_TIMINGS], step_timings[:] = step_timings.copy(), ()
            send(control, answer)
            del answer
    except BaseException as error:  # noqa: BLE001 (the parent reports every failure)
        with contextlib.suppress(EOFError, OSError):
            send(control, describe_error(error))


def _sender(model: Model, end: socket.socket) -> Kernel:
    def kernel(tensors: Sequence[Any]) -> Sequence[Any]:
        try:
            send(end, [model.to_array(tensor) for tensor in tensors])
        except EOFError:
            _wait_to_be_ended()
        return ()

    return kernel


def _receiver(model: Model, end: socket.socket) -> Kernel:
    def kernel(_: Sequence[Any]) -> Sequence[Any]:
        try:
            arrays = receive(end)
        except EOFError:
            _wait_to_be_ended()
        return [model.from_array(array) for array in arrays]

    return kernel


def _wait_to_be_ended() -> NoReturn:
    """Block for ever, as another device is gone. A report from here would hide the cause that that one gives."""
    while True:
        threading.Event().wait()
