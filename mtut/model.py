"""The interface that every model implements, so that one loop can train, save and run them all."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.mesh import Mesh, random_rotation

AMD_AVX512 = all(map(torch.cpu.get_capabilities().get, ["sse4a", "avx512_f"]))  # only AMD has SSE4a


@dataclass(frozen=True)
class Task:
    """What the data asks of a model."""

    classes: int  # how many classes, or parts, there are
    aligned: bool = False  # whether all meshes have the same orientation
    segment: bool = False  # whether every face gets a label, or the whole mesh one
    faces: int | None = None  # the working size, to which meshes far from it are remeshed; None takes them as they are
    watertight: bool = False  # whether every mesh is first replaced by a closed skin, as for polygon soup
    keep_size: bool = False  # whether the labels may depend on a mesh's size, in the units of its file
    handed: bool = False  # whether they depend on left and right
    keep_debris: bool = False  # whether they depend on tiny pieces, which are otherwise dropped
    all_outwards: bool = False  # whether open sheets and cavities are turned outwards, as in runs of format 1


class Model(nn.Module):
    """A network on meshes. Write `prepare` and `forward`; the other steps have defaults.

    A subclass is built as `Subclass(task, **settings)`, with settings that JSON can hold.
    """

    classifies, segments = True, False  # whether `forward` can give a row for each mesh, and for each face
    prepared_by: tuple[str, ...] | None = None  # the attributes that `prepare` reads: see `preparation`
    test_seed = 0  # seeds `sample` at prediction time

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    def prepare(self, mesh: Mesh) -> Data:
        """The model's inputs for one repaired, normalised mesh of the working size. Done once, and cached."""
        raise NotImplementedError

    def preparation(self) -> dict[str, Any] | None:
        """Every setting that `prepare` reads, to key the disk cache. None turns that cache off."""
        return None if self.prepared_by is None else {name: getattr(self, name) for name in self.prepared_by}

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        """Augmentation or walks, drawn each time a mesh is used. `data` is a shallow copy: never edit its tensors.

        By default, training on unaligned data rotates `data.pos` at random.
        """
        if self.training and not self.task.aligned and data.pos is not None:
            data.pos = data.pos @ torch.from_numpy(random_rotation(rng)).to(data.pos.dtype)
        return data

    def calibrate(self, batch: Batch) -> None:
        """Set feature statistics from a batch of training meshes, once, before training."""

    def forward(self, batch: Batch) -> Tensor:
        """Logits, (B, C) to classify or (F, C) to segment. In eval mode, meshes do not affect each other."""
        raise NotImplementedError

    def embed(self, batch: Batch) -> Tensor:
        """(B, d) a descriptor of each mesh; by default its class probabilities, for each of its rows."""
        return self(batch).softmax(dim=1)

    def loss(self, logits: Tensor, batch: Batch, smoothing: float) -> Tensor:
        """By default, cross-entropy against `batch.y`. `batch.weight` adds up to 1 over each mesh's rows."""
        rows = nn.functional.cross_entropy(logits, batch.y, label_smoothing=smoothing, reduction="none")
        return rows @ batch.weight / batch.num_graphs

    def refine(self, logits: Tensor, batch: Batch) -> Tensor:
        """A last step at prediction time; by default none."""
        return logits


class Standardise(nn.Module):
    """Shift and scale each channel by statistics of the training set, which are saved with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def fit(self, x: Tensor) -> None:
        std, mean = torch.std_mean(x, dim=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 1e-4, std, 1))  # a constant channel holds rounding noise alone

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Linear(nn.Linear):
    """`nn.Linear`, which on AMD's newer processors trains on a large matrix as a 1 x 1 convolution of 16 images.

    Torch gives products to MKL, and convolutions to oneDNN, which is twice as fast there, and slower elsewhere.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (AMD_AVX512 and self.training and x.is_cpu and x.dim() == 2 and len(x) * self.weight.numel() > 2e7):
            return super().forward(x)
        images = padded(x).reshape(16, -1, 1, x.shape[1]).permute(0, 3, 1, 2)
        images = nn.functional.conv2d(images, self.weight[:, :, None, None], self.bias)
        return images.permute(0, 2, 3, 1).flatten(0, 2)[: len(x)]


def padded(x: Tensor) -> Tensor:
    """(N, d) with rows of zeros added, so that oneDNN, which compiles a kernel for each N, meets few different ones."""
    missing = -len(x) % 2 ** max(4, len(x).bit_length() - 5)
    return torch.cat([x, x.new_zeros(missing, x.shape[1])]) if missing and AMD_AVX512 and x.is_cpu else x


def mlp(*widths: int) -> nn.Sequential:
    """Linear maps through `widths`, with a ReLU between each two."""
    layers = [layer for a, b in pairwise(widths) for layer in (Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def to_tensor(array: np.ndarray) -> Tensor:
    """A contiguous copy of the array, as float32 or int64."""
    return torch.from_numpy(array.astype(np.float32 if array.dtype.kind == "f" else np.int64, order="C"))


def to_tensors(**arrays: np.ndarray) -> dict[str, Tensor]:
    """`to_tensor` for each field of a `Data`."""
    return {name: to_tensor(array) for name, array in arrays.items()}


def class_dependent_tensors(model: nn.Module, wider: nn.Module) -> set[str]:
    """The names of the weights that have a row for each class, found by comparing with a model of more classes."""
    other = wider.state_dict()
    return {name for name, tensor in model.state_dict().items() if tensor.shape != other[name].shape}
