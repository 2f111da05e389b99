"""What a fused kernel costs: one launch, and what is left of each member without the traffic between them."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

from streamplan.models.core_limits import widest_within, without_bandwidth
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Dependency, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.models.request import Request
from streamplan.models.values import to_ns
from streamplan.transforms.fusion.chains import FusedOps


def fusion_costs(hardware: Hardware, request: Request) -> tuple[int, float]:
    """The launch of a vector kernel in ns, and the memory's rate in GB/s."""
    rates, launch_us, gb_s = hardware.roofline, request.fuse_launch_us, request.fuse_gb_s
    launch_ns = to_ns(launch_us) if launch_us is not None else rates.vector_fixed_ns if rates else None
    gb_s = gb_s or (round(rates.memory_gb_s * rates.memory_efficiency, 9) if rates else None)
    if launch_ns is None or not gb_s:
        raise InputError(
            f"--fuse needs the cost of a launch and the memory's rate, and the hardware {quote(hardware.name)} has no "
            "roofline; give --fuse-launch-us and --fuse-gb-s"
        )
    return launch_ns, gb_s


def _ways(op: Op) -> list[Mode]:
    """Its own way, then its modes from the widest down."""
    return [Mode(op.duration_ns, op.demand), *sorted(op.modes, key=lambda mode: -sum(mode.demand.values()))]


def _under_common_caps(ops: Sequence[Op]) -> list[list[Mode]]:
    """For each op, its mode under each of the limits of the op that has the most modes."""
    limits = [without_bandwidth(mode.demand) for mode in max(map(_ways, ops), key=len)[1:]]
    return [
        [Mode(op.duration_ns, op.demand), *(widest_within(op, caps) or _ways(op)[-1] for caps in limits)] for op in ops
    ]


class Prices:
    def __init__(self, graph: Graph, hardware: Hardware, request: Request) -> None:
        self.graph, self.hardware = graph, hardware
        self.launch_ns, self.gb_s = fusion_costs(hardware, request)
        self._rate = Fraction(str(self.gb_s))
        rates = hardware.roofline
        is_own = rates is not None and request.fuse_launch_us is None
        self._sending_launch_ns = rates.communication_fixed_ns if rates and is_own else self.launch_ns
        self._outputs: dict[int, dict[Hashable, list[Dependency]]] = defaultdict(dict)
        for edge in graph.dependencies:
            if edge.size_bytes:
                self._outputs[edge.source].setdefault(edge.payload, []).append(edge)

    def fused(self, run: FusedOps) -> list[Mode]:
        """The kernel's own way, then its modes: in the nth, each member is in its nth mode, or else its last."""
        ops, saved = [self.graph.ops[at] for at in run], self._saved_bytes(run)
        rows = _under_common_caps(ops) if any(op.limit_rule == "cap" for op in ops) else list(map(_ways, ops))
        found: dict[object, Mode] = {}
        for step in range(max(map(len, rows))):
            ways = [row[min(step, len(row) - 1)] for row in rows]
            parts = [self._parts(op, way, saved[at]) for at, op, way in zip(run, ops, ways, strict=True)]
            total_ns = max(launch for launch, _ in parts) + sum(rest for _, rest in parts)
            demand: dict[str, int] = {}
            for way in ways:
                demand |= {pool: max(units, demand.get(pool, 0)) for pool, units in way.demand.items()}
            mode = Mode(max(total_ns, *(way.duration_ns for way in ways)), demand, estimated=step > 0)
            found.setdefault(mode.demand, mode)
        return list(found.values())

    def least(self, run: FusedOps) -> dict[int, list[Mode]]:
        """Ways for each member that add up to no more than any kernel that is cut from the run takes."""
        saved, least = self._saved_bytes(run), {}
        for at in run:
            op = self.graph.ops[at]
            parts = ((self._parts(op, way, saved[at]), way.demand) for way in _ways(op))
            least[at] = [Mode(rest + (launch if at == run[0] else 0), demand) for (launch, rest), demand in parts]
        return least

    def _saved_bytes(self, run: Sequence[int]) -> Counter[int]:
        """No member reads what a member made. That is not written either, unless another op reads it."""
        members, saved = set(run), Counter[int]()
        for at in run:
            for edges in self._outputs.get(at, {}).values():
                readers = {edge.target for edge in edges}
                for spared in (*(readers & members), *([at] if readers <= members else [])):
                    saved[spared] += edges[0].size_bytes
        return saved

    def _parts(self, op: Op, way: Mode, saved_bytes: int) -> tuple[int, int]:
        """A member's launch, and the rest of its time. What it sends to other devices takes as long as before."""
        sends = op.collective or (op.work is not None and op.work.kind == "communication")
        launch_ns = min(way.duration_ns, self._sending_launch_ns if sends else self.launch_ns)
        body_ns = way.duration_ns - launch_ns
        if sends:
            return launch_ns, body_ns
        traffic_ns = saved_bytes * self._rate.denominator // self._rate.numerator
        return launch_ns, max(body_ns - traffic_ns, min(body_ns, self._arithmetic_ns(op, way)))

    def _arithmetic_ns(self, op: Op, way: Mode) -> int:
        rates = self.hardware.roofline
        if op.work is None or rates is None:
            return 0
        size = self.hardware.resources.get(rates.vector_pool) or 1
        share = (way.demand.get(rates.vector_pool) or size) / size
        return math.ceil(op.work.flops / (rates.vector_tflops * 1000 * rates.compute_efficiency * share))
