"""Describes what simpler plans cost, for `--within`."""

from streamplan.models.result import Alternative, Result
from streamplan.models.values import counted, show_us
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_us


def tables(result: Result) -> list[Table]:
    if len(plans := result.trade_off) < 2:
        return []
    has_devices = any(plan.devices > 1 for plan in plans)
    value = "makespan us" if result.period_ns is None else "period us"
    header = [*["devices"] * has_devices, "streams", "events", "core limits", value, "slower by", ""]
    rows = [
        [
            *map(str, [*[plan.devices] * has_devices, plan.streams, plan.events, plan.core_limits]),
            in_us(plan.value_ns),
            _loss(plan, plans[0]),
            "chosen" * plan.chosen,
        ]
        for plan in plans
    ]
    chosen = next((at for at, plan in enumerate(plans) if plan.chosen), None)
    return [Table([header, *rows], header[:-1], chosen, "What simpler plans cost:")]


def summary(result: Result) -> str:
    fastest = result.trade_off[0]
    chosen = next((plan for plan in result.trade_off if plan.chosen), fastest)
    if chosen is fastest:
        return "No simpler plan was found that is near enough to the fastest."
    parts = map(counted, (fastest.streams, fastest.events, fastest.core_limits), ("stream", "event", "core limit"))
    return (
        f"This plan is {_loss(chosen, fastest)} slower than the fastest found, which takes "
        f"{show_us(fastest.value_ns)} with {', '.join(parts)}."
    )


def _loss(plan: Alternative, fastest: Alternative) -> str:
    return f"{plan.value_ns / max(1, fastest.value_ns) - 1:.2%}" if plan is not fastest else "-"
