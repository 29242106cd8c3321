"""The six published networks that MME mixes. Each class's defaults are its published widths."""

from mtut.experts.attwalk import AttWalk
from mtut.experts.meshcnn import MeshCNN
from mtut.experts.meshformer import MeshFormer
from mtut.experts.meshnet import MeshNet
from mtut.experts.meshwalker import MeshWalker
from mtut.experts.pdmeshnet.network import PDMeshNet
