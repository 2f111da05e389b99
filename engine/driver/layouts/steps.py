"""Simulates a model's prefill and decode steps under a layout."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache

from streamplan.driver.layouts.results import LayoutRow, Workload
from streamplan.driver.layouts.staging import plan_of, splits_of, staged
from streamplan.heuristics.mapping.mapping import Mapping as DeviceMapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import Verdict, check_plan
from streamplan.models.errors import InvalidPlanError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout
from streamplan.models.op import resident_bytes
from streamplan.models.plan import Plan, Stream
from streamplan.models.request import Objective, Request
from streamplan.transforms.sharding.ranks import Ranks

Build = Callable[[Mapping[str, int]], Graph]
"""Gives the model's priced graph for these dimensions."""
_BALANCE = Request(objective="throughput")


class Steps:
    """Serves a steady load, in which a new request joins whenever one ends.

    Each stage decodes its own batch while the others decode theirs, as far as the cache holds them.
    """

    def __init__(self, build: Build, hardware: Hardware, workload: Workload) -> None:
        self.hardware, self.workload = hardware, workload
        self.prefill = Ranks(build({"batch": 1, "sequence": workload.sequence, "past": 0}), hardware)
        self.decode = cache(lambda batch: Ranks(build(self.decode_dims(batch)), hardware))
        self._unlimited = replace(
            hardware,
            memory_bytes=None,
            devices={at: replace(device, memory_bytes=None) for at, device in hardware.devices.items()},
        )
        self._activations: dict[Hashable, int] = {}
        self._prefills: dict[Hashable, Verdict] = {}
        self._sketched_prefills: dict[Hashable, Verdict] = {}
        self._prompt_outlines: dict[Hashable, Graph] = {}

    def decode_dims(self, batch: int) -> dict[str, int]:
        return {"batch": batch, "sequence": 1, "past": self.workload.past}

    def held_bytes(self, layout: Layout) -> tuple[int, int]:
        """Return the weights of one rank of all stages, and its cache for the smallest batch."""
        ops = self.decode(self.workload.batches[0]).outline(layout).ops
        cache_bytes = sum(op.state_bytes for op in ops)
        return resident_bytes(ops) - cache_bytes, cache_bytes

    def sketch(self, layout: Layout, batch: int) -> LayoutRow | None:
        """Cut the stages, and simulate both steps with one op for each layer. Return None if it does not fit.

        The row has only times, for the search. The full simulation gives the figures that users see.
        """
        ranks = self.decode(batch)
        hardware = self.hardware.with_reserve(self.workload.reserve_bytes + self._activation_bytes(layout))
        for caches in (layout.pipeline, 1)[: 1 + (layout.pipeline > 1 and batch == self.workload.batches[0])]:
            outline, prompt = ranks.outline(layout, caches), self._prompt_outline(layout)
            both = _with_share(outline, prompt, batch / self.workload.output)
            split = [None, *splits_of(both, hardware, _BALANCE, layout.first_ranks)][-1]
            if split and len(split.devices) == layout.pipeline:
                layout = staged(ranks, layout, split)
                problem = MappingProblem.of(outline, hardware, _BALANCE, layout.first_ranks)
                plan = DeviceMapping(range(problem.size), split.place).to_plan(problem)
                if (key := (self.prefill.key_of(layout), layout.layers)) not in self._sketched_prefills:
                    self._sketched_prefills[key] = self._simulated(prompt, plan)
                return self._timed(layout, batch, caches, self._sketched_prefills[key], self._simulated(outline, plan))
        return None

    def _timed(self, layout: Layout, batch: int, in_flight: int, prefill: Verdict, decode: Verdict) -> LayoutRow:
        """Time a round, in which each request of that many batches gets one token.

        The prompts that join in it pass the stages in a row, and hold up the batches behind them: the first for its
        whole pass, and each other one for a period.
        """
        decode_ns, prompts = (
            max(decode.makespan_ns, in_flight * decode.value_ns),
            batch * in_flight / self.workload.output,
        )
        held_ns = min(1, prompts) * prefill.makespan_ns + max(0, prompts - 1) * prefill.value_ns
        return LayoutRow(
            layout=layout,
            batch=batch,
            requests=batch * in_flight * layout.data,
            first_token_ns=prefill.makespan_ns,
            token_ns=decode_ns + round(held_ns),
            decode_ns=decode_ns,
            weight_bytes=0,
            cache_requests=0,
            cache_tokens=0,
        )

    def row(self, layout: Layout, batch: int) -> LayoutRow | None:
        """Check and simulate both steps of a layout with stages. Return None if the batch's cache does not fit."""
        ranks, prefill = self.decode(batch), self._prefill(layout)
        graph, plan = ranks.graph_of(layout), plan_of(ranks, layout)
        decode = self._simulated(graph, plan)
        fitting, weight_bytes = list[tuple[int, int]](), 0
        for stream, use, first in zip(plan.streams, decode.usage, prefill.usage, strict=True):
            cache_bytes = sum(graph.ops[graph.index[name]].state_bytes for name in stream.ops)
            weight_bytes = max(weight_bytes, own := use.resident_bytes - cache_bytes)
            activations = max(use.peak_activation_bytes, first.peak_activation_bytes)
            free = (self.hardware.memory_on(use.device) or 0) - self.workload.reserve_bytes - own - activations
            if free < cache_bytes:
                return None
            if cache_bytes:
                fitting.append((free * batch // cache_bytes, free * batch * (self.workload.past + 1) // cache_bytes))
        requests, tokens = min(fitting)
        return replace(
            self._timed(layout, batch, min(layout.pipeline, requests // batch), prefill, decode),
            weight_bytes=weight_bytes,
            cache_requests=requests * layout.data,
            cache_tokens=tokens * layout.data,
        )

    def plan(self, row: LayoutRow) -> Plan:
        """Return the row's decode step, with all that a check needs to simulate it again."""
        ranks, layout = self.decode(row.batch), row.layout
        request = Request(target="vllm", devices=layout.devices, objective="throughput")
        digest = ranks.graph_of(layout).digest
        plan = plan_of(ranks, replace(layout, requests=row.requests // layout.data))
        return replace(plan, hardware=self.hardware, request=request, graph_digest=digest)

    def _prompt_outline(self, layout: Layout) -> Graph:
        if (key := self.prefill.key_of(layout)) not in self._prompt_outlines:
            self._prompt_outlines[key] = self.prefill.outline(layout)
        return self._prompt_outlines[key]

    def _prefill(self, layout: Layout) -> Verdict:
        if (key := (self.prefill.key_of(layout), layout.layers)) not in self._prefills:
            plan = plan_of(self.prefill, layout)
            self._prefills[key] = self._simulated(self.prefill.graph_of(layout), plan)
        return self._prefills[key]

    def _activation_bytes(self, layout: Layout) -> int:
        """Simulate the prompt's activations with all layers in one stage."""
        if (key := self.prefill.key_of(layout)) not in self._activations:
            graph = self.prefill.graph_of(layout)
            plan = Plan((Stream(tuple(graph.ops[at].name for at in graph.order)),))
            self._activations[key] = self._simulated(graph, plan, "latency").usage[0].peak_activation_bytes
        return self._activations[key]

    def _simulated(self, graph: Graph, plan: Plan, objective: Objective = "throughput") -> Verdict:
        """Check all but the memory, to which the caller holds the verdict's usage."""
        if not (verdict := check_plan(graph, self._unlimited, plan, objective=objective, with_usage=True)):
            raise InvalidPlanError(f"a layout's plan is not valid: {verdict.reason}")
        return replace(verdict, timeline=None)


def _with_share(decode: Graph, prefill: Graph, prompts: float) -> Graph:
    """Add the time of that many prompts to each layer of an outline, so that stages are balanced for both steps."""
    pairs = zip(decode.ops, prefill.ops, strict=True)
    ops = (replace(op, duration_ns=op.duration_ns + round(prompts * other.duration_ns)) for op, other in pairs)
    return replace(decode, ops=tuple(ops))
