"""Training, saving and using any model. Start with `loop.py`; `docs/architecture.md` has a map of the rest."""

from mtut.batches import collate
from mtut.training.comparison import compare, experts_of, gate_weights
from mtut.training.crossval import cross_validate
from mtut.training.devices import choose_device
from mtut.training.dispatch import train, train_mixture
from mtut.training.preprocess import prepare
from mtut.training.recipes import MODELS, Recipe, recipe_for
from mtut.training.record import Record
from mtut.training.retrieval import descriptors, retrieve, score_retrieval
from mtut.training.run import Run, load_run
