"""Describes why the plans of a comparison are behind the fastest."""

from collections.abc import Callable, Sequence

from streamplan.models.difference import Block, Difference
from streamplan.models.values import show_us
from streamplan.reporting.sections import Section, Table
from streamplan.reporting.text import signed_us

TERMS = {
    "ops_in_a_row": ("ops in a row", "the ops of the critical path, at their own durations"),
    "slower_ops": ("slower ops", "what core limits, sharing and slower devices add to them"),
    "events": ("events", "event latency and waits on the critical path"),
    "gaps": ("gaps", "gaps between kernels on the critical path"),
    "host": ("host", "waiting for the host's launches"),
    "transfers": ("transfers", "transfers on the critical path, with their waits"),
    "stream_overhead": ("stream overhead", "the cost of each extra stream"),
    "work_per_device": ("work per device", "all ops' time, over the devices in use"),
    "imbalance": ("imbalance", "what the busiest device works beyond that"),
    "device_costs": ("device costs", "gaps, events, launches and sends of the most loaded device, less its overlap"),
    "links": ("links", "what the busiest link or channel carries beyond any device's load"),
}
TOP_BLOCKS = 5


def overview(differences: Sequence[Difference]) -> Section:
    """Tabulate all plans' terms, and say where each loses."""
    terms = [term for term in differences[0].terms_ns if any(one.terms_ns[term] for one in differences)]
    numeric = ["behind us", *(TERMS[term][0] for term in terms)]
    rows = [
        [one.method, signed_us(one.behind_ns), *(signed_us(one.terms_ns[term]) for term in terms), _where(one)]
        for one in differences
    ]
    rows.insert(0, ["method", *numeric, "where"])
    if not any(one.blocks and one.behind_ns for one in differences):
        rows = [row[:-1] for row in rows]
    note = "The terms add up to the difference. Queueing counts only where it puts more ops in a row."
    return Section(
        f"Behind {differences[0].against}", [Table(rows, numeric), *[note] * ("events" in differences[0].terms_ns)]
    )


def sentence(one: Difference) -> str:
    if not one.behind_ns:
        return f"{one.method} is level with {one.against}."
    parts = [f"{show_us(ns)} of {TERMS[term][0]}" for term, ns in one.terms_ns.items() if ns]
    if one.blocks:
        overhead_ns = one.terms_ns["stream_overhead"]
        parts = [f"{show_us(overhead_ns)} of stream overhead"] * bool(overhead_ns)
        parts += [f"{show_us(one.blocks[-1].lag_ns)} built up {_where(one)}"] * bool(one.blocks[-1].lag_ns)
    return f"{one.method} is {show_us(one.behind_ns)} behind {one.against}: {' and '.join(parts)}."


def by_cause(one: Difference) -> Table:
    rows = [[TERMS[term][0], signed_us(ns), TERMS[term][1]] for term, ns in one.terms_ns.items() if ns]
    return Table([["by cause", "lost us", ""], *rows, ["in all", signed_us(one.behind_ns), ""]], ["lost us"], len(rows))


def by_place(one: Difference, link: Callable[[str], str]) -> Table:
    """Tabulate the blocks that lose the most. `link` turns an op's name into its cell."""
    ranked = sorted(one.blocks, key=lambda block: -block.lost_ns)
    top = [block for block in ranked[:TOP_BLOCKS] if block.lost_ns > 0]
    rows = [[block.name, signed_us(block.lost_ns), link(block.late_op) if block.late_op else ""] for block in top]
    if rest_ns := sum(block.lost_ns for block in ranked[len(top) :]):
        rows.append(["all other blocks", signed_us(rest_ns), ""])
    if overhead_ns := one.terms_ns["stream_overhead"]:
        rows.append(["stream overhead", signed_us(overhead_ns), ""])
    header = ["by place", "lost us", "held back the most"]
    return Table([header, *rows, ["in all", signed_us(one.behind_ns), ""]], ["lost us"], len(rows))


def _where(one: Difference) -> str:
    losing: list[Block] = [block for block in one.blocks if block.lost_ns > 0]
    if not losing or not one.behind_ns:
        return "in no block" if one.blocks and one.behind_ns else ""
    worst = max(losing, key=lambda block: block.lost_ns)
    return f"in {len(losing)} of {len(one.blocks)} blocks; the worst is {worst.name}, with {show_us(worst.lost_ns)}"
