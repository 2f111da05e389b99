"""Resolves a plan against its graph, and checks the rules that need no timing: modes, pins, labels and limits."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from streamplan.models.core_limits import mode_under
from streamplan.models.errors import InvalidPlanError, listing, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op, resident_bytes
from streamplan.models.plan import Plan
from streamplan.models.values import EMPTY


class Placement:
    """Where and how each op runs. Ops are positions in `graph.ops`; streams are positions in `plan.streams`."""

    def __init__(self, graph: Graph, hardware: Hardware, plan: Plan) -> None:
        self.graph, self.hardware, self.plan = graph, hardware, plan
        self.streams = [
            [self.find(name, f"stream {number}") for name in stream.ops] for number, stream in enumerate(plan.streams)
        ]
        self.stream_of = self._assign_streams()
        self.device_of = [plan.streams[stream].device for stream in self.stream_of]
        self.streams_on = Counter(stream.device for stream in plan.streams if stream.ops)
        self.dependencies = graph.dependencies
        """Those that the plan must order. Between devices, even a streamless op's result has to travel."""
        if graph.streamless and len(self.streams_on) == 1:
            self.dependencies = [edge for edge in graph.dependencies if edge.source not in graph.streamless]
        self.events = self._resolve_events()
        self.duration_ns: list[int] = []
        self.demand: list[Mapping[str, int]] = []
        """What each op holds while it runs: nothing, if it takes no time."""
        self._choose_modes()
        self._check_pins_groups_and_labels()
        self._check_limits()

    def name(self, op: int) -> str:
        return quote(self.graph.ops[op].name)

    def find(self, name: str, where: object) -> int:
        if (op := self.graph.index.get(name)) is None:
            raise InvalidPlanError(f"{where} names the op {quote(name)}, which is not in the graph")
        return op

    def _assign_streams(self) -> list[int]:
        stream_of = [-1] * len(self.graph.ops)
        for number, ops in enumerate(self.streams):
            for op in ops:
                if stream_of[op] >= 0:
                    raise InvalidPlanError(f"op {self.name(op)} is on stream {stream_of[op]} and again on {number}")
                stream_of[op] = number
        if missing := [op.name for op, stream in zip(self.graph.ops, stream_of, strict=True) if stream < 0]:
            raise InvalidPlanError(f"no stream runs {listing(missing, most=5)}")
        return stream_of

    def _resolve_events(self) -> list[tuple[int, int]]:
        events = {}
        for event in self.plan.events:
            record, wait = self.find(event.record, event), self.find(event.wait, event)
            if self.device_of[record] != self.device_of[wait]:
                raise InvalidPlanError(f"{event} joins two devices, which only a transfer can")
            if self.stream_of[record] == self.stream_of[wait]:
                raise InvalidPlanError(f"{event} has both ends on stream {self.stream_of[wait]}")
            events[record, wait] = True
        return list(events)

    def _choose_modes(self) -> None:
        limits = {self.find(name, "a core limit"): limit for name, limit in self.plan.core_limits.items()}
        pools = {device: self.hardware.resources_on(device) for device in self.streams_on}
        fitting: dict[tuple[int, int], Mapping[str, int]] = {}  # Ops mostly share their demand objects.
        for at, (op, device) in enumerate(zip(self.graph.ops, self.device_of, strict=True)):
            duration_ns, demand = op.modes_on(pools[device])[0] if op.exclusive else (op.duration_ns, op.demand)
            if at in limits and (mode := mode_under(op, limits[at], pools[device])):
                duration_ns, demand = mode.duration_ns, mode.demand
            if not duration_ns:
                demand = EMPTY
            if (device, id(demand)) not in fitting:
                self._require_room(at, demand, pools[device])
                fitting[device, id(demand)] = demand
            self.duration_ns.append(self.hardware.duration_on(device, duration_ns))
            self.demand.append(demand)

    def _require_room(self, op: int, demand: Mapping[str, int], pools: Mapping[str, int]) -> None:
        for pool, wanted in demand.items():
            if wanted > (size := pools.get(pool, 0)):
                raise InvalidPlanError(
                    f"op {self.name(op)} demands {wanted} of pool {quote(pool)}, "
                    f"but device {self.device_of[op]} has {size}"
                )

    def _check_pins_groups_and_labels(self) -> None:
        first_of_group: dict[object, int] = {}
        first_of_label: dict[object, int] = {}
        first_on_stream: dict[int, int] = {}
        for at, op in enumerate(self.graph.ops):
            stream, device = self.stream_of[at], self.device_of[at]
            if op.device is not None and op.device != device:
                raise InvalidPlanError(f"op {self.name(at)} is pinned to device {op.device}, but runs on {device}")
            if op.group is not None and self.device_of[other := first_of_group.setdefault(op.group, at)] != device:
                raise InvalidPlanError(
                    f"group {quote(op.group)} has {self.name(other)} and {self.name(at)} on different devices"
                )
            if op.stream is None:
                continue
            if self.stream_of[other := first_of_label.setdefault((device, op.stream), at)] != stream:
                raise InvalidPlanError(
                    f"the label {quote(op.stream)} has {self.name(other)} and {self.name(at)} on different streams"
                )
            if (label := self.graph.ops[first_on_stream.setdefault(stream, at)].stream) != op.stream:
                raise InvalidPlanError(f"stream {stream} holds two labels, {quote(label)} and {quote(op.stream)}")

    def _check_limits(self) -> None:
        hardware = self.hardware
        events_on = Counter(self.device_of[record] for record, _ in self.events)
        ops_on: dict[int, list[Op]] = defaultdict(list)
        for op, device in zip(self.graph.ops, self.device_of, strict=True):
            ops_on[device].append(op)
        for device, ops in ops_on.items():
            if not hardware.has_device(device):
                raise InvalidPlanError(f"the plan uses device {device}, but device_count is {hardware.device_count}")
            for used, what, field, limit in (
                (self.streams_on[device], "streams", "max_streams", hardware.max_streams),
                (events_on[device], "events", "max_events", hardware.max_events),
                (resident_bytes(ops), "bytes of weights and state", "memory_bytes", hardware.memory_on(device)),
            ):
                if limit is not None and used > limit:
                    raise InvalidPlanError(f"device {device} has {used} {what}, but {field} is {limit}")
