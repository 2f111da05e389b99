"""The result for a layer of experts, described as sections and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import counted, show_us, to_us
from streamplan.pipelines.answer import status_of
from streamplan.pipelines.experts.chunking import Chunking
from streamplan.pipelines.experts.layer import MAX_CHUNKS
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.text import in_us, optimality, times

MAX_RANKS_SHOWN = 16


@dataclass(frozen=True, slots=True)
class ExpertsAnswer:
    rows: Sequence[Chunking] = field(repr=False)
    """One chunk, and each count that was simulated before the limit."""
    counts: range
    """Those asked for."""
    best: Chunking
    bound_ns: int
    """For all of `counts`, simulated or not."""
    balanced: Chunking
    """The best if all ranks had equally many tokens."""
    placed_again: Chunking | None
    """The best with the experts on other ranks, if that is faster."""
    failure: None = None
    unfit: Sequence[int] = ()
    """The counts that need more streams or events than the hardware has."""

    @property
    def bottleneck(self) -> str:
        return max(self.best.busy_ns, key=self.best.busy_ns.__getitem__)

    @property
    def imbalance_ns(self) -> int:
        return max(0, self.best.makespan_ns - self.balanced.makespan_ns)

    def unrolled(self) -> tuple[Graph, Plan]:
        return self.best.planned

    def sections(self) -> Sequence[Section]:
        best, header = self.best, ["chunks", "total us", "speed-up", "bound us", "status"]
        rows = [
            [str(row.chunks), in_us(row.makespan_ns), times(self._speedup(row)), in_us(row.bound_ns), row.status]
            for row in self.rows
        ]
        among = "" if len(self.counts) == 1 else f" among 1 to {self.counts[-1]} chunks"
        verdict = (
            f"Verdict: {'use ' if among else ''}{counted(best.chunks, 'chunk')}; {show_us(best.makespan_ns)} "
            f"simulated, {times(self._speedup(best))} as fast as one, {optimality(best.makespan_ns, self.bound_ns)}"
            f"{among}. The bottleneck is {'' if self.bottleneck.startswith('rank') else 'the '}{self.bottleneck}."
        )
        return [
            Section("Chunks", [Table([header, *rows], header[:-1], self.rows.index(best)), *self._caveats()]),
            Section(f"With {counted(best.chunks, 'chunk')}", [self._loads(), *self._imbalance(), verdict]),
        ]

    def to_json(self) -> dict[str, Any]:
        best, moved, busy = self.best, self.placed_again, self.best.busy_ns
        return self._row(best) | {
            "kind": "experts",
            "lower_bound_us": to_us(self.bound_ns),
            "status": status_of(best.makespan_ns, self.bound_ns),
            "bottleneck": self.bottleneck,
            "expert_tokens": list(best.layer.tokens),
            "rank_tokens": best.layer.rank_tokens,
            "loads": [{"unit": unit, "busy_us": to_us(ns), "load": self._load(ns)} for unit, ns in busy.items()],
            "imbalance_us": to_us(self.imbalance_ns),
            "balanced": self._row(self.balanced),
            "better_placement": moved and self._row(moved) | {"placement": list(moved.layer.placement)},
            "sweep": [self._row(row) for row in self.rows],
            "not_simulated": self._left_out(),
            "do_not_fit": list(self.unfit),
        }

    def _row(self, row: Chunking) -> dict[str, Any]:
        figures = {"makespan_us": to_us(row.makespan_ns), "lower_bound_us": to_us(row.bound_ns)}
        return {"chunks": row.chunks, **figures, "speedup": self._speedup(row), "status": row.status}

    def _speedup(self, row: Chunking) -> float:
        return self.rows[0].makespan_ns / row.makespan_ns if row.makespan_ns else 1.0

    def _load(self, busy_ns: int) -> float:
        return busy_ns / max(1, self.best.makespan_ns)

    def _left_out(self) -> list[int]:
        return sorted(set(self.counts) - {row.chunks for row in self.rows} - set(self.unfit))

    def _caveats(self) -> list[str]:
        lines = []
        if left_out := self._left_out():
            lines.append(f"The limit left out {counted(len(left_out), 'count')}, those with the highest bounds.")
        if self.unfit:
            lines.append(
                f"The hardware's max_streams or max_events rules out {counted(len(self.unfit), 'count')}, "
                f"from {self.unfit[0]} on."
            )
        most = min(MAX_CHUNKS, max(self.best.layer.rank_tokens))
        if len(self.counts) > 1 and self.best.chunks == self.counts[-1] < most:
            lines.append(f"The best count is the last tried; try --dim max_chunks={min(most, 4 * self.best.chunks)}.")
        return lines

    def _loads(self) -> Table:
        layer, busy, header = self.best.layer, self.best.busy_ns, ["unit", "experts", "tokens", "busy us", "load"]
        ranks = sorted(sorted(range(layer.ranks), key=lambda at: -busy[f"rank {at}"])[:MAX_RANKS_SHOWN])
        units = {unit: ["", ""] for unit in busy if not unit.startswith("rank")}
        units |= {f"rank {at}": [str(len(layer.experts_on[at])), f"{layer.rank_tokens[at]:,}"] for at in ranks}
        rows = [[unit, *own, in_us(busy[unit]), f"{self._load(busy[unit]):.1%}"] for unit, own in units.items()]
        if more := layer.ranks - len(ranks):
            rows.append([f"{more} more, none busier", "", "", "", ""])
        return Table([header, *rows], header[1:], list(units).index(self.bottleneck))

    def _imbalance(self) -> list[str]:
        tokens, even = self.best.layer.rank_tokens, self.balanced
        if not self.imbalance_ns:
            return ["Imbalance costs nothing: even loads would be no faster."]
        lines = [
            f"Imbalance costs {show_us(self.imbalance_ns)}: the fullest rank has "
            f"{max(tokens) * len(tokens) / sum(tokens):.2f} times the mean of tokens, and even loads would take "
            f"{show_us(even.makespan_ns)} in {counted(even.chunks, 'chunk')}."
        ]
        if moved := self.placed_again:
            placement = moved.layer.placement
            which = f'"placement": {list(placement)}' if len(placement) <= 32 else "the better_placement of --json"
            lines.append(f"With {which} it takes {show_us(moved.makespan_ns)} in {counted(moved.chunks, 'chunk')}.")
        return lines
