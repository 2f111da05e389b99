"""Writes out the loop with its set and wait instructions, for a kernel's author to copy."""

from typing import Any

from streamplan.pipelines.kernel.flags import CROSS_CORE, Flag, flags
from streamplan.pipelines.kernel.run import KernelRun
from streamplan.reporting.sections import Table


def program(run: KernelRun) -> list[dict[str, Any]]:
    """List the rows of the loop's body.

    In pass i a stage runs for step i - lag, if there is one and its `when` holds.
    """
    kernel, order = run.tiling.kernel, run.order
    used = flags(kernel, run.depths)
    return [
        {
            "stage": kernel.tasks[at].name,
            "pipe": kernel.tasks[at].pipe,
            "when": kernel.tasks[at].when,
            "lag": order.lag(at),
            "wait": [_use(run, flag) for flag in used if flag.handover.target == at],
            "set": [_use(run, flag) for flag in used if flag.handover.source == at],
        }
        for at in sorted(range(len(kernel.tasks)), key=lambda at: order.key(at, -order.lag(at)))
    ]


def _use(run: KernelRun, flag: Flag) -> dict[str, Any]:
    tasks, handover = run.tiling.kernel.tasks, flag.handover
    return {
        "from": tasks[handover.source].pipe,
        "to": tasks[handover.target].pipe,
        "cross_core": flag.pair == CROSS_CORE,
        "first_id": flag.first_id,
        "ids": flag.ids,
        "per": "tile" if handover.per_tile else "step",
        "primed": handover.distance,
    }


def in_words(run: KernelRun) -> list[str | Table]:
    body, steps = program(run), run.tiling.steps
    conditions = {"each": "", "first": " if k == 0", "last": f" if k == {steps - 1}"}

    def uses(line: dict[str, Any], verb: str, when: str) -> str:
        condition = conditions[when] if line["when"] == "each" else ""
        return ", ".join(_named(use, _id(use)) + condition * (use["per"] == "tile") for use in line[verb])

    rows = [
        [
            f"i - {line['lag']}" if line["lag"] else "i",
            line["pipe"],
            uses(line, "wait", "first"),
            line["stage"] + conditions[line["when"]],
            uses(line, "set", "last"),
        ]
        for line in body
    ]
    passes = run.tiling.tiles * steps + max(line["lag"] for line in body)
    parts: list[str | Table] = [
        f"For i from 0 to {passes - 1}, each row runs for its step s, if 0 <= s < {run.tiling.tiles * steps}. "
        f"The tile is t = s / {steps}, and k = s % {steps}.",
        Table([["s", "pipe", "wait", "stage", "set"], *rows], []),
    ]
    primed = [
        _named(use, ",".join(str(use["first_id"] + slot % use["ids"]) for slot in range(use["primed"])))
        for line in body
        for use in line["wait"]
        if use["primed"]
    ]
    if primed:
        parts.append(f"Set these before the loop, and wait for them after it: {', '.join(primed)}.")
    return parts


def _id(use: dict[str, Any]) -> str:
    if use["ids"] == 1:
        return str(use["first_id"])
    return f"{use['first_id']}+" * bool(use["first_id"]) + f"{use['per'][0]}%{use['ids']}"


def _named(use: dict[str, Any], ids: str) -> str:
    return f"{CROSS_CORE if use['cross_core'] else use['from'] + '->' + use['to']}[{ids}]"
