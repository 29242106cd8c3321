"""`train`, the public entry point. It hands a single network to `loop.py`, and a mixture to `mixture.py`."""

from pathlib import Path
from typing import Any

from mtut import MtutError
from mtut.datasets import Dataset
from mtut.model import Model
from mtut.registry import MIXTURE
from mtut.training.loop import train_network
from mtut.training.mixture import train_mixture
from mtut.training.run import Run


def train(
    model: str | type[Model],
    data: Dataset | str | Path,
    out: str | Path | None = None,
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
        model: A name from `MODELS`, or a subclass of `Model`. "mme" calls `train_mixture`, with `experts=[...]`.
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
    options: dict[str, Any] = changes | {"preset": preset, "seed": seed, "aligned": aligned, "validation": validation}
    options |= {"overwrite": overwrite, "reuse": reuse, "device": device, "curves": curves}
    options |= {"keep_size": keep_size, "handed": handed}
    if model != MIXTURE:
        return train_network(model, data, out, start=start, **options)
    if start:
        raise MtutError("a mixture is not fine-tuned: fine-tune its experts, and mix those")
    return train_mixture(options.pop("experts", None), data, out, **options)
