"""Finds the candidates for fusion: disjoint chains of ops, which leave the graph acyclic wherever they are cut."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.transforms.fusion.kinds import FusionKind, kind_of

FusedOps = tuple[int, ...]
"""Positions in `Graph.ops`, each op a consumer of the one before."""

_MAX_SEARCH_STEPS = 1_000_000
"""About what all the searches for cycles may take together."""


class Chains:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.kinds = graph, list(map(kind_of, graph.ops))
        self.barred: list[tuple[FusedOps, str]] = []
        """Neighbours of the right types that may not merge, and why."""
        self._pins = {op.group: op.device for op in graph.ops if op.group is not None and op.device is not None}
        self._chain_of: dict[int, list[int]] = {}
        self._traits: dict[int, dict[str, object]] = {}
        self._after: dict[int, list[int]] = {}
        """By the first op of a chain: the consumers of its ops, among those met so far."""
        self._constrained = {graph.index[name] for one in graph.constraints for name in one.ops}
        self._grow()
        self.joints: list[FusedOps] = []
        """The choices: two kernels that follow each other in a chain, with any views between them."""
        for head, chain in self._chain_of.items():
            if chain[0] == head and len(chain) > 1:
                kernels = [at for at, op in enumerate(chain) if self.kinds[op] is not FusionKind.VIEW]
                self.joints += [tuple(chain[first : second + 1]) for first, second in pairwise(kernels)]

    def runs(self, chosen: Iterable[int]) -> list[FusedOps]:
        """List the ops of each fused kernel, if these joints are merged."""
        runs: list[list[int]] = []
        for joint in (self.joints[at] for at in sorted(chosen)):
            if runs and runs[-1][-1] == joint[0]:
                runs[-1] += joint[1:]
            else:
                runs.append(list(joint))
        return list(map(tuple, runs))

    def in_line(self) -> frozenset[int]:
        """Return the joints that no other edge enters or leaves, so that merging them makes no op wait for more."""
        pairs = {edge[:2] for edge in self.graph.dependencies}
        leaving, entering = Counter(source for source, _ in pairs), Counter(target for _, target in pairs)
        return frozenset(
            at
            for at, joint in enumerate(self.joints)
            if all(leaving[first] == entering[second] == 1 for first, second in pairwise(joint))
        )

    def _grow(self) -> None:
        """Build the chains.

        In graph order, each op joins the chain that ends in the producer of its largest input, if it may.
        """
        graph = self.graph
        before: list[list[int]] = [[] for _ in graph.ops]
        inputs: list[list[tuple[int, int]]] = [[] for _ in graph.ops]
        for at, (source, target, _, size_bytes) in enumerate(graph.dependencies):
            before[target].append(source)
            is_data = at < len(graph.edges) and (graph.ge_stage is None or graph.edges[at].tensor is not None)
            if is_data and not graph.edges[at].guessed and self.kinds[source] is not FusionKind.OTHER:
                inputs[target].append((-size_bytes, source))
        for op in graph.order:
            chain = None
            if self.kinds[op] is not FusionKind.OTHER:
                producers = dict.fromkeys(source for _, source in sorted(inputs[op]))
                chain = self._chain_for(op, producers, before[op])
                self._traits.setdefault(chain[0] if chain else op, {}).update(self._traits_of(op))
            self._chain_of[op] = chain = chain or []
            chain.append(op)
            for source in before[op]:
                if (head := self._chain_of[source][0]) != chain[0]:
                    self._after.setdefault(head, []).append(op)

    def _chain_for(self, op: int, producers: Iterable[int], before: Sequence[int]) -> list[int] | None:
        barred = []
        for producer in producers:
            chain = self._chain_of[producer]
            last = next((member for member in reversed(chain) if self.kinds[member] is not FusionKind.VIEW), None)
            if chain[-1] != producer or last is None or not self._suits(last, op, self._traits[chain[0]]):
                continue
            if not (reason := self._clash(chain, op) or self._cycle(chain[0], before)):
                return chain
            if self.kinds[op] is not FusionKind.VIEW:
                barred.append(((last, op), reason))
        self.barred += barred[:1]
        return None

    def _suits(self, last: int, op: int, traits: dict[str, object]) -> bool:
        """Whether the op's kind may follow in the chain.

        A chain has at most one dispatch and one combine, and a combine merges only towards its dispatch.
        """
        first, second = self.kinds[last], self.kinds[op]
        if second is FusionKind.DISPATCH:
            return FusionKind.DISPATCH.name not in traits
        if second is FusionKind.COMBINE:
            return FusionKind.DISPATCH.name in traits and FusionKind.COMBINE.name not in traits
        return first is not FusionKind.COMBINE

    def _traits_of(self, at: int) -> dict[str, object]:
        op: Op = self.graph.ops[at]
        pin = self._pins.get(op.group) if op.device is None and op.group is not None else op.device
        traits = {"stream labels": op.stream, "devices": pin, "groups": op.group, "passes": op.backward}
        return {name: value for name, value in traits.items() if value is not None} | {self.kinds[at].name: True}

    def _clash(self, chain: Sequence[int], op: int) -> str | None:
        if self.graph.ops[op].exclusive or self.graph.ops[chain[-1]].exclusive:
            return "an exclusive op runs alone"
        if op in self._constrained or chain[-1] in self._constrained:
            return "a constraint names one of them"
        held = self._traits[chain[0]]
        differing = (name for name, value in self._traits_of(op).items() if held.get(name, value) != value)
        return next((f"their {name} differ" for name in differing), None)

    def _cycle(self, head: int, before: Sequence[int]) -> str | None:
        """Give a reason not to merge if another path leads from the chain to an op with these predecessors."""
        goals = {self._chain_of[op][0] for op in before} - {head}
        seen, stack, steps = {head}, [head] if goals else [], max(64, _MAX_SEARCH_STEPS // len(self.graph.ops))
        while stack:
            for op in self._after.get(stack.pop(), ()):
                if (reached := self._chain_of[op][0]) in goals:
                    return "other ops must run between them"
                if (steps := steps - 1) < 0:
                    return "other ops may have to run between them"
                if reached not in seen:
                    seen.add(reached)
                    stack.append(reached)
        return None
