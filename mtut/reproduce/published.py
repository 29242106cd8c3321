"""Every published figure that we compare with, in percent. No other module repeats one."""

# HMC: the TopoModelX tutorial, and the book edition of Hajij et al. All but the parts are on SHREC11, 16/4.
HMC_TUTORIAL = 32.5
HMC = 99.17
HMC_IDENTITY = 96.67
HMC_VARIANTS = {"mapper pooling, first variant": 98.1, "mapper pooling, second variant": 97.1, "point clouds": 95.2}
HMC_PARTS = {"coseg-aliens": 93.7, "coseg-chairs": 98.3, "coseg-vases": 93.4, "human": 87.3}

# NGD-Transformer, Table 1.
NGD_MODELNET = {"modelnet10": 97.6, "modelnet40": 94.0}
# Table 2.
NGD_PSB = {
    "airplane": 96.67, "ant": 98.92, "armadillo": 91.13, "bearing": 88.62, "bird": 90.66, "bust": 65.32,
    "chair": 98.39, "cup": 99.75, "fish": 95.69, "fourleg": 88.55, "glasses": 96.84, "hand": 90.32, "human": 92.13,
    "mech": 95.13, "octopus": 98.82, "plier": 95.81, "table": 99.22, "teddy": 98.29, "vase": 90.03,
}  # fmt: skip
# Table 3, with a column for each of these COSEG sets.
COSEG = ("chairs", "vases", "aliens")
NGD_COSEG = (95.2, 91.8, 94.3)
NGD_ABLATIONS = {
    "Laplacian encoding": (94.2, 89.8, 93.3),
    "no encoding": (92.2, 87.7, 91.5),
    "N_n=32": (94.7, 90.5, 93.8),
    "N_n=256": (94.8, 90.6, 93.9),
    "alpha=0.1": (92.8, 89.6, 92.2),
    "alpha=0.5": (94.3, 90.8, 93.2),
    "alpha=2": (94.2, 91.1, 93.3),
    "alpha=3": (93.1, 90.7, 93.4),
    "K=8": (94.9, 91.6, 94.3),
    "K=16": (94.9, 91.7, 94.3),
    "Top-K pooling": (94.4, 91.4, 93.6),
}
# The table lists its default settings three more times, with other figures.
NGD_DEFAULT_AGAIN = {"N_n=64": (94.8, 90.6, 93.9), "alpha=1": (94.9, 91.5, 93.9), "K=4": (94.8, 91.5, 94.1)}

# The experts, from their authors, some as MME's tables quote them. Parts are scored by edge.
EXPERTS = {
    "shrec11-10": {"meshwalker": 97.1, "meshcnn": 91.0, "pdmeshnet": 99.1, "attwalk": 99.7},
    "cubes": {"meshwalker": 98.6, "meshcnn": 92.2, "pdmeshnet": 94.4},
    "human": {"meshcnn": 92.3, "pdmeshnet": 91.1},
    "coseg-vases": {"pdmeshnet": 97.8},
}

# MME, Tables 1 and 2.
MME_ACCURACY = {"3d-future": 86.1, "modelnet40": 92.9, "shrec11-10": 100.0, "cubes": 100.0}
# Table 3.
MME_MAP = {"shapenet": 93.2, "modelnet40": 92.9}
MME_NDCG = {"shapenet": 93.8}
# Table 4.
MME_BY_FACE = {"human": 94.5, "partnet": 69.9}
MME_BY_EDGE = {"human": 99.7, "coseg": 99.9, "partnet": 71.0}
# Table 5, with a figure for each of these gates.
MME_GATE_ORDER = ("dense", "convolution", "meshnet", "pdmeshnet", "meshwalker", "attwalk")
MME_GATES = {
    "3d-future": (74.2, 76.4, 80.0, 81.7, 83.8, 84.6),
    "human": (92.0, 92.2, 92.7, 93.5, 93.8, 94.0),
    "shapenet": (83.4, 84.5, 85.1, 85.5, 86.9, 90.5),
}
# Tables 6 to 10, all on 3D-FUTURE.
MME_FIXED_LAMBDA = {-1.0: 70.1, 0.0: 74.8, 0.01: 82.3, 0.1: 76.3, 0.5: 76.7, 1.0: 77.1}
MME_LOSSES = {"diversity only": 82.3, "cosine": 84.0, "mse": 82.9}
MME_SHARE_CHOSEN = {"armchair, AttWalk": 90.9, "bar stool, MeshWalker": 80.0, "kids bed, MeshNet": 91.7}
MME_AFTER_MIXING = {"armchair, AttWalk": 87.6, "bar stool, MeshWalker": 83.2, "kids bed, MeshNet": 80.2}
MME_THREE_COPIES = {"meshwalker": 82.9, "attwalk": 83.3, "meshnet": 75.6}
# The text of Section 5.
MME_NO_PRETRAINING = 83.4
MME_TWO_EXPERTS = {"3d-future": 85.9, "modelnet40": 92.8}
MME_FOUR_EXPERTS = {"3d-future": 86.2, "modelnet40": 92.9}
