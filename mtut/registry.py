"""The list of networks. It names their classes without importing them, so that `mtut --help` needs no torch."""

from typing import NamedTuple


class Network(NamedTuple):
    title: str  # as tables print it
    path: str  # "module:Class"


NETWORKS = {
    "hmc": Network("HMC", "mtut.hmc:HMC"),
    "ngd": Network("NGD", "mtut.ngd:NGDTransformer"),
    "meshcnn": Network("MeshCNN", "mtut.experts:MeshCNN"),
    "meshwalker": Network("MeshWalker", "mtut.experts:MeshWalker"),
    "attwalk": Network("AttWalk", "mtut.experts:AttWalk"),
    "meshnet": Network("MeshNet", "mtut.experts:MeshNet"),
    "pdmeshnet": Network("PD-MeshNet", "mtut.experts:PDMeshNet"),
    "meshformer": Network("MeshFormer", "mtut.experts:MeshFormer"),
}
MIXTURE = "mme"  # the name of a mixture of any of these
