"""Peers that the benchmark runs beside us, on the same cores and time limit."""

import streamplan
from streamplan.driver.execution.threads import usable_cores


def pyjobshop_us(graph: streamplan.Graph, time_limit_s: float) -> float:
    """The makespan that PyJobShop's CP-SAT model finds for a project with whole microseconds, pools and free events."""
    from pyjobshop import Model

    model = Model()
    pools = {name: model.add_renewable(size) for name, size in graph.hardware.resources.items()}
    tasks = {op.name: model.add_task() for op in graph.ops}
    for op in graph.ops:
        demands = [op.demand.get(name, 0) for name in pools]
        model.add_mode(tasks[op.name], list(pools.values()), op.duration_ns // 1000, demands)
    for edge in graph.edges:
        model.add_end_before_start(tasks[edge.source], tasks[edge.target])
    return model.solve(time_limit=time_limit_s, display=False, num_workers=usable_cores()).objective
