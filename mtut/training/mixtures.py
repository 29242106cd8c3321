"""What a mixture is made of: its recipe and its gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mtut import MtutError, check_choice, config
from mtut.mme import Mixture, WalkGate
from mtut.mme.losses import DIVERGENCES
from mtut.mme.rewards import REWARDS
from mtut.mme.voxels import ConvolutionGate, DenseGate
from mtut.model import Model, Task
from mtut.training.presets import GATE, MIXING, MIXING_PARTS
from mtut.training.recipes import MODELS, Recipe, changed, recipe_for

GATES: dict[str, type[Model]] = {"walks": WalkGate, "dense": DenseGate, "convolution": ConvolutionGate}
GATES |= {name: kind for name, kind in MODELS.items() if kind.classifies}
SIGNALS = ("training", "augmented", "held-out")


@dataclass(frozen=True)
class MixtureRecipe(Recipe):
    """`rate` is the experts', and `settings` are the gate's."""

    gate: str = "walks"  # one of `GATES`
    gate_rate: float = 1e-3
    imitation: int = 10  # epochs of pre-training on each expert
    imitation_rate: float = 5e-3
    imitation_meshes: int | None = 300  # the most meshes that it uses
    balance: str | float = "sac"  # lambda: set by the agent, "random", or a number
    divergence: str = "kl"  # in Eq. 1
    cap: bool = True  # whether a negative lambda stops pushing experts that differ enough
    # The meshes that train the gate and give the reward: one of `SIGNALS`. By default the training meshes or,
    # where meshes come in groups, held-out ones.
    signal: str | None = None
    reward: str = "accuracy"  # one of `REWARDS`
    doubt: float = 0.0  # see `Mixture`


def mixture_recipe(preset: str | None = None, segment: bool = False, **changes: Any) -> MixtureRecipe:
    """A preset's recipe with `changes` to its fields or the gate's settings."""
    preset, gate = config.preset(preset), changes.get("gate", "walks")
    check_choice("gate", gate, GATES)
    settings = recipe_for(gate, preset).settings if gate in MODELS else GATE[preset] if gate == "walks" else {}
    chosen = settings | MIXING[preset] | (MIXING_PARTS[preset] if segment else {})
    for name in {"faces", "copies", "votes", "smoothing"} & changes.keys():
        raise MtutError(f"a mixture takes no {name!r}: that is up to its experts")
    recipe = changed(MixtureRecipe, GATES[gate], chosen, changes)
    check_choice("divergence", recipe.divergence, DIVERGENCES)
    check_choice("signal", recipe.signal or SIGNALS[0], SIGNALS)
    check_choice("reward", recipe.reward, [name for name in REWARDS if name != ("map" if segment else "edge")])
    if recipe.balance not in ("sac", "random") and not (
        isinstance(recipe.balance, int | float) and -1 <= recipe.balance <= 1
    ):
        raise MtutError(f"balance must be sac, random, or a number from -1 to 1, not {recipe.balance!r}")
    if not 0 <= recipe.doubt <= 1:
        raise MtutError(f"doubt must be from 0 to 1, not {recipe.doubt}")
    return recipe


def build_gate(task: Task, recipe: dict[str, Any], outputs: int) -> Model:
    return GATES[recipe["gate"]](replace(task, classes=outputs, segment=False), **recipe["settings"])


def assemble(record: dict[str, Any], gate: Model, experts: Sequence[Model]) -> Mixture:
    votes = [expert["recipe"]["votes"] for expert in record["experts"]]
    return Mixture(Task(**record["task"]), gate, experts, votes, record["recipe"].get("doubt", 0.0))
