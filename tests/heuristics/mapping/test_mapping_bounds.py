"""The plain bounds over several devices, by hand."""

from random_graphs import chain

from streamplan import Device, Graph, Hardware, Link, Op, Request
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.problem import MappingProblem

UNEQUAL = Hardware(link=Link(1), devices={1: Device(speed=3)})


def bounds(graph, hardware=UNEQUAL, **options):
    return MappingBounds(MappingProblem.of(graph, hardware, Request(**options), [0, 1]))


def test_the_work_is_shared_among_the_fastest_devices():
    loose = bounds(Graph([Op(str(at), 300) for at in range(12)]))
    assert (loose.within(1, 1), loose.within(2, 1), loose.within(2, 3)) == (1200, 900, 300)


def test_a_chain_bounds_the_latency_but_not_the_period():
    equal = Hardware(link=Link(1))
    assert bounds(chain(4), equal).within(2, 1) == 4000
    assert bounds(chain(4), equal, objective="throughput").within(2, 1) == 2000
