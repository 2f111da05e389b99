"""Works out what each thread of each device does in one run, as plain data that can be sent to a worker process.

A tensor has a slot for each thread that reads it, which that thread empties at its last use. So it is freed as soon as
the last reader is done, and no counter is shared. A gate is one hand-over from one thread to another.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.plan import Plan
from streamplan.running.backend import Model, Signature
from streamplan.running.segments import Segmentation


class SegmentCall(NamedTuple):
    ops: tuple[str, ...]
    signature: Signature


class ChannelSend(NamedTuple):
    channel: int


class ChannelReceive(NamedTuple):
    channel: int


@dataclass(slots=True)
class ThreadStep:
    """One action of a thread, with the gates that it waits for and opens, and the slots that it uses."""

    action: SegmentCall | ChannelSend | ChannelReceive
    waits: list[int] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    frees: list[int] = field(default_factory=list)
    writes: list[tuple[int, int]] = field(default_factory=list)
    """(A position in the action's results, a slot.)"""
    opens: list[int] = field(default_factory=list)


@dataclass(slots=True)
class DeviceProgram:
    """The steps of one device's threads, which are called lanes: its streams, then the ends of its channels."""

    lanes: dict[str, list[ThreadStep]] = field(default_factory=dict)
    slots: dict[Hashable, int] = field(default_factory=dict)
    gates: int = 0
    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)

    def hand_over(self, first: ThreadStep, second: ThreadStep) -> None:
        first.opens.append(self.gates)
        second.waits.append(self.gates)
        self.gates += 1

    def slot(self, key: Hashable, maker: ThreadStep | None = None, position: int = 0) -> int:
        if key not in self.slots:
            self.slots[key] = len(self.slots)
            if maker:
                maker.writes.append((position, self.slots[key]))
        return self.slots[key]

    def free_after_last_use(self) -> None:
        for steps in self.lanes.values():
            seen = set(self.inputs.values())
            for step in reversed(steps):
                step.frees = sorted(set(step.reads) - seen)
                seen.update(step.reads)


class Wiring:
    """Turns a plan into a `DeviceProgram` for each device.

    Raises `InvalidPlanError` if the plan would let an op read a tensor that may not be there yet.
    """

    def __init__(self, model: Model, plan: Plan) -> None:
        self._segmentation = segmentation = Segmentation(plan)
        self._segments = segmentation.segments
        self._signatures = model.signatures([segment.ops for segment in self._segments])
        self._given = set(model.inputs())
        self.programs: dict[int, DeviceProgram] = defaultdict(DeviceProgram)
        self.channels = [
            (plan.transfers[first].source, plan.transfers[first].target) for first, *_ in segmentation.channels
        ]
        """The devices at the two ends of each."""
        self._steps = [
            ThreadStep(SegmentCall(s.ops, sign)) for s, sign in zip(self._segments, self._signatures, strict=True)
        ]
        self._makers: dict[str, tuple[int, int]] = {}
        for at, segment in enumerate(self._segments):
            self.programs[segment.device].lanes.setdefault(f"stream {segment.stream}", []).append(self._steps[at])
            for position, tensor in enumerate(self._signatures[at].outputs):
                self._makers.setdefault(tensor, (at, position))
        self._sends: dict[int, ThreadStep] = {}
        self._receives: dict[int, ThreadStep] = {}
        self._carriers: dict[tuple[int, int], int] = {}
        self._add_channels(plan)
        for at in range(len(self._segments)):
            self._connect(at)
        for name in model.output_names():
            self._add_output(name)
        for program in self.programs.values():
            program.free_after_last_use()

    def _add_channels(self, plan: Plan) -> None:
        segment_of = self._segmentation.segment_of
        for channel, ((source, target), carried) in enumerate(
            zip(self.channels, self._segmentation.channels, strict=True)
        ):
            sends = self.programs[source].lanes[f"channel {channel} to device {target}"] = []
            receives = self.programs[target].lanes[f"channel {channel} from device {source}"] = []
            for transfer in carried:
                sends.append(self._sends.setdefault(transfer, ThreadStep(ChannelSend(channel))))
                receives.append(self._receives.setdefault(transfer, ThreadStep(ChannelReceive(channel))))
                for producer, consumer in plan.transfers[transfer].edges:
                    ends = segment_of[producer], segment_of[consumer]
                    if tuple(self._segments[end].device for end in ends) != (source, target):
                        raise InvalidPlanError(f"transfer {transfer} has an edge between other devices than its own")
                    self._carriers.setdefault(ends, transfer)

    def _connect(self, at: int) -> None:
        segment, step = self._segments[at], self._steps[at]
        program = self.programs[segment.device]
        for other in segment.waits:
            program.hand_over(self._steps[other], step)
        for transfer in segment.receives:
            program.hand_over(self._receives[transfer], step)
        for transfer in segment.sends:
            program.hand_over(step, self._sends[transfer])
        step.reads = [self._slot_for(tensor, at) for tensor in self._signatures[at].inputs]

    def _slot_for(self, tensor: str, reader: int) -> int:
        segment = self._segments[reader]
        program = self.programs[segment.device]
        if tensor in self._given:
            return program.inputs.setdefault(tensor, program.slot(tensor))
        if tensor not in self._makers:
            raise InvalidPlanError(f"no op of the plan makes the tensor {quote(tensor)}")
        maker, position = self._makers[tensor]
        home = self._segments[maker].device
        if home == segment.device and self._segmentation.precedes(maker, reader):
            return program.slot((tensor, segment.stream), self._steps[maker], position)
        if (transfer := self._carriers.get((maker, reader))) is None:
            raise InvalidPlanError(
                f"stream {segment.stream} reads the tensor {quote(tensor)} of stream {self._segments[maker].stream}, "
                "but no event or transfer puts that read after the write"
            )
        sent, payload = (
            self.programs[home].slot((tensor, "send", transfer), self._steps[maker], position),
            self._sends[transfer].reads,
        )
        if sent not in payload:
            payload.append(sent)
        return program.slot((tensor, segment.stream, transfer), self._receives[transfer], payload.index(sent))

    def _add_output(self, name: str) -> None:
        if name in self._makers:
            maker, position = self._makers[name]
            program = self.programs[self._segments[maker].device]
            program.outputs[name] = program.slot((name,), self._steps[maker], position)
        elif name in self._given:
            program = self.programs[min(self.programs, default=0)]
            program.outputs[name] = program.inputs.setdefault(name, program.slot(name))
        else:
            raise InvalidPlanError(f"no op of the plan makes the output {quote(name)}")
