"""Derives the edges between calls from the storages that they touch, in the order in which the host made them."""

from dataclasses import dataclass, field

from streamplan.models.graph import Edge
from streamplan.profiles.execution.accesses import Access
from streamplan.profiles.execution.nodes import TraceNode


@dataclass
class _Contents:
    """What one storage holds between its allocation and the next."""

    writer: str | None = None
    readers: list[str] = field(default_factory=list)
    """Since the last write."""
    makers: dict[int, str] = field(default_factory=dict)
    """The op that last returned each tensor on it, such as a view."""


class Dependencies:
    """Collects a graph's edges, one op after another. A view counts as all of its storage."""

    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self._storages: dict[int, _Contents] = {}
        self._last_random: str | None = None
        self._ends: dict[str, None] = {}
        """The ops that nothing follows yet."""
        self._fence: str | None = None
        """The last op that all later ones must follow."""
        self._behind_fence: set[str] = set()

    def allocate(self, access: Access) -> None:
        """Note the allocations of a call that is no op."""
        self._storages.update((storage, _Contents()) for storage in access.allocates)

    def add(self, name: str, call: TraceNode, access: Access, *, feeds_host: bool, is_opaque: bool) -> None:
        """Add an op. The host may compute any later argument from the result of one that `feeds_host`."""
        payloads: dict[tuple[str, str], int] = {}
        before: list[str | None] = [self._last_random] * access.is_random
        for tensor in access.reads:
            contents = self._storages.setdefault(tensor.storage, _Contents())
            if source := contents.makers.get(tensor.tensor, contents.writer):
                payloads[source, f"{tensor.tensor}:{tensor.size_bytes}"] = tensor.size_bytes
            before.append(contents.writer)
        for storage in sorted(access.writes):
            contents = self._storages.setdefault(storage, _Contents())
            before += contents.writer, *contents.readers
        self._link(name, payloads, [*before, *self._ends] if is_opaque else before, feeds_host or is_opaque)
        for storage in {tensor.storage for tensor in access.reads}:
            self._storages[storage].readers.append(name)
        self._storages.update((storage, _Contents(name)) for storage in access.writes | access.allocates)
        for tensor in call.outputs:
            self._storages.setdefault(tensor.storage, _Contents()).makers[tensor.tensor] = name
        self._last_random = name if access.is_random else self._last_random

    def add_barrier(self, name: str) -> None:
        """Add an op whose tensors are not known. It follows every earlier op, and every later one follows it."""
        self._link(name, {}, list(self._ends), True)

    def _link(self, name: str, payloads: dict[tuple[str, str], int], before: list[str | None], is_fence: bool) -> None:
        carried = {source for source, _ in payloads}
        others = dict.fromkeys(source for source in before if source and source not in carried)
        if self._fence and self._behind_fence.isdisjoint([*carried, *others]):
            others[self._fence] = None
        self.edges += [Edge(source, name, size, tensor) for (source, tensor), size in payloads.items()]
        self.edges += [Edge(source, name) for source in others]
        for source in (*carried, *others):
            self._ends.pop(source, None)
        self._ends[name] = None
        if is_fence:
            self._fence, self._behind_fence = name, set()
        self._behind_fence.add(name)
