"""Assignment 3, after notebooks 06 to 08: a gate that shares. Check it with `python assignments/check.py mme`.

Throughout, `v` (J, B, C) holds J experts' probabilities for B meshes, and `s` (B, J) the gate's weights.
"""

import torch


def top_k(v, s, k):
    """(B, C) the mean of each mesh's k highest-weighted experts, by their weights. With k = 1 it is MME's chooser."""
    raise NotImplementedError


def crowding(s):
    """A loss against sending all meshes to one expert: KL(the batch's mean weights || equal weights).

    It must be 0 for a gate that is certain of each mesh but uses all experts equally, and finite where a weight is 0.
    """
    raise NotImplementedError


def gain(v, s, y):
    """The chooser's accuracy less that of the best single expert, on labels `y` (B,); and its paired standard error."""
    raise NotImplementedError
