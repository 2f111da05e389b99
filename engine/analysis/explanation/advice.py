"""Chooses the advice of a finding, within what the plan's target runtime supports."""

from dataclasses import replace

from streamplan.analysis.explanation.finding import Facts, Finding
from streamplan.analysis.playback import Playback
from streamplan.models.limits import MAX_DEVICES
from streamplan.models.targets import GE_OPTION, target_named


def cores_advice(facts: Facts) -> str:
    """Suggest the command that could let more ops share a pool."""
    request = facts.playback.plan.request
    if not any(op.modes for op in facts.playback.graph.ops):
        return "solve --estimate-modes"
    if request is None or not request.core_limits:
        return "solve --core-limits"
    devices, hardware = facts.playback.verdict.devices, facts.playback.hardware
    has_another = hardware.link_between(0, devices) and hardware.has_device(devices) and devices < MAX_DEVICES
    return f"solve --devices 1-{devices + 1}" if has_another else "solve --time-limit 60"


def restricted_to_target(finding: Finding, playback: Playback) -> Finding:
    """Adapt or drop advice that `solve` would refuse beside the plan's own options."""
    request, advice = playback.plan.request, finding.advice
    if request is None or advice is None:
        return finding
    if request.order == "fixed" and "--capacity" in advice:
        advice += " --order free"
    if request.target == GE_OPTION and ("--time-limit" in advice or "--keep-streams" in advice):
        why = "; GE's option cannot make such a plan, but a custom pass may" * (finding.status == "found")
        return replace(finding, evidence=finding.evidence + why, advice=None)
    if request.target is not None:
        can = target_named(request.target)
        limits_cores = can.limits_cores_on(playback.hardware)
        able = {
            "--order": not can.fixed_order,
            "--devices": can.several_devices,
            "--core-limits": limits_cores,
            "--estimate-modes": limits_cores,
        }
        if not all(able.get(word, True) for word in advice.split()):
            why = f"; --for {request.target} rules out {advice}" * (finding.status == "found")
            return replace(finding, evidence=finding.evidence + why, advice=None)
    return replace(finding, advice=advice)
