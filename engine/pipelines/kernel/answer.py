"""The result for a tiled kernel, described as sections, as JSON and as a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.values import counted, show_bytes, show_us, to_us
from streamplan.pipelines.answer import MAX_WRITTEN_OPS, scored, status_of
from streamplan.pipelines.kernel.flags import id_limit, ids_used
from streamplan.pipelines.kernel.model import TiledKernel
from streamplan.pipelines.kernel.program import in_words, program
from streamplan.pipelines.kernel.run import KernelRun
from streamplan.pipelines.kernel.tiling import Misfit, Tiling
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.text import in_us, optimality, speed_up


@dataclass(frozen=True, slots=True)
class KernelAnswer:
    kernel: TiledKernel
    runs: Sequence[KernelRun]
    """The best few tilings, best first."""
    single: KernelRun
    """The best tiling with one slot in every buffer."""
    variants: Mapping[str, KernelRun | Misfit]
    """Other depths for the best tiling."""
    refused: Sequence[tuple[Tiling, Misfit]]
    tilings: int
    simulated: int
    bound_ns: int
    is_complete: bool
    failure: None = None

    @property
    def best(self) -> KernelRun:
        return self.runs[0]

    def unrolled(self, tiles: int | None = None) -> tuple[Graph, Plan]:
        """Unroll the busiest core's first tiles: by default all, or as many as make `MAX_WRITTEN_OPS` ops."""
        tiling = self.best.tiling
        tiles = tiles or min(tiling.tiles, max(1, MAX_WRITTEN_OPS // sum(tiling.runs)))
        graph, plan = self.best.unrolled(tiles)
        return graph, scored(graph, plan, tiling.bound_ns(self.best.depths, tiles), "windows")

    def sections(self) -> Sequence[Section]:
        best, kernel = self.best, self.kernel
        names = " ".join(ring.name for ring in kernel.rings)
        rows = {str(run.tiling): run for run in self.runs} | {f"{self.single.tiling}, single-buffered": self.single}
        ended = "Bounds, or deeper buffers, rule out the rest."
        ended = ended if self.is_complete else "The time or work limit cut the sweep short; raise it."
        swept = (
            f"Depths are those of {names}. The period is that of an output tile. Of {counted(self.tilings, 'tiling')}, "
            f"{len(self.refused):,} do not fit; {counted(self.simulated, 'candidate')} simulated. {ended}"
        )
        verdict = (
            f"Verdict: {best.tiling} with depths {_depths(best)} takes {show_us(best.makespan_ns)}, simulated from "
            f"estimated durations: {optimality(best.makespan_ns, self.bound_ns)} among these choices, and "
            f"{speed_up(self.single.makespan_ns, best.makespan_ns)} the best single-buffered"
            f"{'' if self.is_complete else ' found within the limit'}. Bottleneck: {best.bottleneck}."
        )
        return [
            Section(f"{kernel.name} on {kernel.core.chip}", [self._table("tile", rows, 0), swept, *self._refusals()]),
            Section(f"Other depths for {best.tiling}", [self._table("change", self.variants, None)]),
            Section("Flags", in_words(best)),
            Section("The best", [*self._details(), verdict]),
        ]

    def _table(self, title: str, runs: Mapping[str, KernelRun | Misfit], marked: int | None) -> Table:
        pipes, sizes = list(self.best.tiling.busy_ns), self.kernel.core.memories
        memories = [memory for memory in sizes if any(ring.memory == memory for ring in self.kernel.rings)]
        numeric = ["period us", "total us", "speed-up", *pipes, *(f"{memory} KiB" for memory in memories), "ids"]
        rows = [[title, "depths", *numeric, "bottleneck"]]
        for name, run in runs.items():
            if isinstance(run, Misfit):
                rows.append([name, *["-"] * (len(numeric) + 1), run.reason])
                continue
            used, loads = run.tiling.used_bytes(run.depths), _loads(run)
            row = [name, _depths(run), in_us(round(run.period_ns)), in_us(run.makespan_ns)]
            row.append(speed_up(self.single.makespan_ns, run.makespan_ns))
            row += [f"{loads[pipe]:.0%}" for pipe in pipes] + [f"{used[memory] / 1024:.4g}" for memory in memories]
            rows.append([*row, str(max(ids_used(self.kernel, run.depths).values(), default=0)), run.bottleneck])
        return Table(rows, numeric, marked)

    def _refusals(self) -> list[str]:
        groups: dict[str, list[tuple[Tiling, Misfit]]] = {}
        for tiling, misfit in self.refused:
            groups.setdefault(misfit.limit, []).append((tiling, misfit))
        return [
            f"Too much for {limit}: {counted(len(own), 'tiling')}, such as {own[-1][0]}, which {own[-1][1].reason}."
            for limit, own in groups.items()
        ]

    def _details(self) -> list[str]:
        best, tiling, core = self.best, self.best.tiling, self.kernel.core
        ids = [f"{pair} {n} of {id_limit(self.kernel, pair)}" for pair, n in ids_used(self.kernel, best.depths).items()]
        rates = (f"{p} {core.pipes[p].per_cycle:g} + {core.pipes[p].fixed_cycles:g}" for p in tiling.busy_ns)
        return [
            f"{counted(tiling.all_tiles, 'output tile')} of {counted(tiling.steps, 'step')} on "
            f"{counted(tiling.cores, 'core')}; the busiest has {tiling.tiles:,}. Padding: {tiling.padding:.1%}.",
            f"Flag ids: {', '.join(ids) or 'none'}.",
            f"Memories: {', '.join(f'{name} {show_bytes(size)}' for name, size in core.memories.items())}. "
            f"Clock: {core.mhz:g} MHz.",
            f"Assumed, as work a cycle + cycles an instruction: {', '.join(rates)}; {show_us(core.flag_latency_ns)} a "
            f"flag; {core.memory_gb_s:.0f} GB/s for all cores. "
            + (f"The file gives {', '.join(core.given)}." if core.given else 'Override them in the file\'s "core".'),
        ]

    def to_json(self) -> dict[str, Any]:
        core = self.kernel.core
        return self._row(self.best) | {
            "kind": "kernel",
            "hardware": core.chip,
            "durations": "estimated",
            "lower_bound_us": to_us(self.bound_ns),
            "status": status_of(self.best.makespan_ns, self.bound_ns),
            "complete": self.is_complete,
            "tilings": self.tilings,
            "simulated": self.simulated,
            "best": [self._row(run) for run in self.runs],
            "single_buffered": self._row(self.single),
            "other_depths": [
                {"change": name} | ({"reason": run.reason} if isinstance(run, Misfit) else self._row(run))
                for name, run in self.variants.items()
            ],
            "refused": [{"tile": dict(t.sizes), "limit": why.limit, "reason": why.reason} for t, why in self.refused],
            "program": program(self.best),
            "core": {
                "cores": core.cores,
                "mhz": core.mhz,
                "memory_gb_s": core.memory_gb_s,
                "memories": dict(core.memories),
                "pipes": {n: {"per_cycle": p.per_cycle, "fixed_cycles": p.fixed_cycles} for n, p in core.pipes.items()},
                "flag_ids": core.flag_ids,
                "flag_latency_us": to_us(core.flag_latency_ns),
            },
        }

    def _row(self, run: KernelRun) -> dict[str, Any]:
        tiling = run.tiling
        return {
            "tile": dict(tiling.sizes),
            "depths": {ring.name: depth for ring, depth in zip(self.kernel.rings, run.depths, strict=True)},
            "period_us": float(run.period_ns / 1000),
            "makespan_us": to_us(run.makespan_ns),
            "cores": tiling.cores,
            "tiles_per_core": tiling.tiles,
            "steps": tiling.steps,
            "padding": tiling.padding,
            "loads": [
                {"unit": pipe, "busy_us": to_us(tiling.busy_ns[pipe]), "load": load}
                for pipe, load in _loads(run).items()
            ],
            "memory_bytes": dict(tiling.used_bytes(run.depths)),
            "flag_ids": ids_used(self.kernel, run.depths),
            "bottleneck": run.bottleneck,
        }


def _depths(run: KernelRun) -> str:
    return " ".join(map(str, run.depths))


def _loads(run: KernelRun) -> dict[str, float]:
    return {pipe: float(busy_ns / (run.period_ns or 1)) for pipe, busy_ns in run.tiling.busy_ns.items()}
