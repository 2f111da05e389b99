"""The data model (graphs, hardware, plans and requests), and the simulator and checker that judge a plan."""
