"""Names the files in a batch's folder, relative to it."""

from pathlib import Path

PLANS, REPORTS, RECORDS = "plans", "reports", ".streamplan"
INDEX, LOCK = "index.html", f"{RECORDS}/lock"
SUMMARIES = "summary.csv", "summary.json"


def plan_path(stem: str, ending: str) -> str:
    return f"{PLANS}/{Path(stem + ending).name}"


def report_path(stem: str) -> str:
    return f"{REPORTS}/{stem}.html"
