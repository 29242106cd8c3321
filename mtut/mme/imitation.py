"""Pre-training (Section 3.1): a copy of the gate learns to imitate each expert, and the copies are averaged."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.batches import collate
from mtut.layers.sparse import average
from mtut.mme.gate import WalkGate
from mtut.model import Model, class_dependent_tensors
from mtut.progress import progress

BATCH_SIZE = 8


def imitation_loss(gate: Model, batch: Batch, teacher: Sequence[Tensor]) -> Tensor:
    """KL from the expert's probabilities, `teacher` (rows, C) for each mesh, to the gate's.

    Where the rows are faces, each window of a walk imitates the mean over its vertices. A gate without walks
    imitates the mean over the mesh.
    """
    if isinstance(gate, WalkGate) and any(len(rows) > 1 for rows in teacher):
        on_corners = torch.cat(list(teacher)).to(batch.pos).repeat(3, 1)
        at_vertex = average(on_corners, batch.face.flatten(), len(batch.pos))
        logits, target = gate.window_logits(batch), at_vertex[batch.walk_index[1:]].mean(dim=0)
    else:
        logits, target = gate(batch), torch.stack([rows.mean(dim=0) for rows in teacher])
    return nn.functional.kl_div(logits.log_softmax(dim=1), target.to(logits), reduction="batchmean")


@torch.enable_grad()
def imitate(
    start: Model, prepared: Sequence[Data], teacher: Sequence[Tensor], epochs: int, rate: float, seed: int
) -> Model:
    """A copy of `start`, a gate with one output for each class, trained to give what the expert gives."""
    gate, rng = deepcopy(start).train(), np.random.default_rng(seed)
    optimiser = torch.optim.Adam(gate.parameters(), rate, fused=True)
    batches = math.ceil(len(prepared) / BATCH_SIZE)
    schedule = [indices for _ in range(epochs) for indices in np.array_split(rng.permutation(len(prepared)), batches)]
    for step, indices in enumerate(progress(schedule, "imitating")):
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 - 2 * step / len(schedule))  # constant, then falling to 0
        loss = imitation_loss(gate, collate(gate, [prepared[i] for i in indices], rng), [teacher[i] for i in indices])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(gate.parameters(), 1.0, foreach=True)
        optimiser.step()
    return gate.eval()


def averaged(gates: Sequence[Model], build: Callable[[int], Model], outputs: int) -> Model:
    """A gate from `build(outputs)` with the mean of the `gates`' weights. They must share their initial weights.

    Its last layer is new, because the `gates` scored classes and this one scores experts.
    """
    gate = build(outputs)
    body = gate.state_dict().keys() - class_dependent_tensors(gate, build(outputs + 1))
    states = [imitator.state_dict() for imitator in gates]
    gate.load_state_dict({name: sum(state[name] for state in states) / len(states) for name in body}, strict=False)
    return gate
