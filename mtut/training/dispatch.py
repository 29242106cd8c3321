"""`train`, the public entry point. It hands a single network to `loop.py`, and a mixture to `mixture.py`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mtut import MtutError
from mtut.datasets import DataSource
from mtut.model import Model
from mtut.registry import MIXTURE
from mtut.training.experts import Expert
from mtut.training.loop import Options, train_network
from mtut.training.mixture import train_mme
from mtut.training.recipes import model_class
from mtut.training.run import Folder, Run, load_run


def train(
    model: str | type[Model],
    data: DataSource,
    out: Folder = None,
    *,
    preset: str | None = None,
    seed: int = 0,
    aligned: bool | None = None,
    keep_size: bool = False,
    handed: bool | None = None,
    validation: float = 0.0,
    start: Run | str | Path | None = None,
    overwrite: bool = False,
    reuse: bool = False,
    device: str | None = None,
    curves: bool = True,
    **changes: Any,
) -> Run:
    """Train a model, and score its last epoch on the test split.

    Args:
        model: A name from `MODELS`, or a subclass of `Model`. "mme" takes `experts=[...]`: see `train_mixture`.
        data: A data set, its name, a folder or a CSV.
        out: Where to save the run. Repeating an interrupted call resumes it.
        start: A run of the same model to fine-tune. Its classes may differ.
        preset: "smoke", "laptop" or "paper". By default MTUT_PRESET, else "laptop".
        seed: Fixes the weights, the batches, the augmentation and any split that is not official.
        aligned: Whether all meshes stand the same way. By default, as the data set says.
        keep_size: Give the model each mesh's size, which needs all files to have the same units.
        handed: Give it inputs that tell left from right. By default, only if the labels need them.
        validation: A share of the training meshes to hold out, and to score after each epoch.
        overwrite: Replace a finished run in `out`, which is otherwise an error.
        reuse: If `out` holds the finished result of this same call, return that and train nothing.
        device: By default MTUT_DEVICE, else CUDA if there is a GPU.
        curves: False hides the live curves in a notebook.
        changes: Fields of `Recipe` or arguments of the model, such as `epochs=5, width=32`.
    """
    options = Options(preset, int(seed), aligned, keep_size, handed, validation, overwrite, reuse, device, curves)
    if model == MIXTURE:
        if start:
            raise MtutError("a mixture is not fine-tuned: fine-tune its experts, and mix those")
        return train_mme(changes.pop("experts", None), data, out, options, changes)
    network = model_class(model)
    if isinstance(start, str | Path):
        start = load_run(start, None if isinstance(model, str) else network, device) if start else None
    return train_network(network, data, out, options, changes, start)


def train_mixture(experts: Sequence[Expert] | None, data: DataSource, out: Folder = None, **options: Any) -> Run:
    """Train MME, and score it on the test split.

    Args:
        experts: Saved or open runs, which are copied and left as they are; or names or classes of models, which are
            trained first, into `out/experts/`. None means our best three for the task.
        options: Those of `train`; fields of `MixtureRecipe`; or arguments of the gate, such as `width=64`.
    """
    return train(MIXTURE, data, out, experts=experts, **options)
