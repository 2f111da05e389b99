"""Tries each layout of each count of devices at each batch, and keeps the best and the frontier."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from streamplan.driver.layouts.results import LayoutRow, Layouts, RefusedLayout, Workload, best_of
from streamplan.driver.layouts.staging import unstaged
from streamplan.driver.layouts.steps import Build, Steps
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout
from streamplan.models.values import counted, show_bytes

MAX_NEEDED = 256
"""The most devices that are tried for a model that fits none of the counts."""


def sweep_layouts(
    build: Build,
    hardware: Hardware,
    counts: Sequence[int],
    workload: Workload,
    progress: Callable[[float], None] | None = None,
) -> Layouts:
    """Sweep the layouts that use exactly each of the counts."""
    sweep = _Sweep(Steps(build, hardware, workload))
    layouts, rows, refused = [one for count in counts for one in sweep.layouts(count)], [], []
    for at, layout in enumerate(layouts):
        if progress:
            progress(at / len(layouts))
        if reason := sweep.refusal(layout):
            refused.append(RefusedLayout(layout, reason))
        elif row := sweep.best_row(layout):
            rows.append(row)
        else:
            refused.append(RefusedLayout(layout, sweep.why_too_large(layout)))
    best, needed, reason = best_of(rows), None, None
    if not rows:
        needed, reason = _devices_needed(build, hardware, workload)
    elif best is None:
        first_ns, token_ns = min(row.first_token_ns for row in rows), min(row.token_ns for row in rows)
        reason = (
            f"no layout meets the limits; the quickest first token takes {first_ns / 1e6:.4g} ms, "
            f"and the quickest later one {token_ns / 1e6:.4g} ms"
        )
    return Layouts(
        model=sweep.steps.prefill.graph.name,
        hardware=hardware.name,
        workload=workload,
        rows=tuple(rows),
        refused=tuple(refused),
        frontier=tuple(sweep.frontier(rows)),
        best=best,
        reason=reason,
        devices_needed=needed,
        plan=sweep.steps.plan(best) if best else None,
    )


class _Sweep:
    def __init__(self, steps: Steps) -> None:
        self.steps, self.workload, self.ranks = steps, steps.workload, steps.prefill
        self._sketches: dict[Hashable, LayoutRow | None] = {}
        self._rows: dict[Hashable, LayoutRow | None] = {}

    def layouts(self, count: int) -> Iterator[Layout]:
        """Yield all sizes whose product is the count. The copies of a model with experts always share those out."""
        for tensor in (size for size in range(1, count + 1) if not count % size):
            for pipeline in (size for size in range(1, count // tensor + 1) if not count // tensor % size):
                data = count // tensor // pipeline
                spreads = {tensor * data, *([1] if data == 1 else [])} if self.ranks.experts else {1}
                for expert in sorted(spreads):
                    yield unstaged(self.ranks.layers, tensor=tensor, pipeline=pipeline, expert=expert, data=data)

    def refusal(self, layout: Layout) -> str | None:
        hardware = self.steps.hardware
        if layout.pipeline > self.ranks.layers:
            return f"it has more stages than the model's {counted(self.ranks.layers, 'layer')}"
        if reason := self.ranks.refusal(layout):
            return reason
        if any(len({hardware.devices.get(one) for one in group}) > 1 for group in layout.groups(across_copies=True)):
            return "the devices of its copies differ"
        apart = next((ends for ends in pairwise(layout.first_ranks) if not hardware.link_between(*ends)), None)
        return f"device {apart[0]} has no link to device {apart[1]}" if apart else None

    def why_too_large(self, layout: Layout) -> str:
        weights, cache_bytes = (show_bytes(size // layout.pipeline) for size in self.steps.held_bytes(layout))
        room = max(0, (self.steps.hardware.memory_on(0) or 0) - self.workload.reserve_bytes)
        return (
            f"no split into whole layers fits {show_bytes(room)} a device, "
            f"with {weights} of weights and {cache_bytes} of cache on the mean one, and activations"
        )

    def sketch(self, layout: Layout, batch: int) -> LayoutRow | None:
        """Sketch a layout once for all numbers of copies that share nothing."""
        if (key := (self._key(layout), batch)) not in self._sketches:
            self._sketches[key] = self.steps.sketch(layout, batch)
        sketch = self._sketches[key]
        return sketch and _copied(sketch, layout.data)

    def _key(self, layout: Layout) -> Hashable:
        return self.ranks.key_of(layout), layout.pipeline

    def simulated(self, sketch: LayoutRow) -> LayoutRow | None:
        layout = sketch.layout
        if (key := (self._key(layout), sketch.batch)) not in self._rows:
            self._rows[key] = self.steps.row(layout, sketch.batch)
        row = self._rows[key]
        return row and replace(_copied(row, layout.data), missed=self._missed(row))

    def _missed(self, row: LayoutRow) -> str | None:
        first_ns, token_ns = self.workload.max_first_token_ns, self.workload.max_token_ns
        limits = ("first token", row.first_token_ns, first_ns), ("time a token", row.token_ns, token_ns)
        return " and ".join(name for name, own_ns, most_ns in limits if most_ns and own_ns > most_ns) or None

    def best_row(self, layout: Layout) -> LayoutRow | None:
        """Simulate the largest batch that fits and keeps the time a token within its limit, or else the smallest."""
        batches, most_ns = self.workload.batches, self.workload.max_token_ns or math.inf

        def is_too_large(batch: int) -> bool:
            return (sketch := self.sketch(layout, batch)) is None or sketch.token_ns > most_ns

        end = bisect_left(batches, True, key=is_too_large) if is_too_large(batches[-1]) else len(batches)
        for batch in reversed(batches[: max(1, end)]):
            row = (sketch := self.sketch(layout, batch)) and self.simulated(sketch)
            if row and (row.token_ns <= most_ns or batch == batches[0]):
                return row
        return None

    def frontier(self, rows: Sequence[LayoutRow]) -> list[LayoutRow]:
        """Find the frontier of the layouts whose first token is in time, or of all if none's is."""
        timely = [row for row in rows if "first token" not in (row.missed or "")] or rows
        sketches, in_one_stage = list[LayoutRow](), set[Hashable]()
        for layout in sorted((row.layout for row in timely), key=lambda layout: layout.pipeline):
            for batch in self.workload.batches:
                key = self.ranks.key_of(layout), batch
                if layout.pipeline > 1 and key in in_one_stage:  # Stages add nothing but memory and transfers.
                    continue
                if (sketch := self.sketch(layout, batch)) is None:
                    break
                sketches.append(sketch)
                if layout.pipeline == 1:
                    in_one_stage.add(key)
        return _undominated([*timely, *filter(None, map(self.simulated, _undominated(sketches)))])


def _copied(row: LayoutRow, data: int) -> LayoutRow:
    """Return the row for another number of copies."""
    old = row.layout.data
    return replace(
        row,
        layout=replace(row.layout, data=data),
        requests=row.requests // old * data,
        cache_requests=row.cache_requests // old * data,
        cache_tokens=row.cache_tokens // old * data,
    )


def _undominated(rows: Iterable[LayoutRow]) -> list[LayoutRow]:
    kept: list[LayoutRow] = []
    for row in sorted(rows, key=lambda row: (row.token_ns, -round(row.tokens_per_s_per_device, 6), row.layout.devices)):
        if not kept or round(row.tokens_per_s_per_device, 6) > round(kept[-1].tokens_per_s_per_device, 6):
            kept.append(row)
    return kept


def _devices_needed(build: Build, hardware: Hardware, workload: Workload) -> tuple[int | None, str]:
    """Find the fewest devices of this kind on which some layout fits."""
    sweep = _Sweep(Steps(build, replace(hardware, device_count=None), replace(workload, batches=workload.batches[:1])))
    weight_bytes, _ = sweep.steps.held_bytes(unstaged(sweep.ranks.layers, tensor=1, pipeline=1))
    room = max(1, (hardware.memory_on(0) or 0) - workload.reserve_bytes)
    start = f"no layout can run on these devices; the weights take {show_bytes(weight_bytes)}"
    for count in range(-(-weight_bytes // room), MAX_NEEDED + 1):
        for layout in sweep.layouts(count):
            is_roomy = not sweep.refusal(layout) and sum(sweep.steps.held_bytes(layout)) <= room * layout.pipeline
            if is_roomy and sweep.best_row(layout):
                has = "" if hardware.has_device(count - 1) else f", on hardware with more than {hardware.device_count}"
                return count, f"{start}, and the fewest devices that fit are {count}; try --devices {count}{has}"
    return None, f"{start}, and up to {MAX_NEEDED} devices do not fit them; lower --dim batch, sequence or past"
