"""Says what the error of estimated durations means for a verdict."""

from streamplan.models.result import Result


def speedup_range(result: Result) -> str | None:
    """Return `1.08x to 1.31x`, or None if the durations are known or no range was drawn."""
    found = result.uncertainty
    if found is None or found.speedup_low is None or found.speedup_high is None:
        return None
    low, high = f"{found.speedup_low:.2f}x", f"{found.speedup_high:.2f}x"
    return None if low == high else f"{low} to {high}"


def first_line(result: Result) -> list[str]:
    """Say whether the estimates can decide, before any figure that rests on them."""
    if (found := result.uncertainty) is None:
        return []
    errors = "their measured error" if found.errors_measured else "an assumed error"
    if found.needs_profile:
        gain = f"streams may gain nothing, or up to {found.potential:.2f}x"
        return [
            f"A profile is needed to decide: the durations are estimates, and within {errors} {gain}. "
            "Profile one run, and give it with --profile."
        ]
    if found.speedup_low is None:
        return ["The durations are estimates, and no range is drawn for a graph this large; --profile gives real ones."]
    if found.potential is not None:
        return [f"The durations are estimates, but within {errors} no plan gains more than {found.potential - 1:.1%}."]
    if found.speedup_low > 1:
        return [f"The durations are estimates, but within {errors} the plan stays faster than one stream."]
    return ["The durations are estimates; --profile gives real ones."]


def status(result: Result, status: str) -> str:
    """Qualify `optimal`, which on estimates is a fact about them and not about the device."""
    return "optimal as estimated" if status == "optimal" and result.uncertainty else status
