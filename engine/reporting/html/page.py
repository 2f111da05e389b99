"""Fills a template. Users' text is escaped in the markup and in the data, and only our own scripts may run."""

import base64
import functools
import hashlib
import json
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

_SCRIPTS = (
    "drawing.js",
    "run.js",
    "details.js",
    "viewport.js",
    "timeline.js",
    "graph.js",
    "charts.js",
    "keys.js",
    "main.js",
)
_PARTS = "batch", "lead", "methods", "overview", "devices", "late", "drift", "sweep", "memory", "explanation"
"""A page may lack any of these."""


def fill(template: str, *, data: dict[str, Any] | None = None, **values: Any) -> bytes:
    """Render a template. A page without `data` has no charts, and carries no script."""
    scripts = () if data is None else _scripts()
    hashes = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes) or "'none'"
    policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
    page = _templates().get_template(template)
    return page.render(
        policy=Markup(policy),
        style=Markup(_asset("report.css")),
        scripts=map(Markup, scripts),
        data=data,
        data_json=Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")),
        **(dict.fromkeys(_PARTS) | values),
    ).encode(errors="backslashreplace")


def _asset(name: str) -> str:
    return (files("streamplan.reporting.html") / "assets" / name).read_text(encoding="utf-8")


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FunctionLoader(_asset)
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)


@functools.cache
def _scripts() -> tuple[str, str]:
    library = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    return library, "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
