"""The choice of GE's multi-stream option, in words and as a table."""

from streamplan.heuristics.baselines.ge_options import DEFAULT, WEIGHTED
from streamplan.models.result import GeChoice, Result
from streamplan.models.values import counted, show_us
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_us, percent, times

ATC_FLAG = "--multi_stream_parallel_mode"
SESSION_OPTION = "ge.autoMultistreamParallelMode"
SMALL_GAIN = 1.01
_SINCE = {"cv": "8.5", "LoadBalance": "9.1", "MainStream": "9.1", WEIGHTED: "9.2"}
"""The first release of CANN whose sessions take each strategy. ATC has the flag from 9.2."""


def tables(result: Result) -> list[Table]:
    """Return the table of the candidates to measure, if there is more than one."""
    choice = result.ge_choice
    if choice is None or len(choice.candidates) < 2:
        return []
    header = ["worth measuring", "makespan us", "over default", "streams", "events"]
    rows = [
        [one.option, in_us(one.makespan_ns), times(_gain(choice, one.makespan_ns)), str(one.streams), str(one.events)]
        for one in choice.candidates
    ]
    return [Table([header, *rows], header[1:], 0)]


def findings(result: Result) -> list[str]:
    """Say what was tried, what the best value needs, and what a pass would gain beyond it."""
    choice, option = result.ge_choice, result.ge_option
    if choice is None or option is None:
        return []
    tried = f"GE's option gives {counted(choice.plans, 'distinct plan')} within these caps"
    if not choice.complete:
        tried = f"There was time for only {counted(choice.plans, 'plan')} of GE's option; raise --time-limit for all"
    lines = [f"{tried}. The bound and the status speak of every plan that a custom stream pass could make."]
    if choice.chip_supported is False:
        lines.append(f"This chip does not support {ATC_FLAG}, by ATC's manual.")
    elif option != str(DEFAULT):
        lines += _needs(choice, option)
        if (_gain(choice, result.makespan_ns or 0) or SMALL_GAIN) < SMALL_GAIN:
            lines.append("The gain is under 1%, too little to be sure of; keep the default unless you measure it.")
    return [*lines, *_pass_gain(result, choice)]


def verdict(result: Result) -> str:
    """Give the flag in one line."""
    choice, makespan_ns = result.ge_choice, result.makespan_ns
    assert choice is not None and makespan_ns is not None
    head = "Verdict so far" if result.interrupted or not choice.complete else "Verdict"
    figures = f"{show_us(makespan_ns)} simulated on {counted(result.streams or 0, 'stream')}"
    if result.ge_option == str(DEFAULT):
        return f"{head}: keep GE's default, so leave out {ATC_FLAG}. {figures}."
    if gain := _gain(choice, makespan_ns):
        figures += f", {times(gain)} as fast as GE's default"
    if choice.chip_supported is False:
        return f"{head}: not supported on this chip. If it were, {ATC_FLAG}={result.ge_option} would take {figures}."
    variable = "MINIDAG_PROFILING_PATH=OP_SUMMARY.csv " if str(result.ge_option).startswith(WEIGHTED) else ""
    return f"{head}: compile with `{variable}atc {ATC_FLAG}={result.ge_option}`. {figures}."


def _gain(choice: GeChoice, makespan_ns: int) -> float | None:
    default = next((one for one in choice.candidates if one.option == str(DEFAULT)), None)
    return default.makespan_ns / makespan_ns if default and makespan_ns else None


def _needs(choice: GeChoice, option: str) -> list[str]:
    lines = [
        "ATC has the flag from CANN 9.2, as a debug feature for recommendation networks. "
        f"A GE session takes {SESSION_OPTION}={option} from CANN {_SINCE[option.partition(':')[0]]}; "
        "torchair passes on its config's ge_config.multistream_parallel_mode."
    ]
    if choice.chip_supported is None:
        lines.append("The hardware is no Ascend preset. The option is for 910, 310P, A2, A3 and 950, not 310 or 310B.")
    if any(one.option.startswith(WEIGHTED) for one in choice.candidates):
        lines.append(
            f"To compile with {WEIGHTED}, set MINIDAG_PROFILING_PATH to an op_summary_*.csv with a column Block Num; "
            "without one, GE keeps one stream. Unset it for LoadBalance and MainStream, which it overrides."
        )
    return lines


def _pass_gain(result: Result, choice: GeChoice) -> list[str]:
    makespan_ns, bound_ns = result.makespan_ns, result.lower_bound_ns
    if not choice.pass_ns or makespan_ns is None:
        return []
    if result.status == "optimal":
        return ["A custom stream pass would gain nothing: no plan of fixed order within these caps is faster."]
    limit = f"; none can gain more than {percent(result.gap)}" if bound_ns else ""
    if choice.pass_ns == makespan_ns:
        return [f"No custom stream pass was found that gains anything beyond this{limit}."]
    gain = f"{show_us(choice.pass_ns)} simulated, a further {times(makespan_ns / choice.pass_ns)}"
    return [f"A custom stream pass would take {gain}{limit}. To make one, solve GE's dump with --for ge-pass."]
