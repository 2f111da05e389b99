"""Accounts for a plan's gain over one stream: overlap - synchronisation - stream management - contention.

It simulates a ladder of cases. The first rung runs the plan's streams with every cost off. Each later rung switches one
cost on, and that cost is the difference from the rung before it. The last has all of them on, so it is the plan, and
the terms add up exactly. The gaps between kernels and the host are on in every rung, as they are on one stream.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import Pair, crossing_edges, value_ns, varied, with_events
from streamplan.driver.scoreboard import Scoreboard
from streamplan.models.request import Request
from streamplan.models.values import EMPTY


@dataclass(frozen=True, slots=True)
class Rung:
    id: str
    value_ns: int
    """The makespan or period with this cost and all before it switched on."""
    cost_ns: int
    """Against the rung before. Overlap is a gain, so its cost is below 0."""


@dataclass(frozen=True, slots=True)
class GainAccount:
    single_stream_ns: int
    rungs: tuple[Rung, ...]

    def cost_ns(self, *ids: str) -> int:
        return sum(rung.cost_ns for rung in self.rungs if rung.id in ids)

    @property
    def overlap_ns(self) -> int:
        return -self.cost_ns("overlap")

    @property
    def device_speeds_ns(self) -> int:
        return self.cost_ns("device_speeds")

    @property
    def transfers_ns(self) -> int:
        return self.cost_ns("transfers")

    @property
    def synchronisation_ns(self) -> int:
        return self.cost_ns("synchronisation")

    @property
    def contention_ns(self) -> int:
        return self.cost_ns("core_limits", "capacity_waits", "queueing", "slowdown")

    @property
    def stream_management_ns(self) -> int:
        return self.cost_ns("stream_management")

    @property
    def net_gain_ns(self) -> int:
        return self.single_stream_ns - self.rungs[-1].value_ns


def quickest_ns(playback: Playback) -> list[int]:
    """List each op's duration in the quickest mode that the plan's request allowed, before any device's speed."""
    request = playback.plan.request
    modes = None if request is None or request.core_limits else 1
    return [min(duration_ns for duration_ns, _ in op.modes_on({})[:modes]) for op in playback.graph.ops]


def account_for_gain(playback: Playback, data_events: Sequence[Pair]) -> GainAccount:
    """Simulate the ladder. `data_events` are those that the plan would have if it did not need to keep capacity."""
    plan, hardware, placement = playback.execution, playback.hardware, playback.placement
    quickest = quickest_ns(playback)
    fastest = max(hardware.distinct_devices(1), key=hardware.speed_of)
    home = next((op.device for op in playback.graph.ops if op.device is not None), fastest)
    at_home = [hardware.duration_on(home, duration_ns) for duration_ns in quickest]
    placed = list(map(hardware.duration_on, placement.device_of, quickest))
    free_streams = replace(hardware, stream_overhead_ns=0, overlap_slowdown=0)
    free_events = replace(free_streams, event_latency_ns=0, event_wait_ns=0)
    no_demand = [EMPTY] * plan.op_count
    unsent = with_events(plan, crossing_edges(plan, between_devices=True), transfers=False)
    sent, for_data = with_events(plan, crossing_edges(plan)), with_events(plan, data_events)
    ladder = {
        "overlap": varied(unsent, hardware=free_events, duration_ns=at_home, demand=no_demand),
        "device_speeds": varied(unsent, hardware=free_events, duration_ns=placed, demand=no_demand),
        "transfers": varied(sent, hardware=free_events, duration_ns=placed, demand=no_demand),
        "synchronisation": varied(for_data, hardware=free_streams, duration_ns=placed, demand=no_demand),
        "core_limits": varied(for_data, hardware=free_streams, demand=no_demand),
        "capacity_waits": varied(plan, hardware=free_streams, demand=no_demand),
        "queueing": varied(plan, hardware=free_streams),
        "slowdown": varied(plan, hardware=replace(hardware, stream_overhead_ns=0)),
        "stream_management": plan,
    }
    if not hardware.scaled_slowdown:
        del ladder["slowdown"]
    if placed == at_home:
        del ladder["device_speeds"]
    if not playback.plan.transfers:
        del ladder["transfers"]
    rungs: list[Rung] = []
    request = playback.plan.request or Request()
    last_ns = single_ns = Scoreboard(playback.graph, hardware, request).single_stream_ns
    for name, execution in ladder.items():
        now_ns = value_ns(execution, playback.is_throughput)
        rungs.append(Rung(name, now_ns, now_ns - last_ns))
        last_ns = now_ns
    return GainAccount(single_ns, tuple(rungs))
