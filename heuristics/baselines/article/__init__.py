"""The method of the GE team's article on multi-stream scheduling of static graphs, one step a module."""
