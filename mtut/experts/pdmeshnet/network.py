"""PD-MeshNet (Milano et al. 2020): attention on a primal graph of faces, x, and on a dual graph of edges, y."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import softmax

from mtut import MtutError
from mtut.experts.pdmeshnet.contraction import Graphs, contract, graphs_of
from mtut.layers.attention import SLOPE, GraphAttention
from mtut.layers.pooling import BatchNorm
from mtut.layers.sparse import average, mix
from mtut.mesh import NEXT, PREVIOUS, Mesh
from mtut.mesh.descriptors import context_channels, context_features
from mtut.mesh.features import LOG_RANGE, dihedral_angles
from mtut.model import Model, Standardise, Task, mlp, to_tensors

Pair = Sequence[Tensor]  # primal features (N, d) and dual features (L, d)


class Head(nn.Module):
    """The dual step is plain graph attention. Its result then scores the primal links."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.dual = GraphAttention(channels[1], width)
        self.u, self.p = nn.Linear(channels[0], width, bias=False), nn.Linear(width, 1, bias=False)

    def forward(self, x: Tensor, y: Tensor, graphs: Graphs) -> tuple[Tensor, Tensor, Tensor]:
        """New x and y before their ReLU, and the attention alpha (2 L,) on each link in each direction."""
        y = self.dual(y, graphs.dual_links)
        target, source = graphs.links.flatten(), graphs.links.flip(0).flatten()
        alpha = softmax(nn.functional.leaky_relu(y.relu() @ self.p.weight[0], SLOPE).repeat(2), target, None, len(x))
        return self.u(mix(x, alpha, target, source, len(x))), y, alpha


class Conv(nn.Module):
    """Heads side by side. As published, a node's own features are not used; `own` adds a linear map of them."""

    def __init__(self, channels: Sequence[int], width: int, heads: int, own: bool) -> None:
        super().__init__()
        self.heads = nn.ModuleList(Head(channels, width) for _ in range(heads))
        self.own = nn.ModuleList(nn.Linear(count, heads * width) for count in channels if own)

    def forward(self, h: Pair, graphs: Graphs) -> tuple[Pair, Tensor]:
        """New features, and each link's attention (L,) as a mean over heads and directions."""
        *results, alphas = zip(*(head(*h, graphs) for head in self.heads), strict=True)
        new = [torch.cat(parts, dim=1) if len(parts) > 1 else parts[0] for parts in results]
        if self.own:
            new = [messages + own(before) for messages, own, before in zip(new, self.own, h, strict=True)]
        return [part.relu() for part in new], torch.cat(alphas).detach().view(2 * len(alphas), -1).mean(dim=0)


class Block(nn.Module):
    def __init__(self, channels: Sequence[int], width: int, heads: int, own: bool) -> None:
        super().__init__()
        total = heads * width
        self.first, self.second = Conv(channels, width, heads, own), Conv((total, total), width, heads, own)
        self.batch_norms = nn.ModuleList(BatchNorm(total) for _ in range(2))
        # The paper normalises 16 groups of each node's channels, which leaves little of a narrow network.
        self.norms = nn.ModuleList(
            nn.LayerNorm(total) if own else nn.GroupNorm(math.gcd(16, total), total) for _ in range(2)
        )

    def forward(self, h: Pair, graphs: Graphs) -> tuple[Pair, Tensor]:
        u, _ = self.first(h, graphs)
        v, attention = self.second([norm(part) for norm, part in zip(self.batch_norms, u, strict=True)], graphs)
        return [norm(a + b).relu_() for norm, a, b in zip(self.norms, u, v, strict=True)], attention


class Layer(nn.Module):
    """A decoder's convolution, with its heads averaged, then batch normalisation and ReLU."""

    def __init__(self, channels: int, width: int, heads: int, own: bool) -> None:
        super().__init__()
        self.conv = Conv((channels, channels), width, heads, own)
        self.norms = nn.ModuleList(BatchNorm(width) for _ in range(2))

    def forward(self, h: Pair, graphs: Graphs) -> Pair:
        h = _mean_of_heads(self.conv(h, graphs)[0], len(self.conv.heads))
        return [norm(part).relu_() for norm, part in zip(self.norms, h, strict=True)]


class PDMeshNet(Model):
    """Blocks of primal-dual convolution with pooling after each; to segment, a decoder that unpools again.

    The dual features never depend on the primal ones, and the published classifier reads only the dual ones, so
    its primal branch never learns. Ours reads out from both graphs, to classify and to segment.
    """

    segments, prepared_by = True, ("own", "context")

    def __init__(
        self,
        task: Task,
        widths: Sequence[int] = (64, 128),  # each block's channels for one head
        heads: int = 3,
        keep: float = 0.8,  # the share of the links that each pooling leaves uncontracted
        # Whether a node uses its own features as well as its neighbours', and ratios are taken as logarithms.
        own: bool = False,
        context: bool = False,  # whether faces and edges also read `context_features`, which the paper's do not
    ) -> None:
        super().__init__(task)
        if min(heads, min(widths, default=0)) < 1 or not 0 < keep <= 1:
            raise MtutError("PD-MeshNet needs positive `widths` and `heads`, and `keep` above 0 and at most 1")
        self.heads, self.keep, self.own, self.context = heads, keep, own, context
        extra = context_channels(task.aligned) if context else 0
        inputs = [(1 + extra, 7 + extra), *((heads * width,) * 2 for width in widths[:-1])]
        self.standardise = nn.ModuleList(Standardise(count) for count in inputs[0])
        self.blocks = nn.ModuleList(Block(a, b, heads, own) for a, b in zip(inputs, widths, strict=True))
        if task.segment:
            decoder_widths = [2 * widths[-1], *widths[::-1]]
            self.middle = Layer(heads * widths[-1], decoder_widths[0], heads, own)
            self.narrow = nn.ModuleList(Layer(a, b, 1, own) for a, b in pairwise(decoder_widths))
            self.vanished = nn.ParameterList(torch.zeros(1, width) for width in decoder_widths[1:])
            self.up = nn.ModuleList(Layer(2 * width, width, 1, own) for width in decoder_widths[1:])
            self.head = mlp(2 * widths[0], task.classes)
        else:
            self.head = mlp(heads * widths[-1], 100, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        """A face has its share of the area. An inner edge has its dihedral angle, and for each of its two faces its
        length over the height, over the previous side and over the next side.
        """
        corners = mesh.vertices[mesh.faces]
        length = np.linalg.norm(corners[:, NEXT] - corners, axis=2).clip(1e-15)
        others = np.stack([(2 * mesh.areas[:, None] / length).clip(1e-30), length[:, PREVIOUS], length[:, NEXT]], 2)
        ratios = (length[..., None] / others).reshape(-1, 3)[mesh.hinges].clip(*LOG_RANGE)  # (2, L, 3)
        first, second = ratios[:, :, :1]  # the face with the smaller length over height comes first
        ratios = np.where(first <= second * (1 + 1e-6), ratios, ratios[::-1])
        edges, x = mesh.hinge_edges, mesh.areas[:, None] / mesh.areas.sum()
        if self.own:
            x, ratios = np.log((x * len(x)).clip(*LOG_RANGE)), np.log(ratios)
        y = np.concatenate([np.pi - dihedral_angles(mesh)[edges, None], *ratios], axis=1)
        if self.context:
            around = context_features(mesh, self.task.aligned)
            x = np.concatenate([x, around[mesh.faces].mean(axis=1)], axis=1)
            y = np.concatenate([y, around[mesh.edges[edges]].mean(axis=1)], axis=1)
        return Data(**to_tensors(x=x, edge_attr=y, edge_index=mesh.hinges // 3))

    def calibrate(self, batch: Batch) -> None:
        for standardise, features in zip(self.standardise, (batch.x, batch.edge_attr), strict=True):
            standardise.fit(features)  # type: ignore[operator]

    def encode(self, batch: Batch) -> tuple[Pair, Graphs, list[tuple[Pair, Graphs, Tensor, Tensor]]]:
        """The last features and graphs; and for each pooling those before it, with `contract`'s two maps."""
        h = [self.standardise[0](batch.x), self.standardise[1](batch.edge_attr)]
        graphs, before = graphs_of(batch.batch, batch.edge_index), []
        for block in self.blocks:
            h, attention = block(h, graphs)
            coarse, cluster, successor = contract(graphs, attention, self.keep)
            before.append((h, graphs, cluster, successor))
            survivors, graphs = torch.where(successor >= 0)[0], coarse
            x = average(h[0], cluster, len(graphs.mesh))
            h = [x, average(h[1], successor[survivors], graphs.links.shape[1], survivors)]
        return h, graphs, before

    def embed(self, batch: Batch) -> Tensor:
        """(B, d) each mesh's mean primal node plus its mean dual node."""
        (x, y), graphs, _ = self.encode(batch)
        return average(x, graphs.mesh, batch.num_graphs) + average(y, graphs.mesh[graphs.links[0]], batch.num_graphs)

    def forward(self, batch: Batch) -> Tensor:
        if not self.task.segment:
            return self.head(self.embed(batch))
        h, graphs, before = self.encode(batch)
        h = self.middle(h, graphs)
        for narrow, vanished, up, stored in zip(self.narrow, self.vanished, self.up, before[::-1], strict=True):
            x, y = narrow(h, graphs)
            skip, graphs, cluster, successor = stored
            # A link that pooling removed has successor -1, and gets the learned vector `vanished`.
            unpooled = x.index_select(0, cluster), torch.cat([vanished, y]).index_select(0, successor + 1)
            skip = _mean_of_heads(skip, self.heads)
            h = up([torch.cat(pair, dim=1) for pair in zip(unpooled, skip, strict=True)], graphs)
        links = torch.arange(len(h[1]), device=h[1].device).repeat(2)
        return self.head(torch.cat([h[0], average(h[1], graphs.links.flatten(), len(h[0]), links)], dim=1))


def _mean_of_heads(h: Pair, heads: int) -> Pair:
    return h if heads == 1 else [part.unflatten(1, (heads, -1)).mean(dim=1) for part in h]
