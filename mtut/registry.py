"""The list of networks. It names their classes without importing them, so that `mtut --help` needs no torch."""

NETWORKS = {
    "hmc": "mtut.hmc:HMC",
    "ngd": "mtut.ngd:NGDTransformer",
    "meshcnn": "mtut.experts:MeshCNN",
    "meshwalker": "mtut.experts:MeshWalker",
    "attwalk": "mtut.experts:AttWalk",
    "meshnet": "mtut.experts:MeshNet",
    "pdmeshnet": "mtut.experts:PDMeshNet",
    "meshformer": "mtut.experts:MeshFormer",
}
MIXTURE = "mme"  # the name of a mixture of any of these
DEFAULT_EXPERTS = {"classify": ("pdmeshnet", "ngd", "hmc"), "segment": ("ngd", "meshformer", "meshcnn")}
