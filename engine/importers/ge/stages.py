"""The stage of compilation at which a dump was taken. GE writes it only in the file's name."""

import re
from pathlib import PurePath

from streamplan.importers.ge.nodes import Dump

BEFORE_STREAMS, AFTER_STREAMS = "before stream assignment", "after stream assignment"
"""All that the content tells of a file that was renamed."""

BUILD = "Build"
DYNAMIC = ", dynamic shapes"
"""Follows the stage of a graph that has open dimensions."""

_AT_PASS = "RunCustomPass_BeforeAssignLogicStream"


def stage_of(dump: Dump, where: str) -> str:
    name = re.sub(r"( ?\([0-9]+\))?(\.\w+)*$", "", PurePath(where).name)
    if _AT_PASS in name:
        return _AT_PASS
    if name.rpartition("_")[2] == BUILD:
        return BUILD
    if match := re.fullmatch(r"ge_(?:proto|onnx)_[0-9]{5,}_(?:graph_[0-9]+_)?(\w+)", name):
        return match[1]
    return AFTER_STREAMS if any(node.stream_id for nodes in dump.values() for node in nodes) else BEFORE_STREAMS


def is_at_stream_pass(stage: str) -> bool:
    """Whether the dump has the nodes that a custom stream pass will see. `PreRunAfterBuild` is `Build` again."""
    return stage.removesuffix(DYNAMIC) in (_AT_PASS, BUILD, "PreRunAfterBuild", AFTER_STREAMS)
