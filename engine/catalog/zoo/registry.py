"""Looks up the zoo's models by name, and builds their graphs."""

from collections.abc import Mapping

from streamplan.catalog.zoo import experts, inception, llama, nasnet, random_graphs, recommenders, resnet, transformers
from streamplan.catalog.zoo.builder import Builder
from streamplan.catalog.zoo.model import ZooModel, folded
from streamplan.formats.documents import reading
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.graph import Graph

PREFIX = "zoo:"
_FAMILIES = (resnet, inception, nasnet, transformers, llama, experts, recommenders, random_graphs)
_MODELS: list[ZooModel] = [model for family in _FAMILIES for model in family.MODELS]
_BY_NAME = {folded(name): model for model in _MODELS for name in (model.name, *model.aliases)}


def zoo_names() -> list[str]:
    """List the models that `zoo:NAME` can name, each once."""
    return [model.name for model in _MODELS]


def zoo_dims(name: str) -> Mapping[str, int]:
    """Return the dimensions that a model takes, with their defaults."""
    return dict(zoo_model(name).defaults)


def is_zoo(source: str) -> bool:
    return source[: len(PREFIX)].lower() == PREFIX


def zoo_model(name: str) -> ZooModel:
    """Look up a model by its name or an alias, with or without `zoo:`."""
    name = name[len(PREFIX) :] if is_zoo(name) else name
    wanted = folded(name)
    if wanted in _BY_NAME:
        return _BY_NAME[wanted]
    begun = [known for known in zoo_names() if wanted and folded(known).startswith(wanted)]
    if begun:
        advice = f"did you mean {listing(begun, ' or ')}?"
    else:
        advice = suggestion(name, zoo_names(), f"its models are {listing(zoo_names(), most=30)}")
    raise InputError(f"the zoo has no model {quote(name)}; {advice}")


def zoo_graph(name: str, dims: Mapping[str, int]) -> Graph:
    """Build a model's graph. Its ops have their work, and no durations yet."""
    model = zoo_model(name)
    builder = Builder()
    with reading(f"{PREFIX}{model.name}"):
        sizes = model.dims(dims)
        model.build(builder, **sizes)
    return builder.graph(model.name, {"zoo": model.name, "dims": sizes})
