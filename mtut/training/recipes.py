"""The models by name, and how each preset trains them."""

import inspect
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from mtut import MtutError, config
from mtut.hmc import HMC
from mtut.model import Model
from mtut.ngd import NGDTransformer

MODELS: dict[str, type[Model]] = {"hmc": HMC, "ngd": NGDTransformer}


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


PLAIN_ADAM: dict[str, Any] = {
    "one_cycle": False,
    "smoothing": 0.0,
    "weight_decay": 0.0,
    "beta_2": 0.999,
    "clip": None,
}
RECIPES = {
    ("hmc", "smoke"): Recipe(epochs=12, rate=1e-2, settings={"width": 16, "layers": 2, "residual": True}),
    ("hmc", "laptop"): Recipe(
        epochs=36, min_steps=4000, rate=1e-2, copies=1, settings={"width": 64, "layers": 2, "residual": True}
    ),
    # Hajij et al. give no width, batch size or amount of stretch.
    ("hmc", "paper"): Recipe(
        epochs=40, rate=5e-3, **PLAIN_ADAM, settings={"layers": 2, "activation": "tanh", "stretch": 0.1}
    ),
}
# With the leeway of 1.5, these working sizes keep a mesh to the paper's 2,048 to 8,192 vertices.
NGD_PAPER: dict[str, Any] = PLAIN_ADAM | {"rate": 8e-4, "faces": (6144, 10922), "copies": 1, "threads": None}
RECIPES |= {
    ("ngd", "smoke"): Recipe(epochs=3, rate=5e-3, copies=1, settings={"width": 16, "keep": 2, "local_layers": 1}),
    ("ngd", "laptop"): Recipe(epochs=30, min_steps=4000, copies=1),
    ("ngd", "paper"): Recipe(
        epochs=100, **NGD_PAPER, settings={"width": 128, "keep": 8, "up_pooling": "kept", "noise": 0.0}
    ),
}
# What changes when the task is to segment.
TO_SEGMENT: dict[str, Any] = {"faces": (100, 3000), "smoothing": 0.0}
SEGMENTING: dict[tuple[str, str], dict[str, Any]] = {
    ("hmc", "laptop"): TO_SEGMENT | {"copies": 8, "batch_size": 2, "epochs": 20, "min_steps": 1000},
    ("ngd", "laptop"): TO_SEGMENT
    | {"copies": 8, "batch_size": 2, "epochs": 36, "min_steps": 1400, "votes": 7}
    | {"settings": {"spin_radius": 0.12, "noise": 0.1}},
    ("ngd", "paper"): {"epochs": 50, "beta_1": 0.92},
}
OWN_MODEL = {
    "smoke": Recipe(epochs=3),
    "laptop": Recipe(min_steps=1000, copies=1),
    "paper": Recipe(epochs=200, threads=None),
}


def model_class(model: str | type[Model]) -> type[Model]:
    if isinstance(model, str) and model not in MODELS:
        raise MtutError(f"unknown model {model!r}: choose from {', '.join(MODELS)}")
    return MODELS[model] if isinstance(model, str) else model


def model_name(model: type[Model]) -> str:
    """The name that a run records: ours, or for a reader's own model that of its class."""
    return next((name for name, known in MODELS.items() if known is model), model.__name__)


def recipe_for(model: str | type[Model], preset: str | None = None, segment: bool = False, **changes: Any) -> Recipe:
    """A preset's recipe with `changes` to its fields or the model's settings, and defaults spelt out."""
    kind, preset = model_class(model), config.preset(preset)
    name = next((name for name, known in MODELS.items() if issubclass(kind, known)), "")
    recipe = RECIPES.get((name, preset), OWN_MODEL[preset])
    if segment and not kind.segments:
        able = ", ".join(name for name, known in MODELS.items() if known.segments)
        raise MtutError(f"{model_name(kind)} only classifies; to segment, choose from {able}")
    if segment:
        recipe = replace(recipe, **SEGMENTING.get((name, preset), TO_SEGMENT))
    arguments = list(inspect.signature(kind).parameters.values())[1:]  # all but the task
    settings = {a.name: recipe.settings.get(a.name, a.default) for a in arguments if a.default is not a.empty}
    options = [option.name for option in fields(Recipe) if option.name != "settings"]
    if unknown := changes.keys() - {*options, *(argument.name for argument in arguments)}:
        raise MtutError(f"unknown setting {unknown.pop()!r}: choose from {', '.join([*options, *settings])}")
    changes = {key: value.item() if isinstance(value, np.generic) else value for key, value in changes.items()}
    if isinstance(changes.get("faces"), int):
        changes["faces"] = (changes["faces"],) * 2
    if "epochs" in changes:
        changes = {"min_steps": 0} | changes
    settings |= {key: changes.pop(key) for key in list(changes) if key not in options}
    recipe = replace(recipe, **changes, settings=settings)
    for option in ("epochs", "batch_size", "rate"):
        if not getattr(recipe, option) > 0:
            raise MtutError(f"{option} must be above 0, not {getattr(recipe, option)}")
    return recipe
