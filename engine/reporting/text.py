"""Formats counts, times, sizes and ratios for sentences and table cells. A missing figure is a dash."""

import math
from fractions import Fraction

from streamplan.models.values import show_bytes


def in_us(nanoseconds: int | None) -> str:
    return "-" if nanoseconds is None else f"{nanoseconds / 1000:.3f}"


def in_bytes(size: int | None) -> str:
    return "-" if size is None else show_bytes(size)


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}x"


def speed_up(before_ns: int, after_ns: int) -> str:
    return times(before_ns / after_ns if after_ns else None)


def percent(gap: float | None) -> str:
    """Format an optimality gap. It is rounded up, so that a gap above 0 never reads as 0."""
    return "-" if gap is None else f"{math.ceil(round(gap * 1000, 9)) / 10:.1f}%"


def optimality(value: Fraction | int, bound: Fraction | int | None) -> str:
    """Say how far a makespan or a period is from its lower bound."""
    if value == bound:
        return "optimal"
    return f"at most {percent(float(value / bound - 1))} above the best possible" if bound else "with no bound proved"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def signed_us(nanoseconds: int) -> str:
    return f"{'+' * (nanoseconds > 0)}{in_us(nanoseconds)}"
