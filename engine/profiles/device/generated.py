"""Places the kernels that a compiler generated, which are named after no node of the model.

A profile has no edges. GE launches a conversion next to the kernel that it serves, so its place follows from the
kernels before and after it on its stream.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from streamplan.models.graph import Edge
from streamplan.profiles.device.names import CONVERSION
from streamplan.profiles.device.tasks import CUBE, MIX_CUBE, TaskKind


class Gap(NamedTuple):
    """Generated kernels in a row, and the model's kernels around them."""

    previous: str | None
    kernels: list[str]
    following: str | None


def conversion_type(name: str) -> str | None:
    """Return `Cast` for `trans_Cast_7`, and so for each conversion of type or layout that GE inserts or fuses."""
    own = name.rpartition("/")[2]
    return None if CONVERSION.sub("", own) else "".join(CONVERSION.findall(own)) or None


def gaps_of(streams: Mapping[str, str], is_generated: Callable[[str], bool]) -> list[Gap]:
    """Find the gaps, given each kernel's stream in the order of their starts."""
    lanes = defaultdict(list)
    for name, stream in streams.items():
        lanes[stream].append(name)
    gaps = []
    for lane in lanes.values():
        own = set(lane)
        if all(map(is_generated, lane)):  # Such a stream has its neighbours on the others.
            lane = [name for name in streams if name in own or not is_generated(name)]
        runs = [list(names) for _, names in groupby(lane, is_generated)]
        gaps += [
            Gap(runs[at - 1][-1] if at else None, run, runs[at + 1][0] if at + 1 < len(runs) else None)
            for at, run in enumerate(runs)
            if is_generated(run[0])
        ]
    return gaps


class KernelEdges:
    """The edges between kernels and nodes with no kernel, into which generated kernels are inserted.

    `kinds` holds the kernels, in the order of their starts.
    """

    def __init__(self, edges: Iterable[Edge], kinds: Mapping[str, TaskKind]) -> None:
        self._kinds, self._position = kinds, {name: at for at, name in enumerate(kinds)}
        self.edges: dict[Edge, None] = {}
        self._into: dict[str, list[Edge]] = defaultdict(list)
        self._out_of: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            self._add(edge)

    def producers(self, name: str) -> set[str]:
        """Return the nearest kernels upstream."""
        return {one for one in self._reach(name, forward=False) if one in self._kinds}

    def consumers(self, name: str) -> set[str]:
        """Return the nearest kernels downstream."""
        return {one for one in self._reach(name, forward=True) if one in self._kinds}

    def place(self, gaps: Sequence[Gap]) -> None:
        """Give the generated kernels their edges."""
        generated = {name for gap in gaps for name in gap.kernels}
        converting = [gap._replace(kernels=list(filter(self._is_conversion, gap.kernels))) for gap in gaps]
        converting = [gap for gap in converting if gap.kernels]
        splits = [self._split(gap) for gap in converting]
        served = {gap.following: inputs for gap, (_, inputs) in zip(converting, splits, strict=True) if inputs}
        roots = [name for name in self._kinds if name not in generated and not self.producers(name)]
        for (previous, _, following), (outputs, inputs) in zip(converting, splits, strict=True):
            if previous and outputs:
                self._after(previous, outputs)
            if following and inputs:
                self._before(following, inputs, previous, served)
        self._share_inputs(roots, served)
        for gap in gaps:
            self._keep_neighbours(gap)

    def _split(self, gap: Gap) -> tuple[list[str], list[str]]:
        """Split conversions into those of the previous kernel's output and those of the following one's input."""
        is_joined = gap.previous and gap.following in self.consumers(gap.previous)
        count = 0 if is_joined else self._converting_outputs(gap)
        return gap.kernels[:count], gap.kernels[count:]

    def _before(self, reader: str, kernels: list[str], previous: str | None, served: Collection[str | None]) -> None:
        path = self._reach(reader, forward=False) | {reader}
        edges = [edge for edge in self._out_of[previous] if edge.target in path] if previous else []
        if edges:
            self._insert(kernels, edges + self._alike(edges, reader, served))
            return
        plain = [edge for edge in self._into[reader] if not self._is_from_cube(edge)]
        edges = plain if plain or self._is_cube(reader) else self._into[reader]
        self._insert(kernels, edges + self._alike(edges, reader, served), [reader])

    def _share_inputs(self, roots: Sequence[str], served: Mapping[str | None, list[str]]) -> None:
        """Make the kernels that read only inputs wait for the last conversion of an input that they have none like."""
        last: dict[str | None, str] = {}
        for root in roots:
            own = {conversion_type(self._kinds[name].name): name for name in served.get(root, ())}
            first = served.get(root, [root])[0]
            for kind, name in last.items():
                if kind not in own and self._position[name] < self._position[first]:
                    self._add(Edge(name, first))
            last |= own

    def _keep_neighbours(self, gap: Gap) -> None:
        """Leave a kernel whose inputs are not known between its neighbours. One that clears memory has no inputs."""
        clearing = {name for name in gap.kernels if clears_memory(self._kinds[name])}
        unknown = {name for name in gap.kernels if name not in clearing and not self._is_conversion(name)}
        chain = [gap.previous, *(name for name in gap.kernels if name not in clearing), gap.following]
        pairs = [pair for pair in pairwise(chain) if unknown.intersection(pair)]
        pairs += [pair for pair in pairwise([*gap.kernels, gap.following]) if pair[0] in clearing]
        for first, second in pairs:
            if first and second:
                self._add(Edge(first, second))

    def _converting_outputs(self, gap: Gap) -> int:
        """Count the conversions that belong to the previous kernel, when the following one does not read from it.

        Cube kernels have layouts of their own, and a model's inputs and outputs have the user's type and layout.
        """
        previous, kernels, following = gap
        if previous is None or following is None:
            return len(kernels) if previous else 0
        consumers, producers = self.consumers(previous), self.producers(following)
        if producers and not (self._is_cube(following) and not all(map(self._is_cube, producers))):
            return len(kernels)
        leaves_cube = self._is_cube(previous) and not (consumers and all(map(self._is_cube, consumers)))
        count = int(leaves_cube and not self._is_cast(kernels[0]))
        return count + (not consumers and count + 1 < len(kernels) and self._is_cast(kernels[count]))

    def _after(self, previous: str, kernels: Sequence[str]) -> None:
        edges = self._out_of[previous]
        if edges and not self.consumers(previous) and self._is_cast(kernels[-1]):  # It converts the model's output.
            ends = sorted(name for name in self._reach(previous, forward=True) if not self._out_of[name])
            for end in ends:
                self._add(Edge(end, kernels[-1]))
            kernels = kernels[:-1]
        if kernels:
            early = {n for n in self.consumers(previous) if self._position[n] < self._position[kernels[-1]]}
            edges = [edge for edge in edges if not early & self._kernels_behind(edge.target)]
            if not edges:
                self._add(Edge(previous, kernels[0]))
            self._insert(kernels, edges)

    def _alike(self, edges: Sequence[Edge], reader: str, served: Collection[str | None]) -> list[Edge]:
        """Return the edges to later kernels of the reader's kind that read the same and have no conversion."""
        return [
            other
            for source, tensor in dict.fromkeys((edge.source, edge.tensor) for edge in edges)
            for other in self._out_of[source]
            if other.tensor == tensor
            and other.target not in served
            and self._position.get(other.target, -1) > self._position[reader]
            and self._is_cube(other.target) == self._is_cube(reader)
        ]

    def _insert(self, kernels: Sequence[str], edges: Sequence[Edge], readers: Sequence[str] = ()) -> None:
        """Lead the edges through the kernels, one after another."""
        size = max((edge.size_bytes for edge in edges), default=0)
        targets = dict.fromkeys([*(edge.target for edge in edges), *readers])
        for edge in dict.fromkeys(edges):
            del self.edges[edge]
            self._out_of[edge.source].remove(edge)
            self._into[edge.target].remove(edge)
            self._add(replace(edge, target=kernels[0]))
        for first, second in (*pairwise(kernels), *((kernels[-1], target) for target in targets)):
            self._add(Edge(first, second, size, f"{first}:0"))

    def _add(self, edge: Edge) -> None:
        if edge not in self.edges:
            self.edges[edge] = None
            self._out_of[edge.source].append(edge)
            self._into[edge.target].append(edge)

    def _reach(self, name: str, forward: bool) -> set[str]:
        """Return the ops that can be reached through nodes that have no kernel."""
        found, waiting = set(), [name]
        while waiting:
            for edge in (self._out_of if forward else self._into)[waiting.pop()]:
                if (other := edge.target if forward else edge.source) not in found:
                    found.add(other)
                    waiting += [other] * (other not in self._kinds)
        return found

    def _kernels_behind(self, name: str) -> set[str]:
        return {name} if name in self._kinds else self.consumers(name)

    def _is_from_cube(self, edge: Edge) -> bool:
        makers = {edge.source} if edge.source in self._kinds else self.producers(edge.source)
        return bool(makers) and all(map(self._is_cube, makers))

    def _is_cube(self, name: str) -> bool:
        """Whether a kernel is a matrix product. Older chips run everything on AI_CORE, so the type counts too."""
        kind = self._kinds[name]
        return kind.unit in (CUBE, MIX_CUBE) and bool(re.search("conv|matmul|gemm|fully|^$", kind.type, re.IGNORECASE))

    def _is_conversion(self, name: str) -> bool:
        return conversion_type(self._kinds[name].name) is not None

    def _is_cast(self, name: str) -> bool:
        return conversion_type(self._kinds[name].name) == "Cast"


def clears_memory(kind: TaskKind) -> bool:
    """Whether the kernel zeroes the output of the next one, which adds to it."""
    return bool(re.search("memset|atomic_?addr_?clean", f"{kind.type} {kind.name}", re.IGNORECASE))
