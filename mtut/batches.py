"""From prepared meshes to a batch, and from a batch to logits."""

from collections.abc import Sequence
from copy import copy as shallow_copy

import numpy as np
from torch import Tensor
from torch_geometric.data import Batch, Data

from mtut.model import Model

FACE_MAPS = ["working_points", "working_faces", "file_face", "area_share"]  # added to segment; no model reads them


def collate(
    model: Model, prepared: Sequence[Data], rng: np.random.Generator | int = 0, share: slice = slice(None)
) -> Batch:
    """Sample each mesh and make one batch, on the model's device.

    Args:
        rng: A generator, or a seed. With a seed, each mesh draws the same sample whatever batch it is in.
        share: The meshes that this process keeps. All are sampled, so that several processes draw what one would.
    """
    samples = [model.sample(shallow_copy(data), np.random.default_rng(rng)) for data in prepared]
    batch = Batch.from_data_list(samples[share], exclude_keys=FACE_MAPS)
    return batch.to(next(model.parameters()).device, non_blocking=True)


def voted_logits(model: Model, prepared: Sequence[Data], votes: int) -> tuple[Tensor, Batch]:
    """The logits in eval mode, and their batch. Each of the `votes` averages in one more, augmented, sample."""
    batch = collate(model.eval(), prepared, model.test_seed)
    logits = model(batch)
    for vote in range(votes):
        augmented = collate(model.train(), prepared, model.test_seed * votes + vote)
        logits = logits + model.eval()(augmented)
    return logits / (1 + votes), batch
