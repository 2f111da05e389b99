"""`compare`, which runs several methods on one graph."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Unpack, cast

from streamplan.analysis.difference import differences, playbacks_of
from streamplan.api.options import Options, request_of, supported_by_target
from streamplan.driver.comparison import COMPILERS_ROW, Comparison, compare_methods, default_methods
from streamplan.driver.solve import Progress
from streamplan.loading.pass_sources import require_source_for
from streamplan.loading.plans import compilers_plan
from streamplan.loading.recall import as_plan, load_for, recalled_reading, recalled_rules
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.targets import GE_OPTION
from streamplan.models.usage import OVER_MEMORY
from streamplan.reporting.notebook import drawable


def compare(
    graph: Graph | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    methods: Iterable[str] | None = None,
    plans: Mapping[str, Plan | FilePath] | None = None,
    progress: Callable[[Progress], None] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Run each method, all by default, and score each of your own `plans`; each gives one row.

    Each method gets the limit to itself. One that cannot take the graph says so in its row.
    """
    given = {name: as_plan(plan) for name, plan in (plans or {}).items()}
    options = cast(Options, recalled_rules(given.values(), options))
    asked = Request(**options)
    if asked.target == GE_OPTION:
        raise InputError("--for ge-option takes only GE's own plans, which `solve` ranks; compare with --order fixed")
    require_source_for(asked.target, graph)
    names = [methods] if isinstance(methods, str) else default_methods(asked) if methods is None else methods
    requests = [
        request_of(options | {"method": name, "solver": asked.solver if name == "milp" else None})
        for name in dict.fromkeys(names)
    ]
    reading = recalled_reading(graph, given.values(), {"hardware": hardware})
    plans_given = list(given.values())
    if compilers := compilers_plan(graph):
        given.setdefault(COMPILERS_ROW, compilers)
    graph, hardware = load_for(plans_given, graph, reading)
    asked, *requests = (supported_by_target(request, hardware, options) for request in (asked, *requests))
    comparison = compare_methods(graph, hardware, requests, given, asked, progress)
    rows = (replace(row, plan=row.plan and drawable(row.plan, graph, hardware)) for row in comparison.methods)
    fitting = [row for row in comparison.methods if row.status != OVER_MEMORY and not comparison.interrupted]
    return replace(comparison, methods=tuple(rows), differences=differences(playbacks_of(fitting, graph, hardware)))
