"""MME's losses (Eqs. 1 to 3). Each gives one value a row: a mesh or, to segment, a face.

`log_v` (J, rows, C) holds the logarithms of the J experts' probabilities V_j.
"""

import math
from collections.abc import Callable

from torch import Tensor, cosine_similarity

FLOOR = 1e-4  # the least probability that goes into a logarithm
CAP_PROBABILITY = 0.6  # see `similarity`


def kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q), at most -log(FLOOR). With no floor, a negative lambda would leave Eq. 3 with no lower bound."""
    return (log_p.exp() * (log_p.clamp_min(math.log(FLOOR)) - log_q.clamp_min(math.log(FLOOR)))).sum(dim=-1)


def cosine(log_p: Tensor, log_q: Tensor) -> Tensor:
    return 1 - cosine_similarity(log_p.exp(), log_q.exp(), dim=-1)


def mse(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() - log_q.exp()).square().mean(dim=-1)


DIVERGENCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"kl": kl, "cosine": cosine, "mse": mse}


def similarity(log_v: Tensor, divergence: str = "kl", capped: bool = False) -> Tensor:
    """Eq. 1: the sum over ordered pairs of experts. An expert's divergence from itself is 0, so j = w can stay in.

    With `capped`, no pair counts for more than two experts that give one class the probabilities 1 and 0.6. Such
    experts differ, but still agree on the class.
    """
    pairs = DIVERGENCES[divergence](log_v[:, None], log_v[None])
    if capped:
        certain, unsure = log_v.new_zeros(2, log_v.shape[2])
        certain[0], unsure[0], unsure[1] = 1, CAP_PROBABILITY, 1 - CAP_PROBABILITY
        pairs = pairs.clamp_max(DIVERGENCES[divergence](certain.log(), unsure.log()))
    return pairs.sum(dim=(0, 1))


def diversity(log_v: Tensor, s: Tensor, y: Tensor) -> Tensor:
    """Eq. 2: the experts' cross-entropies against the labels `y` (rows,), weighted by the gate's `s` (rows, J)."""
    log_true = log_v.gather(2, y[:, None].expand(len(log_v), -1, 1))[..., 0]  # (J, rows) at the true class
    return -(s.T * log_true).sum(dim=0)


def mistakes(log_v: Tensor, s: Tensor, y: Tensor) -> Tensor:
    """Eq. 2 with 1 for a wrong answer and 0 for a right one, which trains the gate on meshes of its own.

    Cross-entropy would favour a confident expert over one that is right more often, as an average of walks can be.
    """
    return (s.T * (log_v.argmax(dim=2) != y)).sum(dim=0)


def entropy(s: Tensor) -> Tensor:
    """How evenly the gate spreads its weights `s` (rows, J). Eq. 2 is linear in s, so by itself it drives all the
    weight to the expert that is best on average, and the softmax may saturate before the gate can tell meshes apart.
    """
    return -(s * s.clamp_min(1e-30).log()).sum(dim=1)


def joint(log_v: Tensor, s: Tensor, y: Tensor, balance: float, divergence: str = "kl", cap: bool = True) -> Tensor:
    """Eq. 3, where `balance` is lambda. Above 0 it pulls the experts together, and below 0 it pushes them apart.

    The push is capped, unless `cap` is off. Without the cap, making the experts wrong would lower the loss.
    """
    return balance * similarity(log_v, divergence, cap and balance < 0) + diversity(log_v, s, y)
