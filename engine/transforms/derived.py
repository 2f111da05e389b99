"""Defines the result of a transform: a graph, with the device that each of its ops was made for."""

from collections.abc import Mapping
from typing import NamedTuple

from streamplan.models.graph import Graph


class Derived(NamedTuple):
    graph: Graph
    """Its graph order is a good order to run in."""
    device_of: Mapping[str, int]
    """For each op's name, the hardware's number of the device that it was made for. These are not pins."""
