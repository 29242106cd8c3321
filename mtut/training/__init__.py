"""One loop that trains every model, and the runs that it saves."""

from mtut.batches import collate
from mtut.training.comparison import compare, experts_of, gate_weights
from mtut.training.device import choose_device
from mtut.training.folds import cross_validate
from mtut.training.inputs import prepare
from mtut.training.loop import train
from mtut.training.mixing import train_mixture
from mtut.training.recipes import MODELS, Recipe, recipe_for
from mtut.training.runs import Run, load_run
from mtut.training.search import descriptors, retrieve, score_retrieval

__all__ = [
    "MODELS",
    "Recipe",
    "Run",
    "choose_device",
    "collate",
    "compare",
    "cross_validate",
    "descriptors",
    "experts_of",
    "gate_weights",
    "load_run",
    "prepare",
    "recipe_for",
    "retrieve",
    "score_retrieval",
    "train",
    "train_mixture",
]
