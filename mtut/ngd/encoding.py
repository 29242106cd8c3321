"""Navigation geodesic distance positional encoding, NGD-PE (Eq. 4, Eq. 5).

phi(i) lists vertex i's geodesic distances to the N_n navigation vertices (Eq. 3). Eq. 4 depends on the unit of
length, which the paper does not give: ours makes the surface's area 1.
"""

import torch
from torch import Tensor


def ngd(phi_i: Tensor, phi_j: Tensor, alpha: float = 1.0) -> Tensor:
    """d_phi (Eq. 4), in (0, 1], between all rows of `phi_i` (..., I, N_n) and `phi_j` (..., J, N_n): (..., I, J).

    With the navigation vertices' own rows as `phi_j`, this is the encoding D_n (Eq. 5).
    """
    squares = phi_i.square().sum(-1)[..., None] + phi_j.square().sum(-1)[..., None, :] - 2 * phi_i @ phi_j.mT
    return torch.exp(-alpha * squares.clamp_min(0) / phi_i.shape[-1] ** 0.5)
