"""Generates graphs from the dimensions of well-known architectures."""

from streamplan.catalog.zoo.registry import PREFIX, is_zoo, zoo_dims, zoo_graph, zoo_model, zoo_names

__all__ = ["PREFIX", "is_zoo", "zoo_dims", "zoo_graph", "zoo_model", "zoo_names"]
