"""The stages of GE's compilation that `Graph.ge_stage` names."""

BEFORE_STREAMS, AFTER_STREAMS = "before stream assignment", "after stream assignment"
"""All that the content tells of a file that was renamed."""

BUILD = "Build"
AT_PASS = "RunCustomPass_BeforeAssignLogicStream"
DYNAMIC = ", dynamic shapes"
"""Follows the stage of a graph that has open dimensions."""


def is_at_stream_pass(stage: str) -> bool:
    """Whether the dump has the nodes that a custom stream pass will see. `PreRunAfterBuild` is `Build` again."""
    return stage.removesuffix(DYNAMIC) in (AT_PASS, BUILD, "PreRunAfterBuild", AFTER_STREAMS)
