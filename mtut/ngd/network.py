"""NGD-Transformer's classification and segmentation networks (Section 4.5)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError, check_choice
from mtut.mesh import Mesh
from mtut.mesh.descriptors import DESCRIPTORS, NORMAL, POSITION, SPIN_IMAGE
from mtut.mesh.pose import perturbed_pose
from mtut.model import Model, Standardise, Task, mlp
from mtut.ngd import crf, inputs
from mtut.ngd.chebnet import ChebNet, Laplacian
from mtut.ngd.encoding import ngd
from mtut.ngd.tokenizer import Tokenizer, up_pool_to_kept, up_pool_to_patch
from mtut.ngd.transformer import Encoder

# The columns of the 38 that each choice of inputs keeps: all; WKS and spin images; spin images; nothing.
FEATURES = {"all": slice(None), "intrinsic": DESCRIPTORS, "local": SPIN_IMAGE, "none": slice(0)}
CHOICES = {
    "features": tuple(FEATURES),
    "encoding": ("ngd", "laplacian", "none"),
    "pooling": ("sag", "topk"),
    "up_pooling": ("patch", "kept"),
    "geodesics": ("heat", "edges"),
}


class NGDTransformer(Model):
    """A local branch on the vertices, beside a global one on patch tokens.

    Args:
        width: d, the channels of every vertex and token.
        navigators: N_n; by default d, as Eq. 6 needs. Any other number is mapped to d linearly.
        alpha: How fast d_phi falls with distance (Eq. 4).
        keep: K, the vertices kept from each patch, and so the number of transformers.
        layers: In each transformer. 0 leaves the global branch out.
        encoding: "ngd", or "laplacian" or "none", neither of which has edge features.
        pooling: "sag" or "topk".
        up_pooling: "patch" returns a patch's tokens to all its vertices; "kept" is Eq. 12 as printed.
        skip: Whether each transformer layer adds its input to its result.
        crf: The weight of borders in the CRF that ends a segmentation; 0 leaves it out.
        geodesics: "heat" or "edges".
        spin_radius: How far a spin image reaches, at unit area.
        noise: In training, how much positions are stretched and descriptors offset at random.
        features: Which inputs a vertex has: one of `FEATURES`. The others are set to their mean.
        patches: N_u; by default about the square root of the vertex count.
        rescaled: Whether to take the logarithm of WKS and the root of spin images.
        final_norm: Whether a LayerNorm follows the encoder.
        read_local: Whether a classifier reads the local branch, as well as the tokens.
    """

    segments = True

    def __init__(
        self,
        task: Task,
        width: int = 64,
        navigators: int | None = None,
        alpha: float = 1.0,
        keep: int = 4,
        heads: int = 4,
        layers: int = 3,
        local_layers: int = 3,
        encoding: str = "ngd",
        pooling: str = "sag",
        up_pooling: str = "patch",
        skip: bool = True,
        crf: float = 0.08,
        geodesics: str = "heat",
        spin_radius: float = 0.25,
        noise: float = 0.05,
        features: str = "all",
        patches: int | None = None,
        rescaled: bool = True,
        final_norm: bool = True,
        read_local: bool = True,
    ) -> None:
        super().__init__(task)
        for name, value in zip(CHOICES, (features, encoding, pooling, up_pooling, geodesics), strict=True):
            check_choice(name, value, CHOICES[name])
        sizes = width, keep, heads, layers + 1, navigators or 1, patches or 1
        if min(sizes) < 1 or width % heads or alpha <= 0 or crf < 0:
            raise MtutError("NGD-Transformer needs positive sizes and alpha, and a width that its heads divide")
        self.navigators, self.alpha, self.crf = navigators or width, alpha, crf
        self.encoding, self.up_pooling, self.geodesics = encoding, up_pooling, geodesics
        self.spin_radius, self.noise = spin_radius, noise

        self.standardise = Standardise(inputs.FEATURES)
        self.unused = np.delete(np.arange(inputs.FEATURES), FEATURES[features]).tolist()
        self.patches, self.rescaled, self.read_local = patches, rescaled, read_local
        self.stem = mlp(inputs.FEATURES, width, width, width)
        self.local = ChebNet(width, local_layers)
        self.tokenizer = Tokenizer(width, keep, pooling)
        encoded = {"ngd": self.navigators, "laplacian": inputs.EIGENVECTORS, "none": width}[encoding]
        self.to_width = nn.Identity() if encoded == width else nn.Linear(encoded, width)
        self.encoder = Encoder(keep, width, heads, layers, edges=encoding == "ngd", skip=skip)
        self.norm = nn.LayerNorm(width) if final_norm else nn.Identity()
        if task.segment:
            self.fuse: nn.Module = nn.Linear(2 * width, width)
            self.head = mlp(width, width, task.classes)
        else:
            self.fuse = mlp(keep * width, 2 * width, width)
            self.head = mlp(2 * width, 2 * width, width, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        return inputs.prepare(mesh, self.navigators, self.geodesics, self.spin_radius, self.patches, self.rescaled)

    def preparation(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("navigators", "geodesics", "spin_radius", "patches", "rescaled")}

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        """Training starts the sampling at a random landmark. Prediction starts it at the outermost vertex."""
        if self.training:
            turn = torch.from_numpy(np.eye(3) if self.task.aligned else perturbed_pose(rng)).float()
            stretch = torch.from_numpy(rng.normal(1, self.noise, 3)).float()
            position, normal = data.x[:, POSITION] @ turn * stretch, data.x[:, NORMAL] @ turn
            data.x = torch.cat([position, normal, data.x[:, DESCRIPTORS]], dim=1)
            data.eigenvectors = data.eigenvectors * torch.from_numpy(rng.choice([-1, 1], inputs.EIGENVECTORS))
        return inputs.sample(data, self.navigators, int(rng.integers(len(data.rho))) if self.training else 0)

    def calibrate(self, batch: Batch) -> None:
        self.standardise.fit(batch.x)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Local features (V, d); tokens Z (K, B, N, d) with their vertices g (K, B, N); and the patches (V,).

        N is the most patches that a mesh of the batch has, and patch numbers run through B * N.
        """
        meshes, patches = len(batch.sizes), max(inputs.Sizes(*sizes).patches for sizes in batch.sizes)
        patch = batch.batch * patches + batch.patch
        x = self.standardise(batch.x)
        if self.training and self.noise:  # one random offset for each mesh, as between two shapes of one kind
            x[:, DESCRIPTORS] += 2 * self.noise * torch.randn_like(x[:meshes, DESCRIPTORS])[batch.batch]
        x[:, self.unused] = 0
        h = self.stem(x)
        y, g = self.tokenizer(h, batch.edge_index, patch, meshes * patches)
        y, g = y.unflatten(1, (meshes, patches)), g.unflatten(1, (meshes, patches))
        e = None
        if self.encoding == "ngd":
            phi = batch.phi[g]
            y = y + self.to_width(ngd(phi, batch.phi_of_navigators, self.alpha))  # Eq. 5, Eq. 6
            e = ngd(phi, phi, self.alpha)
        elif self.encoding == "laplacian":
            y = y + self.to_width(batch.eigenvectors[g])
        local = self.local(h, Laplacian(batch.edge_index, len(h)))
        present = g >= 0
        z = self.norm(self.encoder(y, e, present)) * present[..., None]
        return local, z if self.encoder.layers else 0 * z, g, patch

    def embed(self, batch: Batch) -> Tensor:
        """(B, 2 d) each mesh's mean over its patches, beside its mean over the local branch."""
        local, z, g, _ = self.encode(batch)
        patches = z.mean(dim=0) if self.task.segment else self.fuse(z.permute(1, 2, 0, 3).flatten(2)).relu()
        present = g[0, :, :, None] >= 0
        vertices = [part.mean(dim=0) for part in local.split([inputs.Sizes(*sizes).vertices for sizes in batch.sizes])]
        over_patches = (patches * present).sum(dim=1) / present.sum(dim=1)
        return torch.cat([over_patches, self.read_local * torch.stack(vertices)], dim=1)

    def forward(self, batch: Batch) -> Tensor:
        if not self.task.segment:
            return self.head(self.embed(batch))
        local, z, g, patch = self.encode(batch)
        z, g = z.flatten(1, 2), g.flatten(1)
        up = up_pool_to_patch(z, g, patch) if self.up_pooling == "patch" else up_pool_to_kept(z, g, len(local))
        fused = self.fuse(torch.cat([local, up], dim=1)).relu()
        # The paper labels vertices. Our labels are on faces, so the last two layers read the mean of three corners.
        return self.head(fused.index_select(0, batch.face.flatten()).unflatten(0, (3, -1)).mean(dim=0))

    def refine(self, logits: Tensor, batch: Batch) -> Tensor:
        """Where the CRF overrules the network, its label's logit is raised to just above the best."""
        if not (self.task.segment and self.crf):
            return logits
        _, faces, hinges, _ = zip(*batch.sizes, strict=True)
        unary, costs = -logits.log_softmax(dim=1) * batch.area[:, None], self.crf * batch.border_cost
        pairs = batch.hinges.split(hinges, dim=1)
        meshes = zip(unary.double().split(faces), pairs, costs.double().split(hinges), strict=True)
        labels = [crf.minimise(*(tensor.numpy(force=True) for tensor in mesh)) for mesh in meshes]
        chosen = torch.from_numpy(np.concatenate(labels)).to(logits.device)[:, None]
        best, first = logits.max(dim=1, keepdim=True)
        return logits.scatter(1, chosen, best + 1e-3 * (chosen != first))
