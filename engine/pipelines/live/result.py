"""The result of a live run beside its prediction, as JSON, as sections and as a trace."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass
from typing import Any

from streamplan.models.feeds import Feeds
from streamplan.models.values import counted, to_us
from streamplan.pipelines.feeds.bounds import loads
from streamplan.pipelines.feeds.room import rounds_to_simulate
from streamplan.pipelines.feeds.simulation import simulate
from streamplan.pipelines.live.planning import CardPlan
from streamplan.pipelines.live.tally import Fault, FrameCounts, Latencies, NodeTimes, Slice, Tally
from streamplan.reporting.sections import Section, Table

_PERCENTS = {"p50": 50, "p95": 95, "p99": 99, "max": 100}
_SHOWN_FAULTS, _FAR_SLOWER = 2, 1.25


@dataclass(frozen=True, slots=True)
class Outcome:
    """The frames of each class, their latencies, and the share of each pool that was in use."""

    classes: Sequence[FrameCounts]
    latencies: Sequence[Latencies]
    use: Mapping[str, float]

    @property
    def frames(self) -> FrameCounts:
        return sum(self.classes, FrameCounts())

    def latency_us(self, kind: int | None = None) -> dict[str, float | None]:
        latencies = sum(self.latencies, Latencies()) if kind is None else self.latencies[kind]
        times = {name: latencies.percentile_ns(percent) for name, percent in _PERCENTS.items()}
        return {name: None if ns is None else to_us(ns) for name, ns in times.items()}


def predict(feeds: Feeds, cards: Sequence[CardPlan], seed: int) -> Outcome:
    """Simulate the cards under the file's jitter, each for the same time."""
    counts, latencies = [FrameCounts() for _ in feeds.classes], [Latencies() for _ in feeds.classes]
    rounds, use = rounds_to_simulate(feeds, feeds.given), dict[str, float]()
    for card in cards:
        for frame in simulate(feeds, card.design, card.counts, rounds, seed):
            kind = frame.feed.kind
            counts[kind].arrived += 1
            counts[kind].add(frame, feeds.classes[kind].deadline_ns)
            if frame.status == "done":
                latencies[kind].add(frame.latency_ns)
        for pool, load in loads(feeds, *card).items():
            use[pool] = use.get(pool, 0) + min(1, load) / len(cards)
    return Outcome(counts, latencies, use)


class LiveRun:
    """What a live run has done so far. At its end, the frames done, dropped and failed add up to those that arrived."""

    def __init__(self, feeds: Feeds, cards: Sequence[CardPlan], predicted: Outcome, tally: Tally) -> None:
        self._feeds, self._cards, self.predicted = feeds, cards, predicted
        self.interrupted, self.deadlines_ns = False, [one.deadline_ns for one in feeds.classes]
        self.seconds, self.restarts = tally.elapsed_ns / 1e9, tally.restarts
        whole_ns = max(1, tally.elapsed_ns) * len(cards)
        use = {pool: tally.busy_ns.get(pool, 0) / (feeds.pools[pool] * whole_ns) for pool in predicted.use}
        self.measured = Outcome(list(map(copy, tally.classes)), [one + Latencies() for one in tally.latencies], use)
        self.frames = self.measured.frames
        self.feeds = {name: copy(counts) for name, counts in tally.feeds.copy().items()}
        self.nodes: dict[tuple[str, ...], NodeTimes] = {key: copy(times) for key, times in tally.nodes.items()}
        self.faults: list[Fault] = tally.latest_faults()
        self.scheduler_us_per_frame = tally.scheduler_cpu_ns / 1000 / max(1, self.frames.arrived)
        self._fault_counts, self._peak = tally.fault_counts.copy(), tally.peak.copy()

    def to_json(self) -> dict[str, Any]:
        classes, measured, predicted = self._feeds.classes, self.measured, self.predicted
        expected = predicted.frames
        return {
            "kind": "feeds",
            "seconds": round(self.seconds, 3),
            "interrupted": self.interrupted,
            **_counts(self.frames),
            "restarts": self.restarts,
            "latency_us": measured.latency_us(),
            "predicted": {
                "latency_us": predicted.latency_us(),
                "missed_share": expected.missed / expected.arrived,
                "dropped_share": expected.dropped / expected.arrived,
            },
            "scheduler_us_per_frame": round(self.scheduler_us_per_frame, 1),
            "classes": {
                one.name: _counts(measured.classes[kind])
                | {"latency_us": measured.latency_us(kind), "predicted_latency_us": predicted.latency_us(kind)}
                for kind, one in enumerate(classes)
            },
            "feeds": {name: asdict(counts) for name, counts in self.feeds.items()},
            "pools": {
                pool: {
                    "units": self._feeds.pools[pool],
                    "peak": self._peak.get(pool, 0),
                    "use": round(use, 4),
                    "predicted_use": round(predicted.use[pool], 4),
                }
                for pool, use in measured.use.items()
            },
            "cards": [
                {
                    "feeds": {one.name: size for one, size in zip(classes, card.counts, strict=True) if size},
                    "batch": card.design.batch,
                    "nodes": [list(node.stages) for node in card.design.nodes],
                }
                for card in self._cards
            ],
            "fault_counts": self._fault_counts,
            "faults": [{"at_s": round(f.at_ns / 1e9, 3), "kind": f.kind, "message": f.message} for f in self.faults],
        }

    def table(self) -> Table:
        """Make the table of each class's frames, which is also the live one."""
        header = ["class", "arrived", "done", "dropped", "failed", "missed", "absent", "p50 ms", "p99 ms"]
        rows = [
            [one.name, *(f"{n:,}" for n in asdict(self.measured.classes[kind]).values()), *_ms(self.measured, kind)]
            for kind, one in enumerate(self._feeds.classes)
        ]
        caption = f"{self.seconds:.1f} s, {counted(self.restarts, 'restart')}"
        return Table([header, *rows], header[1:], caption=caption)

    def sections(self) -> Sequence[Section]:
        header = ["class", "from", "p50 ms", "p99 ms", "missed", "dropped"]
        rows = [
            [one.name, label, *_ms(outcome, kind), *(f"{n / c.arrived:.1%}" for n in (c.missed, c.dropped))]
            for kind, one in enumerate(self._feeds.classes)
            for label, outcome in (("measured", self.measured), ("simulated", self.predicted))
            if (c := outcome.classes[kind]).arrived
        ]
        titles = ["pool", "units", "peak", "measured use", "simulated use"]
        pools = [
            [pool, str(self._feeds.pools[pool]), str(self._peak.get(pool, 0)), f"{use:.0%}", f"{expected:.0%}"]
            for (pool, use), expected in zip(self.measured.use.items(), self.predicted.use.values(), strict=True)
        ]
        return [
            Section("The plan", self._plan()),
            Section("Frames", [self.table()]),
            Section("Beside the prediction", [Table([header, *rows], header[2:]), Table([titles, *pools], titles[1:])]),
            *([Section("Faults", self._fault_lines())] if self.faults else []),
            Section("", [*self._slow_nodes(), self._verdict()]),
        ]

    def _plan(self) -> list[str]:
        return [
            f"Card {at}: {counted(sum(card.counts), 'feed')} in batches of up to {card.design.batch}, through "
            f"{', '.join(node.name for node in card.design.nodes)}."
            for at, card in enumerate(self._cards)
        ]

    def _fault_lines(self) -> list[str]:
        distinct = sorted({fault.message: fault for fault in self.faults}.values())
        latest = sorted(f for k in self._fault_counts for f in [f for f in distinct if f.kind == k][-_SHOWN_FAULTS:])
        totals = ", ".join(f"{number:,} {kind}" for kind, number in self._fault_counts.items())
        return [f"In all: {totals}. The latest of each:", *(f"At {f.at_ns / 1e9:.1f} s, {f.message}." for f in latest)]

    def _slow_nodes(self) -> list[str]:
        slow = [f"{'+'.join(key)} {t.slowdown:.1f}" for key, t in self.nodes.items() if t.slowdown > _FAR_SLOWER]
        advice = f"Times slower than the file says: {', '.join(slow)}. `streamplan tune` plans on measured times."
        return [advice] if slow else []

    def _verdict(self) -> str:
        frames = self.frames
        absent = f"The sources had no frame for {counted(frames.absent, 'frame time')}. " if frames.absent else ""
        return (
            f"Verdict: {frames.done - frames.missed:,} of {counted(frames.arrived, 'frame')} were on time, measured. "
            f"{absent}The scheduler took {self.scheduler_us_per_frame:.0f} us of CPU a frame."
        )


def _counts(counts: FrameCounts) -> dict[str, Any]:
    frames = asdict(counts)
    return {"frames": frames, "missed": frames.pop("missed"), "absent": frames.pop("absent")}


def _ms(outcome: Outcome, kind: int) -> list[str]:
    latency_us = outcome.latency_us(kind)
    return ["-" if (us := latency_us[name]) is None else f"{us / 1000:.2f}" for name in ("p50", "p99")]


def trace_of(slices: Iterable[Slice], faults: Iterable[Fault]) -> bytes:
    """Write Chrome's trace format, which Perfetto opens: a process for each card, and a thread for each worker."""
    threads: dict[tuple[int, str, int], int] = {}
    events: list[dict[str, object]] = []
    for one in slices:
        thread = threads.setdefault((one.card, one.pool, one.seat), 10_000 + len(threads))
        times = {"ts": to_us(one.start_ns), "dur": to_us(one.end_ns - one.start_ns)}
        about = {"class": one.class_name, "frames": one.frames, "failed": one.has_failed}
        events.append({"ph": "X", "name": one.node, "pid": one.card + 1, "tid": thread, **times, "args": about})
    for (card, pool, seat), thread in threads.items():
        for what, name in (("process_name", f"card {card}"), ("thread_name", f"{pool} {seat}")):
            events.append({"ph": "M", "name": what, "pid": card + 1, "tid": thread, "args": {"name": name}})
    events += [{"ph": "i", "s": "g", "name": f.message, "pid": 1, "tid": 1, "ts": to_us(f.at_ns)} for f in faults]
    return json.dumps({"traceEvents": events}, separators=(",", ":")).encode()
