"""To and from TopoNetX and TopoModelX, the reference libraries. Training needs neither."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import MtutError
from mtut.hmc.attention import SameRankAttention
from mtut.hmc.complex import NEIGHBOURHOODS
from mtut.hmc.layer import HMCLayer
from mtut.mesh import Mesh, orient
from mtut.mesh.features import Features, cell_features


def to_toponetx(mesh: Mesh, features: Features | None = None) -> Any:
    """A `toponetx.CombinatorialComplex` whose cells each carry their own row of `features` as attribute "x".

    Vertices also carry "position", and faces "corners": a cell is a set, which forgets a face's winding.
    """
    import toponetx

    x_0, x_1, x_2 = cell_features(mesh) if features is None else features
    cc = toponetx.CombinatorialComplex()
    for edge, x in zip(mesh.edges.tolist(), x_1, strict=True):
        cc.add_cell(edge, rank=1, x=x)
    for face, x in zip(mesh.faces.tolist(), x_2, strict=True):
        cc.add_cell(face, rank=2, x=x, corners=face)
    # Vertices come last, because adding a cell wipes the attributes of its vertices.
    for vertex, (position, x) in enumerate(zip(mesh.vertices, x_0, strict=True)):
        cc.add_cell([vertex], rank=0, x=x, position=position)
    return cc


def from_toponetx(cc: Any) -> tuple[Mesh, Features | None]:
    """The mesh of a complex of triangles, and its "x" attributes in that mesh's order, if it has them.

    Vertices need a "position", and are numbered in sorted order. Faces without "corners" are wound outwards.
    """
    vertices, edges, faces = ({cell: cc[cell] for cell in cc.skeleton(r)} if r in cc.ranks else {} for r in range(3))
    if not faces or any(len(cell) != 3 for cell in faces):
        raise MtutError("the complex's cells of rank 2 must be triangles")
    names = sorted(name for (name,) in vertices)
    ordered = [vertices[frozenset([name])] for name in names]
    if any("position" not in attributes for attributes in ordered):
        raise MtutError('every vertex of the complex needs a "position" attribute')
    number = {name: index for index, name in enumerate(names)}
    corners = [[number[name] for name in attributes.get("corners", cell)] for cell, attributes in faces.items()]
    mesh = Mesh([attributes["position"] for attributes in ordered], corners)
    if any("corners" not in attributes for attributes in faces.values()):
        mesh = orient(mesh)
    ranks = ordered, [edges.get(frozenset([names[a], names[b]]), {}) for a, b in mesh.edges], faces.values()
    missing = sum("x" not in attributes for rank in ranks for attributes in rank)
    if missing == sum(map(len, ranks)):
        return mesh, None
    if missing:
        raise MtutError(f'{missing} of the complex\'s cells have no "x" attribute')
    x_0, x_1, x_2 = (np.array([attributes["x"] for attributes in rank]) for rank in ranks)
    return mesh, (x_0, x_1, x_2)


def sparse_neighbourhoods(data: Data) -> list[Tensor]:
    """The five matrices of prepared data, as the sparse tensors that TopoModelX's HMC takes, in its order."""
    matrices = []
    for name, ranks in NEIGHBOURHOODS.items():
        ones, shape = data.x_0.new_ones(data[name].shape[1]), [len(data[f"x_{rank}"]) for rank in ranks]
        matrices.append(torch.sparse_coo_tensor(data[name], ones, shape, check_invariants=True).coalesce())
    return matrices


def matching_parameters(ours: HMCLayer, theirs: Any) -> list[tuple[Tensor, Tensor]]:
    """Each parameter of our layer beside the same one of a TopoModelX `HMCLayer`."""
    matched: list[tuple[Tensor, Tensor]] = []
    for name, block in ours.named_children():
        level, low, high = name[:6], name[-2], name[-1]  # as in "level1_01"
        if isinstance(block, SameRankAttention):
            other = getattr(theirs, f"hbs_{low}_{level}")
            matched += [(block.weight, other.weight[0]), (block.a, other.att_weight[0])]
        else:
            other = getattr(theirs, f"hbns_{low}_{high}_{level}")
            weights = [block.weight_low, block.weight_high, block.a]
            matched += zip(weights, [other.w_t, other.w_s, other.att_weight], strict=True)  # type: ignore[arg-type]
    return matched
