"""Lists the merges that a plan made and those that it declined, with their simulated figures."""

from streamplan.driver.scoreboard import Entry
from streamplan.driver.strategy.fusion.trials import NONE, Trials
from streamplan.models.result import Fusion, Merge
from streamplan.transforms.fusion.build import fused_names
from streamplan.transforms.fusion.chains import FusedOps


def account_of(trials: Trials, best: Entry) -> Fusion:
    chains, prices, graph = trials.chains, trials.prices, trials.board.graph
    tried = sorted(
        ((ns, choice) for choice, ns in dict(trials.values_ns).items() if ns is not None), key=lambda pair: pair[0]
    )

    def merge(run: FusedOps, fused_ns: int | None, other_ns: int | None, op: str | None, reason: str | None) -> Merge:
        ops = [graph.ops[at] for at in run]
        gaps = max(0, sum(one.duration_ns > 0 for one in ops) - 1)
        apart_ns = sum(one.duration_ns for one in ops) + gaps * prices.hardware.kernel_gap_ns
        return Merge(tuple(one.name for one in ops), apart_ns, fused_ns, other_ns, op, reason)

    runs, joint_from = chains.runs(best.merges), {joint[0]: at for at, joint in enumerate(chains.joints)}
    merged = []
    for run, name in zip(runs, fused_names(graph, runs), strict=True):
        joints = frozenset(joint_from[op] for op in run[:-1] if op in joint_from)
        other_ns = next((value_ns for value_ns, choice in tried if not joints <= choice), None)
        merged.append(merge(run, prices.fused(run)[0].duration_ns, other_ns, name, None))
    declined = []
    for at in sorted(trials.all - best.merges):
        other_ns = next((value_ns for value_ns, choice in tried if at in choice), None)
        if other_ns is None:
            was_tried = any(at in choice for choice in dict(trials.values_ns))
            reason = "no plan was found with it" if was_tried else "the limit came before it was tried"
        else:
            reason = "the best plan found with it is " + ("slower" if other_ns > best.value_ns else "no better")
        joint = chains.joints[at]
        declined.append(merge(joint, prices.fused(joint)[0].duration_ns, other_ns, None, reason))
    declined += [merge(run, None, None, None, reason) for run, reason in chains.barred]
    unfused_ns = trials.values_ns.get(NONE, None if best.merges else best.value_ns)
    return Fusion(prices.launch_ns, prices.gb_s, unfused_ns, tuple(merged), tuple(declined))
