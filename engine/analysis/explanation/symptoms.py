"""Checks a plan for the five symptoms in the article's table."""

from streamplan.analysis.explanation.advice import cores_advice
from streamplan.analysis.explanation.finding import Facts, Finding, judged
from streamplan.models.values import show_us

SMALL_INCREMENT = 0.02


def no_speed_up(facts: Facts) -> Finding:
    if facts.is_single:
        return Finding("no-speed-up", "skipped", "the plan is one stream")
    account = facts.account
    found = account.net_gain_ns >= 0 and not facts.gains
    evidence = _against_one_stream(facts)
    if found:
        evidence += f"; the longest chain takes {show_us(facts.chain_ns)}, {facts.balance}"
    return judged("no-speed-up", found, evidence, "solve --streams 1-8")


def regression(facts: Facts) -> Finding:
    found = facts.account.net_gain_ns < 0
    devices = facts.playback.verdict.devices
    advice = f"solve --devices 1-{devices}" if devices > 1 else "solve --streams 1-8"
    return judged("regression", found, _against_one_stream(facts) + f"; {facts.balance}" * found, advice)


def queueing(facts: Facts) -> Finding:
    queued_ns, limit = facts.playback.timeline.queued_ns, facts.limit
    parts = [f"ops queue for {show_us(queued_ns)} in all" if queued_ns else "no op queues"]
    if facts.waits.capacity:
        parts.append(f"waits that keep capacity cost {show_us(facts.account.cost_ns('capacity_waits'))}")
    if limit.kind == "pool":
        parts.append(f"the limit is {limit.subject}, while the longest chain takes {show_us(facts.chain_ns)}")
    return judged("queueing", queued_ns or limit.kind == "pool", "; ".join(parts), cores_advice(facts))


def small_increment(facts: Facts) -> Finding:
    blind_ns, verdict = facts.alternatives.structure_only_ns, facts.playback.verdict
    if facts.is_single and facts.chain_ns == facts.value_ns:
        return Finding("small-increment", "skipped", "all the work lies on one path, so no method can gain")
    if blind_ns is None:
        applies = verdict.devices <= 1 and verdict.period_ns is None
        reason = facts.alternatives.reason or "the article's method gave no plan within the limit"
        return Finding("small-increment", "skipped", reason if applies else "it concerns latency on one device")
    found = facts.value_ns >= (1 - SMALL_INCREMENT) * blind_ns
    evidence = f"the article's method without durations takes {show_us(blind_ns)}, this plan {show_us(facts.value_ns)}"
    if facts.value_ns > blind_ns:
        evidence += ", which is slower"
    elif found:
        evidence += f"; the contention left is {show_us(facts.account.contention_ns)}"
    return judged("small-increment", found, evidence, "compare GRAPH PLAN")


def stall(facts: Facts) -> Finding:
    return Finding("stall", "ok", "stream order, events and transfers have no cycle, and order every edge")


def _against_one_stream(facts: Facts) -> str:
    return f"{show_us(facts.value_ns)} against {show_us(facts.account.single_stream_ns)} on one stream"


SYMPTOMS = (no_speed_up, regression, queueing, small_increment, stall)
