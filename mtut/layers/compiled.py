"""What the compiled CPU kernels share."""

import numba
import numpy as np
from torch import Tensor

# Reordering sums lets the loops over channels use vector instructions. NaN and infinity keep their meaning.
compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """NumPy views. Integers are viewed as unsigned, so that numba does not check them for negative indices."""
    views = [tensor.detach().contiguous().numpy() for tensor in tensors]
    return [view.view(f"u{view.itemsize}") if view.dtype.kind == "i" else view for view in views]
