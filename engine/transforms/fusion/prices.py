"""Estimates a fused kernel's duration: one launch, plus each member's time without the traffic between members."""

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
    """Return the launch time of a vector kernel in ns, and the memory's rate in GB/s."""
    rates, launch_us, gb_s = hardware.roofline, request.fuse_launch_us, request.fuse_gb_s
    launch_ns = to_ns(launch_us) if launch_us is not None else rates.vector_fixed_ns if rates else None
    gb_s = gb_s or (round(rates.memory_gb_s * rates.memory_efficiency, 9) if rates else None)
    if launch_ns is None or not gb_s:
        raise InputError(
            f"--fuse needs the cost of a launch and the memory's rate, and the hardware {quote(hardware.name)} has no "
            "roofline; give --fuse-launch-us and --fuse-gb-s"
        )
    return launch_ns, gb_s


def _modes_of(op: Op) -> list[Mode]:
    """List an op's default mode, then its other modes from the widest down."""
    return [Mode(op.duration_ns, op.demand), *sorted(op.modes, key=lambda mode: -sum(mode.demand.values()))]


def _under_common_caps(ops: Sequence[Op]) -> list[list[Mode]]:
    """List, for each op, its mode under each core limit of the op that has the most modes."""
    limits = [without_bandwidth(mode.demand) for mode in max(map(_modes_of, ops), key=len)[1:]]
    return [
        [Mode(op.duration_ns, op.demand), *(widest_within(op, caps) or _modes_of(op)[-1] for caps in limits)]
        for op in ops
    ]


class FusionCostModel:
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

    def fused(self, chain: FusedOps) -> list[Mode]:
        """List the kernel's modes, the default first. In the nth, each member is in its nth mode, or else its last."""
        ops, saved = [self.graph.ops[at] for at in chain], self._saved_bytes(chain)
        rows = _under_common_caps(ops) if any(op.limit_rule == "cap" for op in ops) else list(map(_modes_of, ops))
        found: dict[object, Mode] = {}
        for step in range(max(map(len, rows))):
            modes = [row[min(step, len(row) - 1)] for row in rows]
            parts = [self._parts(op, mode, saved[at]) for at, op, mode in zip(chain, ops, modes, strict=True)]
            total_ns = max(launch for launch, _ in parts) + sum(rest for _, rest in parts)
            demand: dict[str, int] = {}
            for mode in modes:
                demand |= {pool: max(units, demand.get(pool, 0)) for pool, units in mode.demand.items()}
            fused = Mode(max(total_ns, *(mode.duration_ns for mode in modes)), demand, estimated=step > 0)
            found.setdefault(fused.demand, fused)
        return list(found.values())

    def least(self, chain: FusedOps) -> dict[int, list[Mode]]:
        """Return modes for each member whose sum is a lower bound on any way to fuse these ops."""
        saved, least = self._saved_bytes(chain), {}
        for at in chain:
            op = self.graph.ops[at]
            parts = ((self._parts(op, mode, saved[at]), mode.demand) for mode in _modes_of(op))
            least[at] = [Mode(rest + (launch if at == chain[0] else 0), demand) for (launch, rest), demand in parts]
        return least

    def _saved_bytes(self, chain: Sequence[int]) -> Counter[int]:
        """Count the traffic that each member saves.

        No member reads from memory what a member made. That is not written either, unless another op reads it.
        """
        members, saved = set(chain), Counter[int]()
        for at in chain:
            for edges in self._outputs.get(at, {}).values():
                readers = {edge.target for edge in edges}
                for spared in (*(readers & members), *([at] if readers <= members else [])):
                    saved[spared] += edges[0].size_bytes
        return saved

    def _parts(self, op: Op, mode: Mode, saved_bytes: int) -> tuple[int, int]:
        """Split a member's time into its launch and the rest. Sends to other devices take as long as before."""
        sends = op.collective or (op.work is not None and op.work.kind == "communication")
        launch_ns = min(mode.duration_ns, self._sending_launch_ns if sends else self.launch_ns)
        body_ns = mode.duration_ns - launch_ns
        if sends:
            return launch_ns, body_ns
        traffic_ns = saved_bytes * self._rate.denominator // self._rate.numerator
        return launch_ns, max(body_ns - traffic_ns, min(body_ns, self._arithmetic_ns(op, mode)))

    def _arithmetic_ns(self, op: Op, mode: Mode) -> int:
        rates = self.hardware.roofline
        if op.work is None or rates is None:
            return 0
        size = self.hardware.resources.get(rates.vector_pool) or 1
        share = (mode.demand.get(rates.vector_pool) or size) / size
        return math.ceil(op.work.flops / (rates.vector_tflops * 1000 * rates.compute_efficiency * share))
