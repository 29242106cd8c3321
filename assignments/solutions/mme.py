"""Assignment 3, after notebooks 06 to 08: a gate that shares. Check it with `python assignments/check.py mme`.

Throughout, `v` (J, B, C) holds J experts' probabilities for B meshes, and `s` (B, J) the gate's weights.
"""

import torch


def top_k(v, s, k):
    """(B, C) the mean of each mesh's k highest-weighted experts, by their weights. With k = 1 it is MME's chooser."""
    kept = torch.zeros_like(s).scatter(1, s.topk(k).indices, s.topk(k).values)
    return torch.einsum("bj,jbc->bc", kept / kept.sum(dim=1, keepdim=True), v)


def crowding(s):
    """A loss against sending all meshes to one expert: KL(the batch's mean weights || equal weights).

    It must be 0 for a gate that is certain of each mesh but uses all experts equally, and finite where a weight is 0.
    """
    usage = s.mean(dim=0)
    return (usage * (usage * len(usage)).clamp_min(1e-30).log()).sum()


def gain(v, s, y):
    """The chooser's accuracy less that of the best single expert, on labels `y` (B,); and its paired standard error."""
    right = (v.argmax(dim=2) == y).float()
    gains = right[s.argmax(dim=1), torch.arange(len(y))] - right[right.mean(dim=1).argmax()]
    return gains.mean(), gains.std() / len(y) ** 0.5
