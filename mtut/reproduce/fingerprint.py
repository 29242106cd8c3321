"""Is a stored result stale? It is if its recipe has changed, or what the code computes.

The code is judged by its behaviour on one fixed mesh, not by its text. So editing a layer makes its results stale, and
moving or renaming it does not. Each stored row has two fields for this:

- `fingerprint`, a hash of the recipe and of the model's inputs.
- `probe`, a few numbers that the network computes. Their last digits differ between machines, so they are compared
  with a tolerance and not hashed.
"""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mtut.batches import FACE_MAPS, collate, voted_logits
from mtut.mme import losses
from mtut.model import Model, Task
from mtut.reproduce.experiments import Row
from mtut.storage import digest
from mtut.training.devices import cpu_threads
from mtut.training.preprocess import prepare_mesh, probe_mesh
from mtut.training.recipes import GATES, MODELS, MixtureRecipe, default_settings

TOLERANCE = 1e-2  # relative. Another processor's rounding can tip a pooling choice, which moves a number this little
CLASSES = 3
# The fixed mesh cannot show a change to a split, or to how defects are handled. When one alters what a data set gives
# a model, raise the set's number here, or under (set, "validation") if only its validation split changes.
REVISIONS = {"psb-bearing": 1, "mixed": 1, ("cubes", "validation"): 1, ("coseg-chairs", "validation"): 1}


class Fingerprints:
    """Computes each row's fingerprint and probe under one preset. Rows that share a network share the work."""

    def __init__(self, preset: str | None) -> None:
        self.preset = preset
        self.known: dict[str, Any] = {}

    def is_current(self, row: Row, stored: dict[str, Any]) -> bool:
        """Whether a stored row matches this row."""
        probe, before = self.probe(row), stored.get("probe", [])
        same_probe = len(before) == len(probe) and np.allclose(before, probe, rtol=TOLERANCE, atol=1e-6)
        return same_probe and stored["fingerprint"] == self.fingerprint(row)

    def fingerprint(self, row: Row) -> str:
        recipe = row.recipe(self.preset)
        options = asdict(recipe) | {"settings": None, "held_out": row.held_out, "revision": REVISIONS.get(row.data)}
        options["views"] = recipe.views - 1
        if row.validation or row.held_out:
            options["validation revision"] = REVISIONS.get((row.data, "validation"))
        # Options that are off and settings at their default are left out, so that a new one makes no result stale.
        defaults = default_settings(GATES[recipe.gate] if isinstance(recipe, MixtureRecipe) else MODELS[row.model])
        options = {name: value for name, value in options.items() if value}
        options |= {name: value for name, value in recipe.settings.items() if digest(value) != digest(defaults[name])}
        if row.experts:
            inputs = [self.fingerprint(expert) for expert in row.experts]
        else:
            inputs = self._once(summarise_inputs, MODELS[row.model], Task(2, segment=row.segment), recipe.settings)
        return digest([row.model, row.data, row.aligned, row.seeds, row.validation, options, inputs])

    def probe(self, row: Row) -> list[float]:
        """For a mixture, the numbers of its gate, its loss and its experts."""
        recipe, aligned = row.recipe(self.preset), row.is_aligned
        if not isinstance(recipe, MixtureRecipe):
            return self._once(probe_network, MODELS[row.model], Task(CLASSES, aligned, row.segment), recipe.settings)
        gate = self._once(probe_network, GATES[recipe.gate], Task(CLASSES, aligned), recipe.settings)
        return gate + probe_loss(recipe) + [number for expert in row.experts for number in self.probe(expert)]

    def _once(self, measure: Callable[[Model], Any], network: type[Model], task: Task, settings: dict[str, Any]) -> Any:
        key = json.dumps([measure.__name__, network.__name__, asdict(task), settings])
        if key not in self.known:
            with torch.random.fork_rng(devices=[]), cpu_threads(1):
                with _SameSeedForEveryCall():
                    model = network(task, **settings)
                self.known[key] = measure(model)
        return self.known[key]


class _SameSeedForEveryCall(TorchFunctionMode):
    """Makes each layer's initial weights independent of the order in which the layers are built."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        torch.default_generator.manual_seed(0)
        return function(*args, **(kwargs or {}))


def summarise_inputs(model: Model) -> dict[str, str]:
    """The mean magnitude, to three digits, of each feature that the model prepares."""
    data = prepare_mesh(model, probe_mesh())
    floats = {name: x for name, x in data if torch.is_tensor(x) and x.is_floating_point() and name not in FACE_MAPS}
    return {name: f"{x.abs().mean():.3g}" for name, x in floats.items()}


@torch.enable_grad()
def probe_network(model: Model) -> list[float]:
    """The loss and the gradient's norm in one training step, a norm of the logits, and a norm of refined logits."""
    with torch.no_grad():
        for parameter in model.parameters():  # weights that start at 0 or 1 would hide the layers that use them
            parameter.add_(0.05 * _pattern(parameter))
    torch.default_generator.manual_seed(0)
    data = prepare_mesh(model, probe_mesh())
    rows = len(probe_mesh().faces) if model.task.segment else 1
    data.y, data.weight = torch.arange(rows) % CLASSES, torch.full((rows,), 1 / rows)

    batch = collate(model.train(), [data, data], np.random.default_rng(0))
    model.calibrate(batch)
    loss = model.loss(model(batch), batch, 0.1)
    loss.backward()
    gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    with torch.no_grad():
        logits, batch = voted_logits(model, [data], votes=0)
        noise = _pattern(logits)
        refined = model.refine(3 * noise, batch)  # an untrained network's logits are too smooth to need refining
    return _rounded(loss, gradient.norm(), (logits * (1 + noise)).norm(), refined.norm())


def probe_loss(recipe: MixtureRecipe) -> list[float]:
    """The mixture's losses on fixed probabilities of three experts, for four meshes."""
    log_v = (3 * _pattern(torch.empty(3, 4, CLASSES))).log_softmax(dim=2)
    s, y = _pattern(torch.empty(4, 3)).softmax(dim=1), torch.arange(4) % CLASSES
    joint = [losses.joint(log_v, s, y, balance, recipe.divergence, recipe.cap).mean() for balance in (0.5, -0.5)]
    return _rounded(*joint, losses.mistakes(log_v, s, y).mean())


def _pattern(like: Tensor) -> Tensor:
    """Fixed, irregular numbers from -1 to 1, in the shape of a tensor."""
    return torch.from_numpy(np.sin(np.arange(1, like.numel() + 1) ** 2.0)).float().view(like.shape)


def _rounded(*numbers: Tensor) -> list[float]:
    return [float(f"{number.item():.6g}") for number in numbers]
