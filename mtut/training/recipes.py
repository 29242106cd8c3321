"""A recipe says how to train a model. It starts from a preset in `presets.toml`, and takes the user's changes."""

import inspect
import math
import pkgutil
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mtut import MtutError, check_choice, config
from mtut.layers.side_inputs import WithSideInputs
from mtut.mesh import MAX_FACES
from mtut.mme import Mixture, WalkGate
from mtut.mme.losses import DIVERGENCES
from mtut.mme.rewards import REWARDS
from mtut.mme.voxels import ConvolutionGate, DenseGate
from mtut.model import Model, Task
from mtut.registry import MIXTURE, NETWORKS
from mtut.tasks import CLASSIFICATION, SEGMENTATION

MODELS: dict[str, type[Model]] = {name: pkgutil.resolve_name(path) for name, path in NETWORKS.items()}
GATES: dict[str, type[Model]] = {"walks": WalkGate, "dense": DenseGate, "convolution": ConvolutionGate}
GATES |= {name: network for name, network in MODELS.items() if network.classifies}
PRESETS = tomllib.loads(Path(__file__).with_name("presets.toml").read_text())
SIGNALS = ("training", "augmented", "held-out")
MAY_BE_NONE = "clip", "threads", "imitation_meshes"
Options = dict[str, Any]
WARM_UP = 0.15  # the share of a one-cycle schedule in which the rate rises

# The experts' published schedules. Each gives a multiple of the learning rate, from the steps taken, the epochs done
# (with a fraction) and the epochs in all.
SCHEDULES: dict[str, Callable[[int, float, int], float]] = {
    "hold, then fall": lambda step, epoch, epochs: min(1, (epochs - epoch) / (epochs - min(100, epochs / 2))),
    "triangles": lambda step, epoch, epochs: 1 - 0.99 * abs(step % 20_000 / 10_000 - 1),
    "cosine": lambda step, epoch, epochs: (1 + math.cos(math.pi * epoch / epochs)) / 2,
    "stairs": lambda step, epoch, epochs: 0.9 ** (epoch // 20),
}


def one_cycle(done: float) -> float:
    """The multiple of the learning rate when the share `done` of training is over: a linear rise, then a cosine."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2


@dataclass(frozen=True)
class Recipe:
    """How to train, with AdamW. `settings` are the model's own arguments."""

    epochs: int = 30
    min_steps: int = 0  # a small set gets more epochs, to reach this many updates
    batch_size: int = 4
    rate: float = 3e-3  # the learning rate
    one_cycle: bool = True  # warm up to `rate` and then anneal; otherwise keep it constant
    smoothing: float = 0.1  # label smoothing
    weight_decay: float = 0.05
    beta_1: float = 0.9  # Adam's decay rates for the gradient and its square
    beta_2: float = 0.99
    clip: float | None = 1.0  # the largest gradient norm
    faces: tuple[int, int] = (100, 1000)  # the least and the greatest working size
    copies: int = 0  # remeshed copies of each training mesh
    votes: int = 0  # test-time augmentation: how many more samples of a mesh are averaged to predict
    views: int = 1  # how many working meshes of a file, each with other triangles, are averaged to predict
    oversampling: float = 0.0  # an epoch repeats a mesh (largest class / its class) ** oversampling times
    threads: int | None = 1  # torch's CPU threads; None leaves them alone
    settings: dict[str, Any] = field(default_factory=dict)
    schedule: str | None = None  # one of `SCHEDULES`, in place of one cycle or a constant rate
    unused: ClassVar[tuple[str, ...]] = ()  # fields that do not apply

    def as_changes(self) -> dict[str, Any]:
        """The changes that turn any preset into this recipe."""
        names = [f.name for f in fields(self) if f.name != "settings"]
        return {name: getattr(self, name) for name in names if name not in self.unused} | self.settings

    def length(self, meshes: int) -> tuple[int, int]:
        """The batches in an epoch, and the epochs."""
        batches = math.ceil(meshes / self.batch_size)
        return batches, max(self.epochs, math.ceil(self.min_steps / batches))

    def rate_at(self, step: int, batches: int, epochs: int) -> float:
        """The learning rate after `step` updates, in a run of `epochs` of `batches` each."""
        if self.schedule:
            return self.rate * SCHEDULES[self.schedule](step, step / batches, epochs)
        return self.rate * (one_cycle((step + 0.5) / (epochs * batches)) if self.one_cycle else 1)


@dataclass(frozen=True)
class MixtureRecipe(Recipe):
    """How to train MME. `rate` is the experts' learning rate, and `settings` are the gate's arguments."""

    gate: str = "walks"  # one of `GATES`
    gate_rate: float = 1e-3
    imitation: int = 10  # epochs of pre-training on each expert
    imitation_rate: float = 5e-3
    imitation_meshes: int | None = 300  # the most meshes that pre-training uses
    balance: str | float = "sac"  # lambda: set by the agent, "random", or a number
    divergence: str = "kl"  # in Eq. 1
    cap: bool = True  # whether a negative lambda stops pushing apart experts that already differ enough
    # The meshes that train the gate and give the reward: one of `SIGNALS`. By default the training meshes or,
    # where meshes come in groups, held-out ones.
    signal: str | None = None
    reward: str = "accuracy"  # one of `REWARDS`
    improvement: bool = False  # whether the agent gets the change in that score, or the score itself
    entropy: float = 0.0  # the first weight of the gate's entropy, which falls to 0 over most of the run
    doubt: float = 0.0  # see `Mixture`
    safeguard: bool = False  # whether the best expert replaces a mixture that does worse on validation meshes
    unused = ("faces", "copies", "votes", "smoothing", "oversampling")

    def build_gate(self, task: Task, outputs: int) -> Model:
        return GATES[self.gate](replace(task, classes=outputs, segment=False), **self.settings)

    def build_mixture(self, task: Task, experts: Sequence[Model], votes: Sequence[int]) -> Mixture:
        """The experts behind a new gate."""
        return Mixture(task, self.build_gate(task, len(experts)), experts, votes, self.doubt)


def model_class(model: str | type[Model]) -> type[Model]:
    if not isinstance(model, str):
        return model
    check_choice("model", model, [*MODELS, MIXTURE])
    if model == MIXTURE:
        raise MtutError(f"{MIXTURE} is a mixture, where one network is needed: choose from {', '.join(MODELS)}")
    return MODELS[model]


def build_network(network: type[Model], task: Task, recipe: Recipe) -> Model:
    """An untrained network, with the extra inputs that the task needs."""
    model = network(task, **recipe.settings)
    return WithSideInputs(model) if task.keep_size or task.handed else model


def model_name(model: type[Model]) -> str:
    """The name that a run records: ours, or for a reader's own model that of its class."""
    return next((name for name, known in MODELS.items() if known is model), model.__name__)


def recipe_for(model: str | type[Model], preset: str | None = None, segment: bool = False, **changes: Any) -> Recipe:
    """A preset's recipe, with `changes` to its fields or the model's settings, and with every default filled in."""
    network, preset = model_class(model), config.preset(preset)
    wanted, other = (SEGMENTATION, CLASSIFICATION) if segment else (CLASSIFICATION, SEGMENTATION)
    if not getattr(network, wanted.does):
        able = ", ".join(name for name, known in MODELS.items() if getattr(known, wanted.does))
        raise MtutError(f"{model_name(network)} only {other.does}; to {wanted.verb}, choose from {able}")
    # A subclass of one of our networks takes that network's preset.
    name = next((model_name(parent) for parent in network.__mro__ if parent in MODELS.values()), "own")
    options = preset_table(name, preset, "classify")
    if segment:
        options |= PRESETS["shared"]["to segment"] | preset_table(name, preset, "segment")
    return _apply_changes(Recipe, network, options, changes)


def mixture_recipe(preset: str | None = None, segment: bool = False, **changes: Any) -> MixtureRecipe:
    """A preset's recipe for MME, with `changes` to its fields or the gate's settings."""
    preset, gate = config.preset(preset), changes.get("gate", "walks")
    check_choice("gate", gate, GATES)
    options = recipe_for(gate, preset).settings if gate in MODELS else preset_table(gate, preset, "classify")
    options |= preset_table(MIXTURE, preset, "classify") | (preset_table(MIXTURE, preset, "segment") if segment else {})
    for name in changes.keys() & MixtureRecipe.unused:
        raise MtutError(f"a mixture takes no {name!r}: that is up to its experts")

    recipe = _apply_changes(MixtureRecipe, GATES[gate], options, changes)
    check_choice("divergence", recipe.divergence, DIVERGENCES)
    check_choice("signal", recipe.signal or SIGNALS[0], SIGNALS)
    check_choice("reward", recipe.reward, [name for name in REWARDS if name != ("map" if segment else "edge")])
    is_fixed = isinstance(recipe.balance, int | float) and -1 <= recipe.balance <= 1
    if not is_fixed and recipe.balance not in ("sac", "random"):
        raise MtutError(f"balance must be sac, random, or a number from -1 to 1, not {recipe.balance!r}")
    if not 0 <= recipe.doubt <= 1 or recipe.entropy < 0:
        raise MtutError(f"doubt must be from 0 to 1, and entropy at least 0, not {recipe.doubt} and {recipe.entropy}")
    return recipe


def preset_table(name: str, preset: str, table: str) -> Options:
    """One table of `presets.toml`, which is empty if it is not there."""
    return _resolved(PRESETS.get(name, {}).get(preset, {}).get(table, {}))


def _resolved(table: Options) -> Options:
    options = {key: value for used in table.get("use", ()) for key, value in _resolved(PRESETS["shared"][used]).items()}
    return options | {key: None if value == "none" else value for key, value in table.items() if key != "use"}


def default_settings(model: type[Model]) -> dict[str, Any]:
    return {a.name: a.default for a in inspect.signature(model).parameters.values() if a.default is not a.empty}


def _apply_changes[R: Recipe](recipe_class: type[R], model: type[Model], options: Options, changes: Options) -> R:
    """Sort a preset's `options` and the user's `changes` into the recipe's fields and the model's settings."""
    options = {name: tuple(value) if isinstance(value, list) else value for name, value in options.items()}
    arguments = list(inspect.signature(model).parameters.values())[1:]  # all but the task
    settings = {name: options.get(name, default) for name, default in default_settings(model).items()}
    field_names = [f.name for f in fields(recipe_class) if f.name != "settings"]
    if unknown := changes.keys() - {*field_names, *(argument.name for argument in arguments)}:
        raise MtutError(f"unknown setting {unknown.pop()!r}: choose from {', '.join([*field_names, *settings])}")

    changes = {name: value.item() if isinstance(value, np.generic) else value for name, value in changes.items()}
    for name, default in (asdict(recipe_class()) | (settings if model in MODELS.values() else {})).items():
        wanted = {bool: int, int: int, float: int | float}.get(type(default), object)
        if not isinstance(changes.get(name, default), wanted | None if name in MAY_BE_NONE else wanted):
            raise MtutError(f"{name} must be a value such as {default}, not {changes[name]!r}")
    if isinstance(changes.get("faces"), int):
        changes["faces"] = (changes["faces"], changes["faces"])
    if "epochs" in changes:
        changes.setdefault("min_steps", 0)  # a number of epochs that the user gives is exact
    settings |= {name: value for name, value in changes.items() if name not in field_names}
    values = {name: value for name, value in (options | changes).items() if name in field_names}
    recipe = recipe_class(**values, settings=settings)

    for argument in arguments:
        is_list = model in MODELS.values() and isinstance(argument.default, tuple)
        value = settings.get(argument.name)
        if is_list and not (isinstance(value, tuple | list) and (value or not argument.default)):
            raise MtutError(f"{argument.name} must be a list of numbers, such as {list(argument.default) or [0.3]}")
    for name in ("epochs", "batch_size", "views", "rate", "gate_rate", "imitation_rate", "imitation_meshes"):
        if (value := getattr(recipe, name, None)) is not None and not value > 0:
            raise MtutError(f"{name} must be above 0, not {value}")
    if recipe.schedule:
        check_choice("schedule", recipe.schedule, SCHEDULES)
    if np.shape(recipe.faces) != (2,) or not 4 <= recipe.faces[0] <= recipe.faces[1] <= MAX_FACES:
        raise MtutError(f"faces must be a number from 4 to {MAX_FACES:,}, or the least and the greatest")
    return recipe
