"""MeshFormer (Li et al. 2022): a graph transformer on vertices, clusters of vertices, and one node for the mesh.

This is an approximation. The authors released neither their Ricci-flow clustering, nor their feature extraction,
nor the model that weighs the links. Our clusters are Voronoi cells whose distances grow across concave edges, our
features are `context_features`, and every link weighs 1. A face reads the mean of its corners.
"""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import softmax

from mtut import MtutError
from mtut.layers.sparse import average, average_of_three, dots, mix
from mtut.mesh import Mesh, perturbed_pose
from mtut.mesh.descriptors import DESCRIPTORS, NORMAL, POSITION, context_channels, context_features
from mtut.mesh.features import dihedral_angles
from mtut.mesh.geodesics import farthest_points, outermost_vertex, voronoi
from mtut.model import Model, Standardise, Task, mlp, to_tensors

VERTEX, CLUSTER, WHOLE = TYPES = range(3)
RELATIONS = [(target, source) for target in TYPES for source in TYPES if not target == source == WHOLE]
CONCAVE = 4.0  # how many times longer an edge counts for each radian that the surface folds inwards at its ends
Links = dict[tuple[int, int], tuple[Tensor, Tensor]]  # for each relation, its target nodes and their sources


def clusters_of(mesh: Mesh, count: int) -> np.ndarray:
    """(V,) each vertex's cluster. Borders tend to fall in creases, where parts meet."""
    fold = np.maximum(-dihedral_angles(mesh), 0)
    crease = np.zeros(len(mesh.vertices))
    np.maximum.at(crease, mesh.edges.ravel(), np.repeat(fold, 2))
    length = mesh.edge_lengths + 1e-9
    cost = length * (1 + CONCAVE * crease[mesh.edges].mean(axis=1))
    graph = csr_array((cost, mesh.edges.T), shape=(len(crease), len(crease)))
    graph = graph + graph.T
    _, rho = farthest_points(lambda seed: dijkstra(graph, indices=seed), outermost_vertex(mesh), count)
    return np.unique(voronoi(rho), return_inverse=True)[1]


class HierarchyData(Data):
    def __inc__(self, key: str, *args: Any, **kwargs: Any) -> int:
        return self.sizes[CLUSTER] if key.startswith("cluster") else super().__inc__(key, *args, **kwargs)


class SameType(nn.Module):
    """A block's first half: an edge convolution t, and attention of t among all of a mesh's nodes of that type."""

    def __init__(self, width: int, heads: int, attend: bool) -> None:
        super().__init__()
        self.heads, self.own, self.other = heads, nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.out, self.qkv = nn.Linear(width, width), nn.Linear(width, 3 * width) if attend else None

    def forward(self, x: Tensor, target: Tensor, source: Tensor, sizes: list[int]) -> Tensor:
        # MLP(x_i, x_j - x_i), with its first layer applied to the nodes and its second after the mean.
        hidden = (self.own(x).index_select(0, target) + self.other(x).index_select(0, source)).relu_()
        t = self.out(average(hidden, target, len(x)))
        if self.qkv is None:
            return x + t
        meshes = (qkv.view(1, len(qkv), 3, self.heads, -1).permute(2, 0, 3, 1, 4) for qkv in self.qkv(t).split(sizes))
        attended = [nn.functional.scaled_dot_product_attention(*qkv)[0].transpose(0, 1).flatten(1) for qkv in meshes]
        return x + (t + torch.cat(attended)) / 2


class Relation(nn.Module):
    """Attention along one relation, with its own A_r, M_r and mu_r. A `lone` source needs no score."""

    def __init__(self, width: int, heads: int, lone: bool) -> None:
        super().__init__()
        identity = torch.eye(width // heads).repeat(heads, 1, 1)
        self.m = nn.Parameter(identity)
        self.a = None if lone else nn.Parameter(identity.clone())
        self.mu = None if lone else nn.Parameter(torch.ones(heads, 1, 1))

    def forward(self, q: Tensor, k: Tensor, v: Tensor, target: Tensor, source: Tensor) -> Tensor:
        (heads, size, _), messages = self.m.shape, v @ torch.block_diag(*self.m)
        if self.a is None or self.mu is None:
            return messages.index_select(0, source)
        keys = k @ torch.block_diag(*self.a * self.mu / size**0.5)
        # Each head of each node counts as a node of its own.
        head = torch.arange(heads, device=q.device)
        target, source = ((nodes[:, None] * heads + head).flatten() for nodes in (target, source))
        weights = softmax(dots(q.reshape(-1, size), keys.view(-1, size), target, source), target, None, len(q) * heads)
        return mix(messages.view(-1, size), weights, target, source, len(q) * heads).view(q.shape)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, all_vertices: bool) -> None:
        super().__init__()
        self.same = nn.ModuleList([SameType(width, heads, all_vertices), SameType(width, heads, True)])
        self.qkv = nn.ModuleList(nn.Linear(width, 3 * width) for _ in TYPES)
        self.relations = nn.ModuleList(Relation(width, heads, source > target) for target, source in RELATIONS)
        self.out = nn.ModuleList(nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.Dropout(dropout)) for _ in TYPES)
        self.norms, self.gates = nn.ModuleList(nn.LayerNorm(width) for _ in TYPES), nn.Parameter(torch.zeros(3))

    def forward(self, x: list[Tensor], links: Links, sizes: list[list[int]]) -> list[Tensor]:
        x = [*(self.same[t](x[t], *links[t, t], sizes[t]) for t in (VERTEX, CLUSTER)), x[WHOLE]]
        q, k, v = zip(*(self.qkv[t](x[t]).chunk(3, dim=1) for t in TYPES), strict=True)
        messages: list[Any] = [0, 0, 0]
        for (t, s), relation in zip(RELATIONS, self.relations, strict=True):
            messages[t] = messages[t] + relation(q[t], k[s], v[s], *links[t, s])
        return [self.norms[t](x[t].lerp(self.out[t](messages[t]), self.gates[t].sigmoid())) for t in TYPES]


class MeshFormer(Model):
    """Blocks of attention within and between the three levels. It only segments."""

    classifies, segments, prepared_by = False, True, ("clusters",)
    rarity: Tensor

    def __init__(
        self,
        task: Task,
        width: int = 120,
        heads: int = 8,
        blocks: int = 4,
        clusters: int = 32,  # how many clusters a mesh is cut into
        dropout: float = 0.2,
        # Whether every vertex attends to every other, which takes time as their number squared.
        all_vertices: bool = True,
        # gamma of the focal loss, which also weighs a part by 1 - its frequency. 0 gives plain cross-entropy.
        focus: float = 2.0,
    ) -> None:
        super().__init__(task)
        if min(width, heads, blocks, clusters) < 1 or width % heads:
            raise MtutError("MeshFormer needs positive sizes, and a width that its heads divide")
        self.clusters, self.focus, channels = clusters, focus, context_channels(pose=True)
        self.standardise = Standardise(channels)
        self.register_buffer("rarity", torch.ones(task.classes))
        self.stems = nn.ModuleList(
            nn.Sequential(nn.Linear(channels, width), nn.Tanh(), nn.Dropout(dropout)) for _ in TYPES
        )
        self.blocks = nn.ModuleList(Block(width, heads, dropout, all_vertices) for _ in range(blocks))
        self.head = mlp(3 * width, 3 * width // 2, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        cluster, edges = clusters_of(mesh, self.clusters), np.concatenate([mesh.edges, mesh.edges[:, ::-1]]).T
        touching = np.unique(cluster[edges][:, cluster[edges[0]] != cluster[edges[1]]], axis=1)
        arrays = to_tensors(edge_index=edges, face=mesh.faces.T, cluster=cluster, cluster_index=touching)
        x = to_tensors(x=context_features(mesh, pose=True))
        return HierarchyData(**x, **arrays, sizes=(len(cluster), int(cluster.max()) + 1))

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        if self.training and not self.task.aligned:
            turn = torch.from_numpy(perturbed_pose(rng)).float()
            data.x = torch.cat([data.x[:, POSITION] @ turn, data.x[:, NORMAL] @ turn, data.x[:, DESCRIPTORS]], dim=1)
        return data

    def calibrate(self, batch: Batch) -> None:
        self.standardise.fit(batch.x)
        self.rarity.copy_(1 - torch.bincount(batch.y, batch.weight, len(self.rarity)) / batch.num_graphs)

    def encode(self, batch: Batch) -> list[Tensor]:
        """The features of the vertices, of the clusters and of the whole meshes."""
        sizes, x = [list(counts) for counts in zip(*batch.sizes, strict=True)], self.standardise(batch.x)
        vertices, clusters = (torch.arange(sum(counts), device=x.device) for counts in sizes)
        mesh = torch.empty_like(clusters).scatter_(0, batch.cluster, batch.batch)
        links = {(CLUSTER, VERTEX): (batch.cluster, vertices), (WHOLE, VERTEX): (batch.batch, vertices)}
        links |= {(WHOLE, CLUSTER): (mesh, clusters)}
        # The same links lead downwards too.
        links |= {types[::-1]: nodes[::-1] for types, nodes in links.items()}
        links |= {(VERTEX, VERTEX): batch.edge_index.unbind(), (CLUSTER, CLUSTER): batch.cluster_index.unbind()}

        means = x, average(x, batch.cluster, len(clusters)), average(x, batch.batch, batch.num_graphs)
        h = [stem(features) for stem, features in zip(self.stems, means, strict=True)]
        for block in self.blocks:
            h = block(h, links, sizes)
        return h

    def embed(self, batch: Batch) -> Tensor:
        return self.encode(batch)[WHOLE]

    def forward(self, batch: Batch) -> Tensor:
        h = self.encode(batch)
        above = h[CLUSTER].index_select(0, batch.cluster), h[WHOLE].index_select(0, batch.batch)
        on_vertices = self.head[0](torch.cat([h[VERTEX], *above], dim=1))  # a linear layer commutes with the mean
        return self.head[1:](average_of_three(on_vertices, batch.face.T))

    def loss(self, logits: Tensor, batch: Batch, smoothing: float) -> Tensor:
        if not self.focus:
            return super().loss(logits, batch, smoothing)
        log_p = logits.log_softmax(dim=1).gather(1, batch.y[:, None])[:, 0]
        focal = -(self.rarity[batch.y] * (1 - log_p.exp()) ** self.focus * log_p)
        return focal @ batch.weight / batch.num_graphs
