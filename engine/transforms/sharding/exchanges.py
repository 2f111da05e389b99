"""Prices the collectives among a group of devices."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product

from streamplan.costs.roofline import sending_ns
from streamplan.models.checker import check_plan
from streamplan.models.costs import Work
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op
from streamplan.models.plan import Plan, Stream, Transfer
from streamplan.transforms.sharding.prices import share, summing


def among(hardware: Hardware, group: Sequence[int]) -> Hardware:
    """Return hardware whose first devices are linked as the group's are, since collectives are priced on those."""
    if list(group) == list(range(len(group))):
        return hardware
    pairs = permutations(range(len(group)), 2)
    links = {(a, b): hardware.link_between(group[a], group[b]) or Link() for a, b in pairs}
    local = sum(hardware.node_of(device) == hardware.node_of(group[0]) for device in group)
    return replace(hardware, links=links, devices_per_node=local)


def collective_work(family: str, input_bytes: int, ranks: int) -> Work:
    return Work("communication", moved_bytes=input_bytes, family=family, ranks=ranks)


class Exchanges:
    """Prices collectives that a graph spells out as transfers between all pairs of devices, and a last op on each.

    Where the chip has fitted costs of collectives, that op lasts for what the transfers leave of the fitted time.
    """

    def __init__(self, hardware: Hardware, device_ids: Sequence[int]) -> None:
        self._hardware, self._ids, self._count = hardware, device_ids, len(device_ids)
        self._fitted = among(hardware, device_ids) if hardware.roofline and hardware.roofline.collectives else None
        self._steps_ns: dict[int, int] = {}

    def scatters(self, size: int) -> bool:
        """Whether a reduce-scatter and an all-gather beat every device sending its whole term to every other."""
        own = share(size, 0, self._count)
        two_ns = 2 * self._step_ns(own) + self.sum(own).duration_ns
        return two_ns < self._step_ns(size) + self.sum(size).duration_ns

    def sum(self, size: int) -> Op:
        """Return the op that adds up the devices' terms. A fitted time includes the additions."""
        return Op("", 0, timing="estimated") if self._fitted else summing(size, self._count, self._hardware)

    def ending(self, family: str, input_bytes: int, steps: Sequence[int]) -> Op:
        """Return the op that ends a collective. In each step, every device sends that many bytes to every other."""
        left_ns = 0
        if self._fitted:
            left_ns = sending_ns(collective_work(family, input_bytes, self._count), self._fitted)
            left_ns -= sum(map(self._step_ns, steps))
        return Op("", max(0, left_ns), timing="estimated")

    def _step_ns(self, size: int) -> int:
        """Simulate one step on idle links."""
        if size not in self._steps_ns:
            ids = self._ids
            ops = [Op(f"{end}{device}", 0) for end, device in product("ab", ids)]
            pairs = list(permutations(ids, 2))
            graph = Graph(tuple(ops), tuple(Edge(f"a{first}", f"b{second}", size) for first, second in pairs))
            plan = Plan(
                tuple(Stream((f"a{device}", f"b{device}"), device) for device in ids),
                transfers=tuple(Transfer(first, second, ((f"a{first}", f"b{second}"),)) for first, second in pairs),
            )
            self._steps_ns[size] = check_plan(graph, self._hardware, plan).makespan_ns
        return self._steps_ns[size]
