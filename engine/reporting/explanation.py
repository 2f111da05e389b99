"""Describes an explanation of a plan as sections of sentences and tables."""

from collections.abc import Sequence

from streamplan.analysis.explanation import Explanation
from streamplan.analysis.explanation.account import GainAccount
from streamplan.analysis.explanation.finding import Finding
from streamplan.analysis.explanation.limits import Limit
from streamplan.analysis.explanation.speedups import Speedup
from streamplan.models.usage import overflow
from streamplan.models.values import counted, show_us
from streamplan.reporting import drift, waits
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_us, percent, share, signed_us, speed_up

RUNGS = {
    "overlap": ("overlap", "the plan's streams, every cost off"),
    "device_speeds": ("device speeds", "+ each device's own speed"),
    "transfers": ("transfers", "+ the plan's transfers"),
    "synchronisation": ("synchronisation", "+ events, but for those that keep capacity"),
    "core_limits": ("contention: core limits", "+ the slower modes"),
    "capacity_waits": ("contention: waits for cores", "+ the events that keep capacity"),
    "queueing": ("contention: queueing", "+ pools of their real size"),
    "slowdown": ("contention: slow-down", "+ ops that overlap slow each other"),
    "stream_management": ("stream management", "+ each extra stream's overhead"),
}
PARTS = {
    "data": "ops that start when their data is there",
    "order": "ops held behind an op that they do not need",
    "cores": "ops that queued for cores",
    "transfer": "transfers",
    "gaps": "gaps between kernels",
    "host": "waiting for the host's launches",
    "sharing": "slowed by sharing the device",
    "events": "event latency and waits",
    "streams": "overhead of extra streams",
}
MAX_FLOORS = 8


def sections(explanation: Explanation) -> list[Section]:
    """List the sections, the verdict first. A comparison with a measured run has its own, in `reporting.drift`."""
    if (account := explanation.account) is None:
        return [Section("Verdict", verdict(explanation))]
    return [
        Section("Verdict", verdict(explanation)),
        _account(account),
        _limits(explanation),
        waits.late_section(explanation.late_ops),
        _speedups(explanation),
        _what_ifs(explanation),
        _checks(explanation.findings),
    ]


def terminal_sections(explanation: Explanation, timeline: Sequence[str]) -> list[Section]:
    """What `explain` prints: the verdict, the lines of a timeline, any measured run, and then the details."""
    first, *details = sections(explanation)
    caption = ["One item's way through the plan:"] if timeline and explanation.verdict.period_ns is not None else []
    measured = drift.sections(explanation.drift) if explanation.drift else []
    return [untitled(*first.parts), untitled(*caption, *timeline), *measured, *details]


def verdict(explanation: Explanation) -> list[str]:
    checked, account, limit = explanation.verdict, explanation.account, explanation.limit
    if account is None or limit is None:
        stall = explanation.finding("stall")
        return [f"The plan is not valid [{stall.id}]: {stall.evidence}.", f"Try: {stall.advice}"]
    value_ns, single_ns = explanation.value_ns, account.single_stream_ns
    size = f"{counted(checked.streams, 'stream')} and {counted(checked.events, 'event')}"
    if checked.devices > 1:
        size = f"{checked.devices} devices, at most {counted(checked.streams, 'stream')} on each"
    gain = f"{speed_up(single_ns, value_ns)} as fast as one stream ({show_us(single_ns)})"
    if value_ns >= single_ns:
        loss = f"{show_us(value_ns - single_ns)} slower than one stream ({show_us(single_ns)})"
        gain = loss if value_ns > single_ns else "no gain over one stream"
    time = f"{'A period of ' * (checked.period_ns is not None)}{show_us(value_ns)} simulated"
    lines = [
        f"{time} with {size}: {gain}." if checked.streams * checked.devices > 1 else f"{time} on one stream.",
        limited_by(limit),
    ]
    if excess := overflow(checked.usage):
        lines.append(f"Warning: {excess}.")
    if explanation.broken_promise:
        lines.insert(0, f"The plan runs, but breaks its own promise: {explanation.broken_promise}.")
    if (original_ns := explanation.original_single_stream_ns) and original_ns != single_ns:
        lines.append(
            f"All this is of the graph as the solve changed it. Before that, one stream took {show_us(original_ns)} "
            f"by the plan's record, so the whole speed-up is {speed_up(original_ns, value_ns)}."
        )
    if found := [finding.title for finding in explanation.findings if finding.status == "found"]:
        lines.append(f"Found: {'; '.join(title[0].lower() + title[1:] for title in found)}.")
    return [*lines, f"Durations: {explanation.durations}."]


def limited_by(limit: Limit) -> str:
    return f"Limited by {limit.subject}: {limit.evidence}."


def _account(account: GainAccount) -> Section:
    terms = {
        "device speeds": account.device_speeds_ns,
        "transfers": account.transfers_ns,
        "synchronisation": account.synchronisation_ns,
        "stream management": account.stream_management_ns,
        "contention": account.contention_ns,
    }
    present = {RUNGS[rung.id][0].partition(":")[0] for rung in account.rungs}
    costs = "".join(
        f" {'-' if ns >= 0 else '+'} {name} {show_us(abs(ns))}" for name, ns in terms.items() if name in present
    )
    header = ["term", "gain us", "time us", "re-simulated with"]
    rows = [["one stream", "", in_us(account.single_stream_ns), "all ops in a row"]]
    rows += [
        [RUNGS[rung.id][0], signed_us(-rung.cost_ns), in_us(rung.value_ns), RUNGS[rung.id][1]]
        for rung in account.rungs
        if rung.cost_ns or not RUNGS[rung.id][0].startswith("contention")
    ]
    rows.append(["net gain", signed_us(account.net_gain_ns), in_us(account.rungs[-1].value_ns), "the plan"])
    parts: list[str | Table] = [
        f"Net gain {show_us(account.net_gain_ns)} = overlap {show_us(account.overlap_ns)}{costs}.",
        Table([header, *rows], header[1:3], len(rows) - 1),
    ]
    if odd := [RUNGS[rung.id][0] for rung in account.rungs[1:] if rung.cost_ns < 0 and rung.id != "device_speeds"]:
        parts.append(f"A scheduling anomaly: switching on {' and '.join(odd)} shortens the run, so it shows as a gain.")
    return Section("Where the gain comes from", parts)


def _limits(explanation: Explanation) -> Section:
    value_ns, path = explanation.value_ns, explanation.critical_path
    header = ["floor" if path else "load", "us", "share"]
    rows = [[floor.subject, in_us(floor.floor_ns), share(floor.floor_ns, value_ns)] for floor in explanation.floors]
    parts: list[str | Table] = [Table([header, *rows[:MAX_FLOORS]], header[1:])]
    if path and path.parts:
        header = ["critical path", "count", "us", "share"]
        rows = [[PARTS[p.cause], f"{p.count:,}", in_us(p.time_ns), share(p.time_ns, value_ns)] for p in path.parts]
        longest = ", ".join(f"{name} ({show_us(ns)})" for name, ns in path.longest[:3])
        parts += [Table([header, *rows], header[1:]), f"The longest on it: {longest}."]
    if bound_ns := explanation.recorded_bound_ns:
        distance = "optimal" if bound_ns == value_ns else f"at most {percent(value_ns / bound_ns - 1)} above the best"
        parts.append(f"The plan records a bound of {show_us(bound_ns)}, not checked here; by that, it is {distance}.")
    return Section("What limits it", parts)


def _speedups(explanation: Explanation) -> Section:
    def table(title: str, speedups: Sequence[Speedup]) -> Table:
        header = [title, "takes us", "saves us", "share"]
        rows = [
            [
                one.name if title == "op" else f"{one.name} ({counted(one.ops, 'op')})",
                in_us(one.duration_ns),
                in_us(one.saved_ns),
                share(one.saved_ns, explanation.value_ns),
            ]
            for one in speedups
        ]
        return Table([header, *rows], header[1:])

    rankings = {"op": explanation.op_speedups, "type": explanation.type_speedups}
    parts: list[str | Table] = [table(title, speedups) for title, speedups in rankings.items() if speedups]
    if not explanation.op_speedups:
        parts.insert(0, "No op that was tried helps alone: something else takes as long.")
    return Section("What would help, at twice its speed", parts)


def _what_ifs(explanation: Explanation) -> Section:
    tried = explanation.alternatives
    assert tried is not None
    header = ["change", "same plan us", "re-solved us", "buys us", "share"]
    rows = [["none (control)", in_us(explanation.value_ns), in_us(tried.control_ns), "", ""]]
    for one in tried.what_ifs:
        gained = "-" if one.gain_ns is None else share(one.gain_ns, explanation.value_ns)
        rows.append([one.change, in_us(one.same_plan_ns), in_us(one.resolved_ns), in_us(one.gain_ns), gained])
    note = (
        "Simulated, with each op's duration unchanged. A change buys what it gains over the better of this plan and "
        "the control. The solves are short, so a longer one may find more."
    )
    if tried.reason:  # The same plan can use nothing but cheaper events, or cores that it queues for.
        rows = [row[:2] for row in rows[1:] if row[1] != rows[0][1]]
        table = [Table([header[:2], *rows], header[1:2])] if rows else []
        return Section("What if", [*table, f"Not re-solved: {tried.reason}."])
    unsolved = [f"Not solved with {one.change}: {one.reason}." for one in tried.what_ifs if one.reason]
    return Section("What if", [Table([header, *rows], header[1:]), note, *unsolved])


def _checks(findings: Sequence[Finding]) -> Section:
    """List the checks that found something in full, and tabulate the others."""
    parts: list[str | Table] = [
        f"{one.title} [{one.id}]: {one.evidence}.{f' Try: {one.advice}' if one.advice else ''}"
        for one in findings
        if one.status == "found"
    ]
    rows = [[one.id, one.status, one.evidence] for one in findings if one.status != "found"]
    return Section("Checklist and symptoms", [*parts, Table([["other checks", "status", "evidence"], *rows])])
