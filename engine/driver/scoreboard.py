"""Keeps the best checked plans and the best bounds of a solve. Every plan that a user sees has passed through here."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from streamplan.driver.bound_table import BoundTable
from streamplan.driver.bound_table import Cell as Cell
from streamplan.driver.methods import is_anytime
from streamplan.driver.simple_plans import MIN_OPS, SimplePlans, simplest
from streamplan.driver.trade_off import TradeOff
from streamplan.heuristics.structure.direct_events import with_direct_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream_ns
from streamplan.models.checker import Verdict, check_plan
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.result import SweepRow
from streamplan.models.targets import target_named
from streamplan.models.usage import overflow

MAX_TIES = 4
MEMORY_ADVICE = "give it more devices or a smaller batch, or plan with --ignore-activations"
OVERSIZED_OP_ADVICE = "give it a smaller batch, or plan with --split-tensors on several devices or --ignore-activations"


@dataclass(frozen=True, slots=True)
class Entry:
    plan: Plan
    verdict: Verdict
    method: str
    turn: int
    """Settles exact ties by the order in which work was handed out, which does not depend on threads."""

    graph: Graph
    """The one that was given, or one derived from it."""
    finish_ns: Sequence[int] = ()
    """Of each op and transfer, if there are transfers."""
    merges: frozenset[int] = frozenset()
    """The joints that were fused to make its graph."""

    @property
    def value_ns(self) -> int:
        return self.verdict.value_ns

    @property
    def rank(self) -> tuple[int, ...]:
        verdict = self.verdict
        size = verdict.devices, verdict.streams, verdict.events, len(self.merges), self.graph.op_count
        return self.value_ns, *size, verdict.makespan_ns, len(self.plan.core_limits), self.turn


def _with_tie(tied: list[Entry], entry: Entry) -> list[Entry]:
    """The first few distinct plans of the best rank, turns aside."""
    ranked = sorted([*tied, entry], key=lambda one: one.rank)
    ranked = [one for one in ranked if one.rank[:-1] == ranked[0].rank[:-1]]
    if len(ranked) == 1 or entry.verdict.streams == 1:
        return ranked[:1]
    streams = [set(one.plan.streams) for one in ranked]
    return [one for at, one in enumerate(ranked) if streams[at] not in streams[:at]][:MAX_TIES]


class Scoreboard:
    """Checks and simulates each plan, and keeps the best plan and bound of each cell. Any thread may use it."""

    def __init__(
        self,
        graph: Graph,
        hardware: Hardware,
        request: Request,
        parent: "Scoreboard | None" = None,
        merges: frozenset[int] = frozenset(),
    ) -> None:
        self.graph, self.request = graph, request
        self.given_hardware: Hardware = parent.given_hardware if parent else hardware
        self.hardware = self.given_hardware.with_reserve(request.reserve_bytes)
        """As planners see it: with the memory that weights and state may take."""
        self.cells = [Cell(devices, streams) for devices in request.devices for streams in request.streams]
        self.refusals: dict[str, str] = {}
        """By method, why its last plan that was not valid was not."""
        self.fastest_overflow_ns: int | None = None
        """The best value of a plan that was refused only for its activations."""
        self._least_overflows: dict[Cell, tuple[int, str]] = {}
        """By the size of such plans: the fewest bytes that one was over, and its description."""
        self._problems: dict[int, Problem] = {}
        self._entries: dict[Cell, Entry] = {}
        self._bounds = BoundTable()
        self._impossible: dict[Cell, str] = {}
        self.baselines: dict[str, dict[Cell, int]] = {}
        """By method: its values, by the devices that it was given and the streams that it used."""
        self._contenders: list[Entry] = []
        self.nominees: list[Entry] = []
        """The winners of searches on scenarios."""
        self._ties: dict[Cell, list[Entry]] = {}
        has_choice = request.devices[-1] > 1 and len(graph.ops) >= MIN_OPS and is_anytime(request.method)
        self._simple = SimplePlans() if has_choice else None
        self.trade_off = None if request.within is None or parent else TradeOff(request.within)
        self._parent = parent
        self._merges: frozenset[int] = merges or (parent._merges if parent else merges)
        self._turns: Iterator[int] = parent._turns if parent else itertools.count()
        self._lock = threading.RLock()

    @cached_property
    def single_stream_ns(self) -> int:
        """The time of all ops in their quickest modes on one stream of the fastest device, labels and memory aside."""
        ops = self.graph.op_table
        least = ops.column("duration_ns")
        if self.request.core_limits and any(op.modes for op in ops.kinds):
            limited = ops.by_kind(lambda op: min((mode.duration_ns for mode in op.modes), default=MAX_DURATION_NS))
            least = list(map(min, least, limited))
        fastest = max(self.hardware.distinct_devices(1), key=self.hardware.speed_of)
        device = next((op.device for op in ops.kinds if op.device is not None), fastest)
        if self.hardware.kernel_gap_ns or self.hardware.launch_ns or self.graph.has_host:
            return one_stream_ns(self.problem_on(device))
        return sum(self.hardware.duration_on(device, ns) * ops for ns, ops in Counter(least).items())

    @cached_property
    def _needs_usage(self) -> bool:
        """Whether to simulate memory. That costs time, and tells nothing if all payloads together fit one device."""
        room, payloads = self.given_hardware.memory_bytes, self.graph.edge_bytes
        crowded = room is not None and payloads > 0 and self.graph.resident_bytes + payloads > room
        return self.request.devices[-1] > 1 or bool(self.hardware.devices) or crowded

    def child(
        self, graph: Graph | None = None, request: Request | None = None, merges: frozenset[int] = frozenset()
    ) -> "Scoreboard":
        """A scoreboard for a variant of the problem, whose plans count here too and whose bounds do not."""
        return Scoreboard(graph or self.graph, self.hardware, request or self.request, self, merges)

    def adopt_notes(self, other: "Scoreboard") -> None:
        """Take another's rows, refusals and baselines."""
        self.end_sweep_at(other.cells[-1].devices)
        self.refusals, self.baselines = other.refusals, other.baselines

    def problem_on(self, device: int) -> Problem:
        """The whole graph as the problem of one device."""
        if device not in self._problems:
            self._problems[device] = Problem.of(self.graph, self.hardware, self.request, device)
        return self._problems[device]

    def usable_streams(self, cap: int | None = None) -> int:
        """The cap, by default the request's largest, within the hardware's limit."""
        cap = cap or self.request.streams[-1]
        return min(cap, self.hardware.max_streams or cap)

    def end_sweep_at(self, devices: int) -> None:
        self.cells = [cell for cell in self.cells if cell.devices <= max(devices, self.cells[0].devices)]

    def next_turn(self) -> int:
        return next(self._turns)

    def check(self, plan: Plan, graph: Graph | None = None) -> Verdict:
        """Simulate a plan and hold it to the request, but for its activations, which the verdict's usage shows."""
        request = self.request
        verdict = check_plan(
            graph or self.graph,
            self.hardware,
            plan,
            capacity=request.capacity,
            order=request.order,
            objective=request.objective,
            with_usage=self._needs_usage,
        )
        usage = (replace(use, memory_bytes=self.given_hardware.memory_on(use.device)) for use in verdict.usage)
        return replace(verdict, usage=tuple(usage))

    def offer(self, plan: Plan, method: str, turn: int, graph: Graph | None = None) -> Entry | None:
        """Check and simulate a plan, and keep it if it is the best of its size. None if it is refused."""
        request, graph = self.request, graph or self.graph
        if request.target and target_named(request.target).direct_events:
            plan = with_direct_events(graph, self.hardware, plan, request.capacity)
        verdict = self.check(plan, graph)
        excess = None if request.ignore_activations else overflow(verdict.usage)
        if excess:
            with self._lock:
                value_ns = verdict.period_ns or verdict.makespan_ns
                self.fastest_overflow_ns = min(value_ns, self.fastest_overflow_ns or value_ns)
            excess_bytes = max(use.excess_bytes for use in verdict.usage)
            self._note_overflow(Cell(verdict.devices, verdict.streams), (excess_bytes, excess))
        if reason := verdict.reason or excess:
            self.refusals[method] = f"a plan of {method} was turned down, because {reason}"
            return None
        finish_ns = verdict.timeline.finish_ns if verdict.timeline and plan.transfers else ()
        entry = Entry(plan, replace(verdict, timeline=None), method, turn, graph, finish_ns, self._merges)
        self.keep(entry)
        return entry

    def _note_overflow(self, used: Cell, found: tuple[int, str]) -> None:
        with self._lock:
            self._least_overflows[used] = min(found, self._least_overflows.get(used, found))
        if self._parent:
            self._parent._note_overflow(used, found)

    def least_overflow(self, cell: Cell) -> str | None:
        """Describe the plan within `cell` that came closest to fitting, of those refused for their activations."""
        with self._lock:
            within = [found for used, found in self._least_overflows.items() if cell.covers(used)]
        return min(within)[1] if within else None

    def keep(self, entry: Entry) -> None:
        used = Cell(entry.verdict.devices, entry.verdict.streams)
        with self._lock:
            self._entries[used] = min(entry, self._entries.get(used, entry), key=lambda kept: kept.rank)
            self._ties[used] = _with_tie(self._ties.get(used, []), entry)
            if self.request.robust:
                self._contenders.append(entry)
            if self._simple:
                self._simple.add(entry)
            if self.trade_off and self.cells[-1].covers(used):
                self.trade_off.add(entry)
        if self._parent:
            self._parent.keep(entry)

    def nominate(self, entry: Entry) -> None:
        with self._lock:
            self.nominees.append(entry)
        if self._parent:
            self._parent.nominate(entry)

    def tied_for_best(self) -> list[Entry]:
        """The best plan, and a few others that differ from it in no figure."""
        with self._lock:
            return self._ties.get(Cell(best.verdict.devices, best.verdict.streams), []) if (best := self.best()) else []

    def forget_refusal(self, method: str) -> None:
        self.refusals.pop(method, None)

    def note_baseline(self, method: str, cell: Cell, value_ns: int) -> None:
        with self._lock:
            values = self.baselines.setdefault(method, {})
            values[cell] = min(value_ns, values.get(cell, value_ns))

    def claim_bound(self, cell: Cell, bound_ns: int) -> None:
        """Record that no plan within `cell` is faster."""
        with self._lock:
            self._bounds.add(cell, bound_ns)

    def claim_impossible(self, cell: Cell, reason: str) -> None:
        """Record that no plan within `cell` exists."""
        with self._lock:
            self._impossible.setdefault(cell, reason)

    def best(self, cell: Cell | None = None) -> Entry | None:
        cell = cell or self.cells[-1]
        with self._lock:
            within = [entry for used, entry in self._entries.items() if cell.covers(used)]
        return min(within, key=lambda entry: entry.rank, default=None)

    def preferred(self) -> dict[Cell, Entry]:
        """The plan to return for each cell that has one: its best, or a simpler one that is nearly as good.

        That is never behind the even split, or behind the plan of a smaller cell.
        """
        chosen: dict[Cell, Entry] = {}
        for cell in self.cells:
            if (best := self.best(cell)) and self._simple:
                limits = [one.value_ns for smaller, one in chosen.items() if cell.covers(smaller)]
                limits += [ns for at, ns in self.baselines.get("even-layers", {}).items() if cell.covers(at)]
                sized = ((one, one.entry.verdict) for one in self._simple.candidates)
                best = simplest((one for one, of in sized if cell.covers(Cell(of.devices, of.streams))), best, limits)
            if best:
                chosen[cell] = best
        return chosen

    def chosen(self) -> Entry | None:
        """The plan to return for the whole sweep."""
        return self.trade_off.simplest() if self.trade_off else self.preferred().get(self.cells[-1])

    def contenders(self) -> list[Entry]:
        """Under `robust`: the distinct plans within the sweep that noise could make the best, the fastest first."""
        with self._lock:
            entries = sorted(self._contenders, key=lambda entry: entry.rank)
        entries = [
            entry for entry in entries if self.cells[-1].covers(Cell(entry.verdict.devices, entry.verdict.streams))
        ]
        distinct = {
            (entry.plan.streams, entry.plan.events, entry.plan.core_limits): entry for entry in reversed(entries)
        }
        reach = 1 + 2 * (self.request.noise or 0.1)
        close = (entry for entry in distinct.values() if entry.value_ns <= reach * entries[0].value_ns)
        return sorted(close, key=lambda entry: entry.rank)[:32]

    def bound_ns(self, cell: Cell | None = None) -> int:
        """The best bound of the cell. One that a simulated plan refutes is a solver's mistake, and is left out."""
        cell = cell or self.cells[-1]
        with self._lock:
            claims = self._bounds.covering(cell)
            return next((ns for ns, wider in claims if not (best := self.best(wider)) or best.value_ns >= ns), 0)

    def baseline_ns(self, method: str, cell: Cell) -> int | None:
        values = self.baselines[method].items()
        return min((ns for at, ns in values if at.devices == cell.devices and at.streams <= cell.streams), default=None)

    def obstacle(self, cell: Cell) -> str | None:
        """Why no plan within `cell` exists, if that is proved."""
        if self.best(cell):
            return None
        with self._lock:
            reasons = [(wider, reason) for wider, reason in self._impossible.items() if wider.covers(cell)]
        return max(reasons)[1] if reasons else None

    def is_settled(self, cell: Cell) -> bool:
        best = self.best(cell)
        return best.value_ns == self.bound_ns(cell) if best else self.obstacle(cell) is not None

    def _why_no_plan(self, cell: Cell) -> str:
        if excess := self.least_overflow(cell):
            other = "list the ops in an order that needs less, " * (self.request.order == "fixed")
            other += "leave out --method, " * (self.request.method != "auto")
            return f"in the plan that came closest, {excess}; {other}{MEMORY_ADVICE}"
        refusal = self.refusals[min(self.refusals)] if self.refusals else "the limit came first"
        return f"{refusal}; a higher --time-limit or --work-limit may find one"

    def row(self, cell: Cell, chosen: Entry | None = None) -> SweepRow:
        with self._lock:
            best, bound_ns, obstacle = chosen or self.best(cell), self.bound_ns(cell), self.obstacle(cell)
        row = SweepRow(status="unknown", devices=cell.devices, streams=cell.streams, lower_bound_ns=bound_ns)
        if obstacle:
            return replace(row, status="infeasible", lower_bound_ns=None, reason=obstacle)
        if best is None:
            return replace(row, reason=self._why_no_plan(cell))
        if self.request.devices[-1] > 1 and (usage := best.verdict.usage):
            busy = [use.busy_ns for use in usage]
            row = replace(
                row,
                moved_bytes=sum(use.sent_bytes for use in usage),
                balance=sum(busy) / (len(busy) * max(busy)) if any(busy) else 1.0,
                peak_memory_bytes=max(use.peak_bytes for use in usage),
            )
        return replace(
            row,
            status="optimal" if best.value_ns == bound_ns else "feasible",
            makespan_ns=best.verdict.makespan_ns,
            period_ns=best.verdict.period_ns,
            queued_ns=best.verdict.queued_ns,
            events=best.verdict.events,
            streams_used=best.verdict.streams,
            devices_used=best.verdict.devices,
            method=best.method,
        )
