"""The `recipe` export: a short page of changes to make to the model's source by hand, with what each is worth."""

from streamplan.exporters.recipe.finding import find_recipe
from streamplan.exporters.recipe.page import page
from streamplan.exporters.request import Exported, ExportRequest, Simplified


def export(job: ExportRequest) -> Exported:
    recipe = find_recipe(job)
    return Simplified(page(job, recipe).encode(), recipe.stages[-1].plan, recipe.stages[-1].verdict)
