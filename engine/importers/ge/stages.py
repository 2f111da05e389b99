"""Finds the stage of compilation at which a dump was taken. GE writes it only in the file's name."""

import re
from pathlib import PurePath

from streamplan.importers.ge.nodes import Dump
from streamplan.models.ge_stages import AFTER_STREAMS, AT_PASS, BEFORE_STREAMS, BUILD


def stage_of(dump: Dump, where: str) -> str:
    name = re.sub(r"( ?\([0-9]+\))?(\.\w+)*$", "", PurePath(where).name)
    if AT_PASS in name:
        return AT_PASS
    if name.rpartition("_")[2] == BUILD:
        return BUILD
    if match := re.fullmatch(r"ge_(?:proto|onnx)_[0-9]{5,}_(?:graph_[0-9]+_)?(\w+)", name):
        return match[1]
    return AFTER_STREAMS if any(node.stream_id for nodes in dump.values() for node in nodes) else BEFORE_STREAMS
