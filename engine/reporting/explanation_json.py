"""Converts an explanation to one JSON document, in microseconds."""

from dataclasses import asdict
from typing import Any

from streamplan.analysis.explanation import Explanation
from streamplan.formats.result_json import in_us, verdict_to_json
from streamplan.reporting import drift
from streamplan.reporting.waits import to_json as wait_to_json

TERMS = ("overlap", "device_speeds", "transfers", "synchronisation", "stream_management", "contention", "net_gain")


def to_json(explanation: Explanation) -> dict[str, Any]:
    """Return the fields of `check --json`, with those of the explanation."""
    document = verdict_to_json(explanation.verdict)
    findings = [
        asdict(finding) | {"title": finding.title, "kind": "symptom" if finding.is_symptom else "checklist"}
        for finding in explanation.findings
    ]
    account, limit, waits, tried = explanation.account, explanation.limit, explanation.waits, explanation.alternatives
    if account is None or limit is None or waits is None or tried is None:
        return document | {"findings": findings}
    path = explanation.critical_path
    rest = {
        "durations": explanation.durations,
        "single_stream_ns": account.single_stream_ns,
        "original_single_stream_ns": explanation.original_single_stream_ns,
        "broken_promise": explanation.broken_promise,
        "account": {f"{term}_ns": getattr(account, f"{term}_ns") for term in TERMS} | {"ladder": account.rungs},
        "limit": limit,
        "floors": explanation.floors,
        "critical_path": path
        and asdict(path) | {"longest": tuple({"name": name, "duration_ns": ns} for name, ns in path.longest)},
        "recorded_bound_ns": explanation.recorded_bound_ns,
        "waits": waits,
        "late_ops": tuple(map(wait_to_json, explanation.late_ops)),
        "chain": tuple(map(wait_to_json, explanation.chain)),
        "speedups": {"factor": 2, "ops": explanation.op_speedups, "types": explanation.type_speedups},
        "what_if": {"control_ns": tried.control_ns, "reason": tried.reason, "changes": tried.what_ifs},
        "findings": findings,
    }
    return document | dict(in_us(rest)) | ({"drift": drift.to_json(explanation.drift)} if explanation.drift else {})
