"""What NGD-Transformer reads from a mesh: 38 features a vertex, and geodesic distances to landmarks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch_geometric.data import Data

from mtut.mesh import Mesh
from mtut.mesh.descriptors import local_descriptors, spectrum, with_pose
from mtut.mesh.geodesics import farthest_points, geodesics, outermost_vertex, voronoi
from mtut.model import to_tensor, to_tensors
from mtut.ngd.crf import border_costs

FEATURES, EIGENVECTORS = 38, 16
MAX_PATCHES = 96


class Sizes(NamedTuple):
    """What `data.sizes` counts on one mesh."""

    vertices: int
    faces: int
    hinges: int
    patches: int


class PatchData(Data):
    def __cat_dim__(self, key: str, *args: Any, **kwargs: Any) -> int:
        return 1 if key in ("edge_index", "face", "hinges") else 0

    def __inc__(self, key: str, *args: Any, **kwargs: Any) -> int:
        """Only edges and faces are renumbered in a batch. Patches and hinges keep their mesh's own numbers."""
        return self.num_nodes if key in ("edge_index", "face") else 0


def patch_count(vertices: int) -> int:
    """N_u, about the square root of the vertex count."""
    return min(round(vertices**0.5), MAX_PATCHES)


def prepare(
    mesh: Mesh, navigators: int, method: str, radii: Sequence[float], patches: int | None = None, rescaled: bool = True
) -> PatchData:
    """The features and distances, which are computed once for each mesh.

    Solving for geodesics each time a mesh is loaded would cost more than the network. So this stores the distances from
    1.5 times as many landmarks as are needed, and `sample` picks the seeds and the navigation vertices among those.
    """
    values, vectors = spectrum(mesh)
    x = with_pose(mesh, local_descriptors(mesh, values, vectors, radii, rescaled))
    lowest = np.pad(vectors[:, :EIGENVECTORS], [(0, 0), (0, max(0, EIGENVECTORS - len(values)))])
    lowest *= np.where((lowest * lowest * lowest).sum(axis=0) < 0, -1, 1)  # take the sign of positive skew

    patches = min(patches or patch_count(len(x)), len(x))
    count = min(max(navigators, patches) * 3 // 2, len(x))
    landmarks, rho = farthest_points(geodesics(mesh, method), outermost_vertex(mesh), count)
    both_ways = np.concatenate([mesh.edges, mesh.edges[:, ::-1]])
    hinges, border_cost = border_costs(mesh)
    arrays = {
        "x": x,  # (V, 38) position, normal, 16 wave kernel signatures, 16 spin image bins; more with more radii
        "eigenvectors": lowest,  # (V, 16)
        "landmarks": landmarks,  # (M,)
        "rho": rho.T,  # (M, V)
        "edge_index": both_ways[np.argsort(both_ways[:, 0], kind="stable")].T,
        "face": mesh.faces.T,
        "area": mesh.areas,
        "hinges": hinges,
        "border_cost": border_cost,
    }
    sizes = len(x), len(mesh.faces), len(border_cost), patches  # as in `Sizes`
    return PatchData(**to_tensors(**arrays), sizes=sizes, num_nodes=len(x))


def sample(data: Data, navigators: int, start: int) -> Data:
    """Sample farthest points from landmark `start`. The first N_u are patch seeds, and the first N_n navigators."""
    rho, landmarks = data.pop("rho").numpy(), data.pop("landmarks").numpy()
    patches = Sizes(*data.sizes).patches
    between_landmarks = rho[:, landmarks]
    order, _ = farthest_points(lambda landmark: between_landmarks[landmark], start, max(navigators, patches))
    data.patch = to_tensor(voronoi(rho[order[:patches]].T))  # (V,) Eq. 1
    data.phi = to_tensor(rho[order[:navigators]].T)  # (V, N_n) Eq. 3
    data.phi_of_navigators = data.phi[landmarks[order[:navigators]]][None]  # (1, N_n, N_n)
    return data
