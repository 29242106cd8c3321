"""From prepared meshes to a batch, and on to a prediction."""

from collections.abc import Sequence
from copy import copy as shallow_copy

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch, Data

from mtut.model import Model

# To segment, prepared data also holds the working face of each file face, and the file face of each working one.
FACE_MAPS = ["working_face", "file_face", "area_share"]


def collate(
    model: Model, prepared: Sequence[Data], rng: np.random.Generator | int = 0, share: slice = slice(None)
) -> Batch:
    """One batch on the model's device. Given a seed, each mesh draws the same sample in any batch.

    All the meshes are sampled, even if only a `share` is wanted, so that several processes draw what one would.
    """
    samples = [model.sample(shallow_copy(data), np.random.default_rng(rng)) for data in prepared]
    batch = Batch.from_data_list(samples[share], exclude_keys=FACE_MAPS)
    return batch.to(next(model.parameters()).device, non_blocking=True)  # without waiting for the step before


def voted_logits(model: Model, prepared: Sequence[Data], votes: int) -> tuple[Tensor, Batch]:
    """The logits in eval mode, averaged with those of `votes` seeded training samples; and their batch."""
    logits = model.eval()(batch := collate(model, prepared, model.test_seed))
    for vote in range(votes):
        sampled = collate(model.train(), prepared, model.test_seed * votes + vote)
        logits = logits + model.eval()(sampled)
    return logits / (1 + votes), batch
