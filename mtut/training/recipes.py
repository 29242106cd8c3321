"""The models by name, and the recipe that trains one."""

import inspect
import math
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from mtut import MtutError, config
from mtut.experts import AttWalk, MeshCNN, MeshFormer, MeshNet, MeshWalker, PDMeshNet
from mtut.hmc import HMC
from mtut.model import Model
from mtut.ngd import NGDTransformer
from mtut.training.presets import CLASSIFYING, OWN_MODEL, SEGMENTING, TO_SEGMENT
from mtut.training.schedules import SCHEDULES, one_cycle

MODELS: dict[str, type[Model]] = {
    "hmc": HMC,
    "ngd": NGDTransformer,
    "meshcnn": MeshCNN,
    "meshwalker": MeshWalker,
    "attwalk": AttWalk,
    "meshnet": MeshNet,
    "pdmeshnet": PDMeshNet,
    "meshformer": MeshFormer,
}


@dataclass(frozen=True)
class Recipe:
    """How to train, with AdamW. `settings` are the model's own arguments."""

    epochs: int = 30
    min_steps: int = 0  # a small set gets more epochs, to reach this many updates
    batch_size: int = 4
    rate: float = 3e-3
    one_cycle: bool = True  # warm up to `rate`, then anneal; else keep it constant
    smoothing: float = 0.1  # label smoothing
    weight_decay: float = 0.05
    beta_1: float = 0.9  # Adam's momentum
    beta_2: float = 0.99  # how slowly Adam forgets the gradient's size
    clip: float | None = 1.0  # the largest gradient norm
    faces: tuple[int, int] = (100, 1000)  # the least and the greatest working size
    copies: int = 0  # remeshed copies of each training mesh
    votes: int = 0  # to predict, logits are averaged with those of this many seeded training samples
    threads: int | None = 1  # torch's CPU threads; None leaves them alone
    settings: dict[str, Any] = field(default_factory=dict)
    schedule: str | None = None  # one of `SCHEDULES`, in place of one cycle or a constant rate

    def length(self, meshes: int) -> tuple[int, int]:
        """The batches in an epoch, and the epochs."""
        batches = math.ceil(meshes / self.batch_size)
        return batches, max(self.epochs, math.ceil(self.min_steps / batches))

    def rate_at(self, step: int, batches: int, epochs: int) -> float:
        """The learning rate after `step` updates, in a run of `epochs` of `batches` each."""
        if self.schedule:
            return self.rate * SCHEDULES[self.schedule](step, step / batches, epochs)
        return self.rate * (one_cycle((step + 0.5) / (epochs * batches)) if self.one_cycle else 1)


R = TypeVar("R", bound=Recipe)


def model_class(model: str | type[Model]) -> type[Model]:
    if isinstance(model, str) and model not in MODELS:
        raise MtutError(f"unknown model {model!r}: choose from {', '.join(MODELS)}, mme")
    return MODELS[model] if isinstance(model, str) else model


def model_name(model: type[Model]) -> str:
    """The name that a run records: ours, or for a reader's own model that of its class."""
    return next((name for name, known in MODELS.items() if known is model), model.__name__)


def recipe_for(model: str | type[Model], preset: str | None = None, segment: bool = False, **changes: Any) -> Recipe:
    """A preset's recipe with `changes` to its fields or the model's settings, and defaults spelt out."""
    kind, preset = model_class(model), config.preset(preset)
    name = next((model_name(parent) for parent in kind.__mro__ if parent in MODELS.values()), "")
    wanted, skill, other = ("segment", "segments", "classifies") if segment else ("classify", "classifies", "segments")
    if not getattr(kind, skill):
        able = ", ".join(name for name, known in MODELS.items() if getattr(known, skill))
        raise MtutError(f"{model_name(kind)} only {other}; to {wanted}, choose from {able}")
    chosen = CLASSIFYING.get((name, preset), {}) if name else OWN_MODEL[preset]
    if segment:
        chosen = chosen | TO_SEGMENT | SEGMENTING.get((name, preset), {})
    return changed(Recipe, kind, chosen, changes)


def changed(form: type[R], model: type[Model], chosen: dict[str, Any], changes: dict[str, Any]) -> R:
    """A recipe of this `form`, from a preset's `chosen` options and a user's `changes`, which are checked."""
    arguments = list(inspect.signature(model).parameters.values())[1:]  # all but the task
    settings = {a.name: chosen.get(a.name, a.default) for a in arguments if a.default is not a.empty}
    options = [option.name for option in fields(form) if option.name != "settings"]
    if unknown := changes.keys() - {*options, *(argument.name for argument in arguments)}:
        raise MtutError(f"unknown setting {unknown.pop()!r}: choose from {', '.join([*options, *settings])}")
    changes = {key: value.item() if isinstance(value, np.generic) else value for key, value in changes.items()}
    if isinstance(changes.get("faces"), int):
        changes["faces"] = (changes["faces"],) * 2
    if "epochs" in changes:
        changes = {"min_steps": 0} | changes
    settings |= {key: value for key, value in changes.items() if key not in options}
    recipe = form(**{key: value for key, value in (chosen | changes).items() if key in options}, settings=settings)
    for a in arguments:
        if (
            model in MODELS.values()
            and isinstance(a.default, tuple)
            and not (isinstance(settings[a.name], tuple | list) and settings[a.name])
        ):
            raise MtutError(f"{a.name} must be a list with a number for each layer, such as {list(a.default)}")
    for option in ("epochs", "batch_size", "rate", "gate_rate", "imitation_rate", "imitation_meshes"):
        if getattr(recipe, option, None) is not None and not getattr(recipe, option) > 0:
            raise MtutError(f"{option} must be above 0, not {getattr(recipe, option)}")
    if recipe.schedule and recipe.schedule not in SCHEDULES:
        raise MtutError(f"unknown schedule {recipe.schedule!r}: choose from {', '.join(map(repr, SCHEDULES))}")
    return recipe
