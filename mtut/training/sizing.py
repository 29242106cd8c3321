"""The part of a recipe that follows from the data. `docs/training.md` gives the reasons."""

from collections import Counter

from mtut.datasets import Dataset
from mtut.training.recipes import Options, Recipe, preset_table

FEW_PARTS = 16  # the presets were chosen on sets with fewer parts
MESHES_A_PART, FACES_A_PART, MOST_PARTS = (50, 28, 256)  # with more, length and working size grow
IMBALANCE = 2.25  # if one class is this many times as large as another, the rare ones are repeated


def changes_for(data: Dataset, model: str, recipe: Recipe) -> Options:
    """Changes to the `laptop` recipe of a model."""
    if not data.segment:
        counts = Counter(example.label for example in data.train).values()
        return {"oversampling": 0.5} if max(counts) >= IMBALANCE * min(counts) else {}
    changes = {} if data.aligned else preset_table(model, "laptop", "unaligned")
    if (parts := min(len(data.classes), MOST_PARTS)) > FEW_PARTS:
        changes["min_steps"] = max(recipe.min_steps, MESHES_A_PART * parts // recipe.batch_size)
        changes["faces"] = recipe.faces[0], max(recipe.faces[1], FACES_A_PART * parts)
        changes |= preset_table(model, "laptop", "many parts")
    return changes


def oversampled(data: Dataset, exponent: float) -> list[int]:
    """The numbers of the training meshes in one epoch, with those of rare classes repeated."""
    counts = Counter(example.label for example in data.train)
    repeats = {label: round((max(counts.values()) / count) ** exponent) for label, count in counts.items()}
    return [number for number, example in enumerate(data.train) for _ in range(repeats[example.label])]
