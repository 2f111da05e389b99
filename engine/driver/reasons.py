"""Explains why there is no plan, or why one stream is the answer."""

from streamplan.driver.scoreboard import Cell, Scoreboard
from streamplan.heuristics.bounds.memory import memory_bound_of
from streamplan.heuristics.bounds.plain import resource_bound_ns
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.models.errors import listing
from streamplan.models.result import SweepRow


def claim_obstacles(board: Scoreboard, problem: Problem) -> None:
    """Mark the rows in which the labels clash with the request or with the limits of one device."""
    graph, hardware, labels = board.graph, board.hardware, problem.label_count
    whole = Cell(1, board.request.streams[-1])
    if labels > 1:
        names = listing(list(dict.fromkeys(op.stream for op in graph.ops if op.stream is not None)), most=6)
        clash = f"the labels {names} need {labels} streams"
        if hardware.max_streams is not None and labels > hardware.max_streams:
            board.claim_impossible(whole, f"{clash}, and max_streams is {hardware.max_streams}")
        board.claim_impossible(Cell(1, labels - 1), f"{clash}; allow them with --streams {labels}")
    if hardware.max_events is not None and (fewest := _fewest_events(problem)) > hardware.max_events:
        clash = f"the edges between labelled streams need at least {fewest} events"
        board.claim_impossible(whole, f"{clash}, and max_events is {hardware.max_events}; raise it, or join labels")


def _fewest_events(problem: Problem) -> int:
    """Count the events that the labels need: a spanning forest over the labels that edges connect."""
    if problem.label_count < 2:
        return 0
    import networkx as nx

    node = [op if label == NO_LABEL else -1 - label for op, label in enumerate(problem.labels)]
    joined = nx.Graph([(node[other], node[op]) for op, earlier in enumerate(problem.before) for other in earlier])
    return sum(max(0, sum(member < 0 for member in part) - 1) for part in nx.connected_components(joined))


def why_one_stream(board: Scoreboard, score: SweepRow, device: int) -> str:
    if 1 in (score.streams, board.hardware.max_streams):
        return "no more are allowed"
    if board.graph.constraints:
        verb = "exists" if score.status == "optimal" else "was found"
        return f"no faster plan on more streams {verb} that keeps the constraints"
    problem = board.problem_on(device)
    total_ns = sum(problem.least_ns)
    if len(cut_ops(problem)) == problem.size:
        return "the graph is a chain, so no two ops can overlap"
    if memory_bound_of(board.graph, board.given_hardware, board.request, device) >= total_ns - problem.last_gap_ns > 0:
        return "the memory has no room for ops to overlap"
    if board.fastest_overflow_ns is not None and board.fastest_overflow_ns < (score.value_ns or 0):
        return "each faster plan that was found overflows the memory"
    if score.status != "optimal":
        return "no plan that was found on more streams is faster"
    return _why_nothing_overlaps(problem, score.value_ns or 0)


def _why_nothing_overlaps(problem: Problem, value_ns: int) -> str:
    total_ns = sum(problem.least_ns)
    if problem.launches and value_ns > total_ns - problem.last_gap_ns:
        return "the device waits for the host's launches"
    if max(map(sum, zip(problem.heads_ns, problem.least_ns, strict=True))) == total_ns:
        return "all the work lies on one path, so none of it can overlap"
    if problem.label_count and min(problem.labels) == 0:
        return "one label holds every op"
    if resource_bound_ns(problem, range(problem.size)) == total_ns:
        return "every op fills the same cores, so none can overlap"
    if problem.hardware.max_events == 0:
        return "no events are allowed"
    return "events, extra streams and shared cores cost all that overlap could win"
