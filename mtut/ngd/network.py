"""NGD-Transformer's classification and segmentation networks (Section 4.5)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError, check_choice
from mtut.mesh import Mesh, perturbed_pose
from mtut.mesh.descriptors import DESCRIPTORS, NORMAL, POSITION, SPIN_IMAGE
from mtut.model import Linear, Model, Standardise, Task, mlp
from mtut.ngd import crf, inputs
from mtut.ngd.chebnet import ChebNet, Laplacian
from mtut.ngd.encoding import ngd
from mtut.ngd.tokenizer import Tokenizer, up_pool_to_kept, up_pool_to_patch
from mtut.ngd.transformer import Encoder

# The columns that each choice of inputs keeps: all; WKS and spin images; spin images; nothing.
FEATURES = {"all": slice(None), "intrinsic": DESCRIPTORS, "local": SPIN_IMAGE, "none": slice(0)}
CHOICES = {
    "features": tuple(FEATURES),
    "encoding": ("ngd", "laplacian", "none"),
    "pooling": ("sag", "topk"),
    "up_pooling": ("patch", "kept"),
    "geodesics": ("heat", "edges"),
}


class NGDTransformer(Model):
    """A local branch on the vertices, beside a global one on patch tokens."""

    segments = True
    prepared_by = "navigators", "geodesics", "spin_radius", "patches", "rescaled", "more_radii", "half_precision"

    def __init__(
        self,
        task: Task,
        width: int = 64,  # d, the channels of every vertex and token
        navigators: int | None = None,  # N_n; by default d, as Eq. 6 needs. Any other number is mapped to d linearly
        alpha: float = 1.0,  # how fast d_phi falls with distance (Eq. 4)
        keep: int = 4,  # K, the vertices kept from each patch, and so the number of transformers
        heads: int = 4,
        layers: int = 3,  # in each transformer. 0 leaves the global branch out
        local_layers: int = 3,
        encoding: str = "ngd",  # "ngd", or "laplacian" or "none", neither of which has edge features
        pooling: str = "sag",  # "sag" or "topk"
        up_pooling: str = "patch",  # "patch" returns a patch's tokens to all its vertices; "kept" is Eq. 12 as printed
        skip: bool = True,  # whether each transformer layer adds its input to its result
        crf: float = 0.08,  # the weight of borders in the CRF that ends a segmentation; 0 leaves it out
        geodesics: str = "heat",  # "heat" or "edges"
        spin_radius: float = 0.25,  # how far a spin image reaches, at unit area
        noise: float = 0.05,  # in training, how much positions are stretched and descriptors offset at random
        features: str = "all",  # which inputs a vertex has: one of `FEATURES`. The others are set to their mean
        patches: int | None = None,  # N_u; by default about the square root of the vertex count
        rescaled: bool = True,  # whether to take the logarithm of WKS and the root of spin images
        final_norm: bool = True,  # whether a LayerNorm follows the encoder
        read_local: bool = True,  # whether a classifier reads the local branch, as well as the tokens
        more_radii: tuple[float, ...] = (),  # a vertex also reads a spin image of each of these radii
        half_precision: bool = False,  # whether inputs are rounded to 16 bits, which halves their cache
    ) -> None:
        super().__init__(task)
        for name, value in zip(CHOICES, (features, encoding, pooling, up_pooling, geodesics), strict=True):
            check_choice(name, value, CHOICES[name])
        sizes = width, keep, heads, layers + 1, navigators or 1, patches or 1
        if min(sizes) < 1 or width % heads or min(alpha, spin_radius, *more_radii) <= 0 or crf < 0:
            raise MtutError("NGD-Transformer needs positive sizes, radii and alpha, and a width that its heads divide")
        self.navigators, self.alpha, self.crf, self.read_local = navigators or width, alpha, crf, read_local
        self.encoding, self.up_pooling, self.geodesics = encoding, up_pooling, geodesics
        self.spin_radius, self.more_radii, self.noise = spin_radius, more_radii, noise
        self.patches, self.rescaled, self.half_precision = patches, rescaled, half_precision

        channels = inputs.FEATURES + 16 * len(more_radii)
        self.standardise, self.unused = Standardise(channels), np.delete(range(channels), FEATURES[features]).tolist()
        self.stem = mlp(channels, width, width, width)
        self.local = ChebNet(width, local_layers)
        self.tokenizer = Tokenizer(width, keep, pooling)
        encoded = {"ngd": self.navigators, "laplacian": inputs.EIGENVECTORS, "none": width}[encoding]
        self.to_width = nn.Identity() if encoded == width else nn.Linear(encoded, width)
        self.encoder = Encoder(keep, width, heads, layers, edges=encoding == "ngd", skip=skip)
        self.norm = nn.LayerNorm(width) if final_norm else nn.Identity()
        if task.segment:
            self.fuse: nn.Module = Linear(2 * width, width)
            self.head = mlp(width, width, task.classes)
        else:
            self.fuse = mlp(keep * width, 2 * width, width)
            self.head = mlp(2 * width, 2 * width, width, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        radii = self.spin_radius, *self.more_radii
        data = inputs.prepare(mesh, self.navigators, self.geodesics, radii, self.patches, self.rescaled)
        return data.apply(lambda x: x.half().float(), "x", "rho", "eigenvectors") if self.half_precision else data

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        """Training starts the sampling at a random landmark. Prediction starts it at the outermost vertex."""
        if self.training:
            turn = torch.from_numpy(np.eye(3) if self.task.aligned else perturbed_pose(rng)).float()
            stretch = torch.from_numpy(rng.normal(1, self.noise, 3)).float()
            position, normal = data.x[:, POSITION] @ turn * stretch, data.x[:, NORMAL] @ turn
            data.x = torch.cat([position, normal, data.x[:, DESCRIPTORS]], dim=1)
            if self.noise:  # one offset of the standardised descriptors, as between two shapes of one kind
                data.offset = 2 * self.noise * torch.randn(1, data.x[:, DESCRIPTORS].shape[1])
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
        if self.training and "offset" in batch:
            x[:, DESCRIPTORS] += batch.offset[batch.batch]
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
