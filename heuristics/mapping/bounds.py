"""Lower bounds over several devices that need no solver. They take links to be free, so compression keeps them."""

import math
from collections import Counter

from streamplan.heuristics.mapping.problem import MappingProblem


class MappingBounds:
    """Lower bounds on the makespan or the period, for plans on any of the problem's devices."""

    def __init__(self, problem: MappingProblem) -> None:
        hardware, request = problem.hardware, problem.request
        modes = [op.modes_on({})[: None if request.core_limits else 1] for op in problem.ops]
        self.speeds = sorted((hardware.speed_of(device) for device in problem.device_ids), reverse=True)
        fastest = max(problem.device_ids, key=hardware.speed_of)
        work = [min(duration_ns for duration_ns, _ in row) for row in modes]
        least = [hardware.duration_on(fastest, duration_ns) for duration_ns in work]
        self.work_ns = sum(work) + hardware.kernel_gap_ns * self.speeds[-1] * sum(map(bool, work))
        """At speed 1, with the gaps as the slowest device would count them."""
        self.last_gap_ns = hardware.kernel_gap_ns * (request.objective == "latency")
        links = (link for link in (hardware.link, *hardware.links.values()) if link and self.last_gap_ns)
        lag_ns = min([hardware.kernel_gap_ns, *(link.latency_ns for link in links)])  # A transfer skips the gap.
        least = [duration_ns and duration_ns + lag_ns for duration_ns in least]
        self.unit_ns = max((sum(least[op] for op in ops) for ops in problem.units), default=0)
        ends: list[int] = []
        for op, earlier in enumerate(problem.before):
            ends.append(
                least[op] + max((ends[other] for other in earlier if request.objective == "latency"), default=0)
            )
        self.path_ns = max(ends, default=0) - min(lag_ns, self.last_gap_ns)
        """Under throughput, just the longest op."""
        area: Counter[str] = Counter()
        for row in modes:
            for pool in row[0][1]:
                area[pool] += min(duration_ns * demand.get(pool, 0) for duration_ns, demand in row)
        sizes = {pool: max(hardware.resources_on(at).get(pool, 0) for at in problem.device_ids) for pool in area}
        self.pool_ns = max((used / sizes[pool] for pool, used in area.items() if used), default=0)
        """What the fullest pool takes on one device of speed 1."""

    def within(self, devices: int, streams: int) -> int:
        speed = sum(self.speeds[:devices])
        shared = max(self.work_ns / streams / speed - self.last_gap_ns, self.pool_ns / speed)
        return max(math.ceil(shared * (1 - 1e-12)), self.path_ns, -(-self.unit_ns // streams) - self.last_gap_ns)
