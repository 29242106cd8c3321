"""One loop that trains every model, and the runs that it saves."""

from mtut.training.device import choose_device
from mtut.training.inputs import collate, prepare
from mtut.training.loop import train
from mtut.training.recipes import MODELS, Recipe, recipe_for
from mtut.training.runs import Run, load_run

__all__ = [
    "MODELS",
    "Recipe",
    "Run",
    "choose_device",
    "collate",
    "load_run",
    "prepare",
    "recipe_for",
    "train",
]
