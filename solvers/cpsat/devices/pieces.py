"""Solves each distinct piece of a graph's spine on several devices, for a bound on the latency and for a layout.

The model is a relaxation: streams and events are free, and a transfer takes the best link and waits for nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ortools.sat.python.cp_model import IntervalVar, IntVar

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.spine import PieceBound, Shape, Spine
from streamplan.heuristics.mapping.tiling import Layout
from streamplan.solvers.cpsat.backend.model import NamedModel
from streamplan.solvers.cpsat.backend.solver import Solution, minimise
from streamplan.solvers.cpsat.devices.model import MAX_OBJECTIVE
from streamplan.solvers.shared.indexed import name_of

MAX_PIECE_OPS = 150
MAX_QUICK_OPS = 12
"""Such a piece is proved at once, so it goes first and leaves nearly all of its budget."""
TRANSFER_PRICE = 8
"""A layout pays one part in this of each transfer's time, for the ports and launches that the model leaves out."""
_STREAM = ""
"""The pool of one unit that stands for a device's only stream."""


def solve_pieces(
    spine: Spine, devices: int, streams: int, budget: Budget
) -> tuple[dict[Shape, PieceBound], dict[Shape, Layout]]:
    """Return what is proved of the pieces, and their layouts. The budget goes to those with the most time at stake."""
    stakes = {
        shape: count * sum(op.duration_ns for op in shape)
        for shape, count in Counter(spine.shapes).items()
        if 2 < len(shape) <= MAX_PIECE_OPS and sum(op.duration_ns for op in shape) < MAX_OBJECTIVE >> 12
    }
    bounds, layouts, left = {}, {}, sum(stakes.values())
    pools = _pools(spine, streams)
    for shape in sorted(stakes, key=lambda shape: (len(shape) > MAX_QUICK_OPS, -stakes[shape])):
        if budget.exhausted:
            break
        is_quick = len(shape) <= MAX_QUICK_OPS
        part = budget.part(0.8 if is_quick else min(0.8, max(0.05, stakes[shape] / max(1, left))))
        bounds[shape], layout = _solve(spine, shape, devices, pools, part)
        if layout:
            layouts[shape] = layout
        budget.refund(part)
        left -= stakes[shape]
    return bounds, layouts


def _pools(spine: Spine, streams: int) -> dict[str, int]:
    """Return the largest size of each pool in which ops must fit together."""
    if streams == 1:
        return {_STREAM: 1}
    problem, hardware = spine.problem, spine.problem.hardware
    elastic = hardware.shared_pools if problem.request.capacity == "queue" else ()
    sizes: Counter[str] = Counter()
    for device in problem.device_ids:
        sizes |= Counter(hardware.resources_on(device))
    return {pool: size for pool, size in sizes.items() if pool not in elastic}


def _solve(
    spine: Spine, shape: Shape, devices: int, pools: Mapping[str, int], budget: Budget
) -> tuple[PieceBound, Layout | None]:
    plain = spine.path_bounds[shape]
    piece = PieceModel(spine, shape, devices, pools)
    piece.model.minimize(piece.end[-1])
    any_ns = max(plain.any_ns, minimise(piece.model, budget, piece.keep, budget.left * 0.6).bound)
    moves, moving_ns = piece.moves, max(any_ns, plain.moving_ns)
    piece.model.add(piece.end[-1] >= any_ns)
    if piece.layout and any(piece.layout.device):
        piece.hint()
        piece.model.minimize(TRANSFER_PRICE * piece.end[-1] + sum(ns * ~same for ns, same in piece.crossings))
        minimise(piece.model, budget, piece.keep, budget.left * 0.6)
    if spine.must_move and not moves:
        moving = PieceModel(spine, shape, devices, pools)
        moving.model.add_bool_or([~moving.on[op][0] for op in moving.anchors])
        moving.model.minimize(moving.end[-1])
        moving_ns = max(moving_ns, minimise(moving.model, budget, moving.keep).bound)
    return PieceBound(any_ns, moving_ns), piece.layout


class PieceModel:
    def __init__(self, spine: Spine, shape: Shape, devices: int, pools: Mapping[str, int]) -> None:
        self.spine, self.shape, self.model = spine, shape, NamedModel()
        self.ops, self.devices = range(len(shape)), range(min(devices, len(shape)))
        horizon = sum(op.duration_ns + spine.gap_ns + sum(ns for _, ns in op.inputs) for op in shape)
        self.start = [self.model.new_int_var(0, horizon * (op > 0), name_of("start", op)) for op in self.ops]
        self.end = [self.start[op] + shape[op].duration_ns * (op > 0) for op in self.ops]
        self.on = [[self.model.new_bool_var(name_of("on", op, at)) for at in self.devices] for op in self.ops]
        self.anchors = [op for op in self.ops[1:] if shape[op].keeps_bytes or op == self.ops[-1]]
        """The piece moves if one of these leaves device 0."""
        self.layout: Layout | None = None
        self.moves = False
        self.add_assignment()
        self.crossings = [self.add_edge(other, op, ns) for op in self.ops for other, ns in shape[op].inputs]
        """(the time of a transfer, whether its ops share a device)"""
        for device in self.devices:
            self.add_pools(device, pools)

    def add_assignment(self) -> None:
        """An op has one device, which is its group's. Devices are alike, so each is first used after the one before."""
        for op in self.ops:
            self.model.add_exactly_one(self.on[op])
            for device in self.devices:
                if (first := self.shape[op].with_op) != op:
                    self.model.add(self.on[op][device] == self.on[first][device])
                if device:
                    self.model.add_bool_or([~self.on[op][device], *(on[device - 1] for on in self.on[:op])])

    def add_edge(self, source: int, target: int, delay_ns: int) -> tuple[int, IntVar]:
        """An op starts a gap after its input on the same device, and a transfer after one on another."""
        model, same = self.model, self.model.new_bool_var(name_of("same_device", source, target))
        for here, there in zip(self.on[source], self.on[target], strict=True):
            model.add_bool_or([~here, ~there, same])
            model.add_bool_or([~here, there, ~same])
            model.add_bool_or([here, ~there, ~same])
        lag_ns = self.spine.lag_ns(self.shape[source])
        model.add(self.start[target] >= self.end[source] + min(lag_ns, delay_ns))
        model.add(self.start[target] >= self.end[source] + max(lag_ns, delay_ns)).only_enforce_if(
            same if lag_ns > delay_ns else ~same
        )
        return delay_ns, same

    def add_pools(self, device: int, pools: Mapping[str, int]) -> None:
        """The ops that run together on a device fit its pools. On one stream, each op is followed by its gap."""
        users: dict[str, list[tuple[IntervalVar, int]]] = defaultdict(list)
        for op in self.ops[1:]:
            if duration_ns := self.shape[op].duration_ns:
                held_ns, name = duration_ns + self.spine.gap_ns * (_STREAM in pools), name_of("runs", op, device)
                runs = self.model.new_optional_fixed_size_interval_var(
                    self.start[op], held_ns, self.on[op][device], name
                )
                for pool, units in (*self.shape[op].demand, (_STREAM, 1)):
                    users[pool].append((runs, units))
        for pool, size in pools.items():
            if sum(units for _, units in users[pool]) > size:
                self.model.add_cumulative([runs for runs, _ in users[pool]], [units for _, units in users[pool]], size)

    def keep(self, solution: Solution) -> None:
        device = [next(at for at in self.devices if solution.boolean_value(on[at])) for on in self.on]
        self.layout = Layout(device, sorted(self.ops, key=lambda op: (solution.value(self.start[op]), op)))
        self.moves = any(device[op] for op in self.anchors)

    def hint(self) -> None:
        for on, own in zip(self.on, self.layout.device if self.layout else (), strict=False):
            for device, here in enumerate(on):
                self.model.add_hint(here, device == own)
