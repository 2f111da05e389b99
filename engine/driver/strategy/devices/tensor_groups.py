"""Offers vLLM's plans in which several devices share each stage, by tensor and expert parallelism."""

from collections.abc import Iterator
from itertools import takewhile

from streamplan.driver.execution.runner import Search
from streamplan.driver.layouts.staging import plan_of, splits_of, staged, unstaged
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.mapping.stages.units import grouped, units_of
from streamplan.models.layout import Layout
from streamplan.transforms.sharding.ranks import Ranks, is_rank


class TensorGroups(Search):
    def __init__(self, board: Scoreboard) -> None:
        super().__init__(board)
        self.ranks = Ranks(board.graph, board.given_hardware)
        options = () if is_rank(board.graph) else self._options()
        self._ranked = sorted(options, key=lambda option: (option[0], option[1].devices))
        self._accepted: dict[Layout, bool] = {}

    def offer(self, count: int) -> int | None:
        """Offer the best layout within the count whose activations fit. Return the least value of any, if one fits."""
        within = [(value_ns, layout) for value_ns, layout in self._ranked if layout.devices <= count]
        for _, layout in within:
            if layout not in self._accepted:
                entry = self.submit(plan_of(self.ranks, layout), "dp", None, self.ranks.graph_of(layout))
                self._accepted[layout] = entry is not None
            if self._accepted[layout]:
                break
        return within[0][0] if within else None

    def _options(self) -> Iterator[tuple[int, Layout]]:
        """Yield the best stages, with their value, for each size of group and number of stages."""
        ranks, board = self.ranks, self.board
        most = board.request.devices[-1]
        for tensor in range(2, most + 1):
            for expert in (1, tensor)[: 1 + bool(ranks.experts)]:
                depths = range(1, min(most // tensor, len(ranks.units)) + 1)
                sized = (unstaged(ranks.layers, tensor=tensor, pipeline=depth, expert=expert) for depth in depths)
                allowed = list(takewhile(lambda layout: not ranks.refusal(layout), sized))
                for key, deepest in {ranks.key_of(layout): layout for layout in allowed}.items():
                    graph = ranks.graph_of(deepest)
                    graph = grouped(graph, units_of(graph, "vllm"))
                    for split in splits_of(graph, board.hardware, board.request, deepest.first_ranks):
                        if ranks.key_of(layout := staged(ranks, deepest, split)) == key:
                            yield split.value_ns, layout
