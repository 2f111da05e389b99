"""The sweep over device counts: map the graph, then plan the streams of each device."""
