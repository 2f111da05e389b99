"""Plans the graph under one choice of merges after another, and keeps what each achieved."""

from dataclasses import replace

from streamplan.driver.execution.runner import Strategy
from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.strategy.sweep import sweep
from streamplan.heuristics.budget import Budget
from streamplan.models.errors import MethodUnavailableError
from streamplan.models.request import Request
from streamplan.transforms.fusion.build import fused_graph
from streamplan.transforms.fusion.chains import Chains
from streamplan.transforms.fusion.prices import FusionCostModel

Choice = frozenset[int]
"""The joints that are merged."""
NONE: Choice = frozenset()


class Trials:
    """Solves the graph under choices of merges. Plans go to `board` too. Bounds do not: each is for one choice."""

    def __init__(self, board: Scoreboard) -> None:
        self.board = board
        self.prices, self.chains = FusionCostModel(board.graph, board.hardware, board.request), Chains(board.graph)
        self.all: Choice = frozenset(range(len(self.chains.joints)))
        self.values_ns: dict[Choice, int | None] = {}
        """The best simulated value of each choice that was tried; None if it had no plan."""
        self.bounds_ns: dict[Choice, list[int]] = {}
        """What is proved for each choice, row by row."""
        self.plain: Scoreboard | None = None
        """Of the last solve of the graph as it was given."""

    def run(self, choice: Choice, request: Request, budget: Budget) -> Strategy:
        board = self.board
        graph = fused_graph(self.prices, self.chains.runs(choice)) if choice else board.graph
        if choice and request.min_devices:  # Merges free no memory, so the unfused graph has settled the number.
            counts = tuple(count for count in request.devices if count <= board.cells[-1].devices)
            request = replace(request, min_devices=False, devices=counts)
        own = board.child(graph, request, choice)
        try:
            yield from sweep(own, budget)
        except MethodUnavailableError:
            if not choice:
                raise
        if not choice:
            self.plain = own
            board.adopt_notes(own)
        best = own.best()
        values = (best.value_ns if best else None, self.values_ns.get(choice))
        self.values_ns[choice] = min((value for value in values if value is not None), default=None)
        known = self.bounds_ns.get(choice) or [0] * len(board.cells)
        self.bounds_ns[choice] = [max(ns, own.bound_ns(cell)) for ns, cell in zip(known, board.cells, strict=False)]

    def rank(self, choice: Choice) -> float:
        value_ns = self.values_ns.get(choice)
        return float("inf") if value_ns is None else value_ns

    def is_settled(self, choice: Choice) -> bool:
        """Whether more search on this choice could better no row."""
        bounds = self.bounds_ns.get(choice)
        entries = map(self.board.best, self.board.cells)
        return bool(bounds) and all(e and e.value_ns <= ns for e, ns in zip(entries, bounds or (), strict=False))
