"""Formats counts, times, sizes and ratios for sentences and table cells. A missing figure is a dash."""

import math

from streamplan.models.values import show_bytes


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_us(nanoseconds: int | None) -> str:
    return "-" if nanoseconds is None else f"{nanoseconds / 1000:.3f}"


def in_bytes(size: int | None) -> str:
    return "-" if size is None else show_bytes(size)


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3f}x"


def percent(gap: float | None) -> str:
    """Format an optimality gap. It is rounded up, so that a gap above 0 never reads as 0."""
    return "-" if gap is None else f"{math.ceil(round(gap * 1000, 9)) / 10:.1f}%"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def signed_us(nanoseconds: int) -> str:
    return f"{'+' * (nanoseconds > 0)}{in_us(nanoseconds)}"
