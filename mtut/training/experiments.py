"""What `mtut reproduce` can run: each experiment's rows, beside the published figures."""

from dataclasses import dataclass, field, replace
from typing import Any

from mtut.training.presets import PLAIN_ADAM


@dataclass(frozen=True)
class Row:
    """One line of a results table. `changes` alter the preset's recipe; `published` is in percent.

    `data` is a data set's name, or a folder in the data folder.
    """

    label: str
    model: str
    data: str
    changes: dict[str, Any] = field(default_factory=dict)
    published: float | None = None
    segment: bool = False
    aligned: bool | None = None
    seeds: tuple[int, ...] = (0, 1, 2)
    validation: float = 0.0  # if set, the row is scored on this share of the training set, not on the test set
    held_out: float = 0.0  # a further share that the row's run never sees, for a gate to learn on
    experts: tuple["Row", ...] = ()  # a mixture's


@dataclass(frozen=True)
class Experiment:
    title: str
    rows: list[Row]
    disturbed: bool = False  # also score rotated, rescaled and renumbered test meshes, and remeshed ones
    metric: str = "accuracy"  # the score that stands beside the published figure
    also: tuple[str, ...] = ()  # more scores for the table
    compared: bool = False  # set each mixture beside its experts, their vote and average, and the oracle


def _hmc_ladder() -> list[Row]:
    """Each step keeps those before it. The first is the TopoModelX tutorial, and the last our own recipe."""
    network = {"width": 60, "layers": 1, "residual": False, "copies": 0}
    optimiser = PLAIN_ADAM | {"batch_size": 1, "rate": 1e-3}
    start = network | optimiser | {"min_steps": 0}
    steps: list[tuple[str, dict[str, Any], bool]] = [
        ("the tutorial's recipe, 5 epochs", start | {"scaled": False, "epochs": 5}, True),
        ("+ 36 epochs", start | {"scaled": False}, True),
        ("+ logarithms and standardising", start, True),
        ("+ random rotations", start, False),
        ("+ our optimiser settings", network | {"min_steps": 0}, False),
        ("+ a second, residual layer; width 64", {"min_steps": 0, "copies": 0}, False),
        ("+ remeshed copies", {"min_steps": 0}, False),
    ]
    return [
        Row(label, "hmc", "shrec11", changes, aligned=aligned, validation=0.25) for label, changes, aligned in steps
    ]


def _ngd_ablations() -> list[Row]:
    """Table 3 on COSEG vases, one change at a time, in short runs. The paper's figures are on its test set."""
    variants: list[tuple[str, dict[str, Any], float | None]] = [
        ("NGD-PE, N_n=64, alpha=1, K=4", {}, 91.8),
        ("Laplacian encoding", {"encoding": "laplacian"}, 89.8),
        ("no encoding", {"encoding": "none"}, 87.7),
        ("N_n=32", {"navigators": 32}, 90.5),
        ("N_n=256", {"navigators": 256}, 90.6),
        ("alpha=0.1", {"alpha": 0.1}, 89.6),
        ("alpha=0.5", {"alpha": 0.5}, 90.8),
        ("alpha=2", {"alpha": 2.0}, 91.1),
        ("alpha=3", {"alpha": 3.0}, 90.7),
        ("K=8", {"keep": 8}, 91.6),
        ("K=16", {"keep": 16}, 91.7),
        ("Top-K pooling", {"pooling": "topk"}, 91.4),
        ("up-pooling as printed", {"up_pooling": "kept"}, None),
        ("no skip connection, as printed", {"skip": False}, None),
    ]
    short = {"epochs": 12, "copies": 0, "votes": 0}
    return [
        Row(
            label,
            "ngd",
            "coseg-vases",
            short | changes,
            published,
            True,
            seeds=(0, 1, 2) if at < 3 else (0,),
            validation=0.25,
        )
        for at, (label, changes, published) in enumerate(variants)
    ]


COSEG = {"aliens": 94.3, "chairs": 95.2, "vases": 91.8}
PSB = {"airplane": 96.67, "ant": 98.92, "armadillo": 91.13, "bearing": 88.62, "bird": 90.66, "bust": 65.32}
PSB |= {"chair": 98.39, "cup": 99.75, "fish": 95.69, "fourleg": 88.55, "glasses": 96.84, "hand": 90.32}
PSB |= {
    "human": 92.13,
    "mech": 95.13,
    "octopus": 98.82,
    "plier": 95.81,
    "table": 99.22,
    "teddy": 98.29,
    "vase": 90.03,
}

NAMES = {"meshcnn": "MeshCNN", "pdmeshnet": "PD-MeshNet", "meshwalker": "MeshWalker", "attwalk": "AttWalk"}
NAMES |= {"meshnet": "MeshNet", "meshformer": "MeshFormer"}
RETRIEVAL = "map", "ndcg", "map_probabilities", "ndcg_probabilities"


def _experts(data: str, published: dict[str, float | None], **options: Any) -> list[Row]:
    return [Row(NAMES[model], model, data, published=figure, **options) for model, figure in published.items()]


ON_SHREC = _experts("shrec11-10", {"meshwalker": 97.1, "meshcnn": 91.0, "pdmeshnet": 99.1, "attwalk": 99.7})
ON_CUBES = _experts("cubes", {"meshwalker": 98.6, "meshcnn": 92.2, "pdmeshnet": 94.4}, seeds=(0,), held_out=0.12)
ON_MODELNET = _experts(
    "ModelNet10_subset", dict.fromkeys(["meshwalker", "attwalk", "meshnet"]), aligned=True, seeds=(0,)
)
ON_HUMAN = _experts("human", {"meshcnn": 92.3, "pdmeshnet": 91.1, "meshformer": None}, segment=True, seeds=(0,))
ON_VASES = _experts("coseg-vases", {"meshcnn": None, "pdmeshnet": 97.8, "meshformer": None}, segment=True, seeds=(0,))
QUICKEST = Row("AttWalk, 56 epochs, no remeshed copies", "attwalk", "shrec11-10", {"epochs": 56, "copies": 0})
# A small task with room to gain, and the paper's experts for furniture: half of the training meshes score the rest.
HALF: dict[str, Any] = {"changes": {"epochs": 30}, "aligned": True, "seeds": (0,), "validation": 0.5}
ON_HALF = _experts("ModelNet10_subset", dict.fromkeys(["meshwalker", "attwalk", "meshnet", "pdmeshnet"]), **HALF)
BY_EDGES: dict[str, Any] = {"metric": "soft_edge", "also": ("by_face", "by_area")}
BY_FACES: dict[str, Any] = {"metric": "by_face", "also": ("soft_edge",), "compared": True}


def _mixture(label: str, experts: list[Row], published: float | None = None, **options: Any) -> Row:
    """A mixture on its experts' data, splits and seeds."""
    row = replace(experts[0], label=label, model="mme", changes={}, published=published, held_out=0.0)
    return replace(row, experts=tuple(experts), **options)


def _short(label: str, published: float | None, experts: list[Row] = ON_HALF[:3], runs: int = 3, **changes: Any) -> Row:
    """A short run on the small task, under the paper's protocol. The paper's figures are on 3D-FUTURE."""
    short = {"epochs": 2, "batch_size": 8, "imitation_meshes": 120, "signal": "training"}
    return _mixture(label, experts, published, changes=short | changes, seeds=tuple(range(runs)))


def _signals() -> list[Row]:
    """Which meshes should train the gate? On furniture the experts are far from fitting theirs; on SHREC11 they do."""
    fitted = _experts(
        "shrec11",
        dict.fromkeys(["meshwalker", "meshcnn", "pdmeshnet"]),
        changes={"epochs": 70},
        seeds=(0,),
        validation=0.75,
    )
    holding = [replace(row, held_out=0.2) for row in ON_HALF[:3]]
    return [
        _short("furniture, training meshes", None),
        _short("furniture, augmented meshes", None, signal="augmented"),
        _short("furniture, held-out meshes", None, holding, signal="held-out"),
        _short("SHREC11, training meshes", None, fitted, epochs=5),
        _short("SHREC11, augmented meshes", None, fitted, epochs=5, signal="augmented"),
    ]


def _mme_ablations() -> list[Row]:
    """Tables 5, 6, 7 and 10, and the two studies in the text of Section 5."""
    fixed = {-1.0: 70.1, 0.0: 74.8, 0.01: 82.3, 0.1: 76.3, 0.5: 76.7, 1.0: 77.1}
    gates = {"dense": 74.2, "convolution": 76.4, "meshnet": 80.0, "pdmeshnet": 81.7, "meshwalker": 83.8}
    names = NAMES | {"dense": "two dense layers", "convolution": "a 3D convolution"}
    return [
        _short("MME: lambda from the agent, KL", 86.1),
        *(_short(f"lambda = {value:g}", figure, balance=value) for value, figure in fixed.items()),
        _short("lambda at random", None, balance="random"),
        _short("lambda = -1, with no cap", None, runs=1, balance=-1.0, cap=False),
        _short("cosine in place of KL", 84.0, divergence="cosine"),
        _short("MSE in place of KL", 82.9, divergence="mse"),
        _short("no pre-training", 83.4, imitation=0),
        *(
            _short(f"gate: {names[gate]}", figure, runs=1, gate=gate)
            for gate, figure in (gates | {"attwalk": 84.6, "meshcnn": None}).items()
        ),
        _short("2 experts: AttWalk, MeshNet", 85.9, ON_HALF[1:3]),
        _short("4 experts: PD-MeshNet too", None, ON_HALF),
        *(
            _short(f"3 x {row.label}", figure, [row] * 3)
            for row, figure in zip(ON_HALF, (82.9, 83.3, 75.6), strict=False)
        ),
    ]


EXPERIMENTS = {
    "hmc-shrec11": Experiment("HMC on SHREC11, 16/4", [Row("HMC", "hmc", "shrec11", published=99.17)], disturbed=True),
    "hmc-shrec11-10": Experiment(
        "HMC on SHREC11, 10/10",
        [Row("HMC", "hmc", "shrec11-10"), Row("HMC without remeshed copies", "hmc", "shrec11-10", {"copies": 0})],
        disturbed=True,
    ),
    "hmc-ablation": Experiment("From the TopoModelX tutorial's recipe to ours", _hmc_ladder()),
    "ngd-coseg": Experiment(
        "NGD-Transformer on simplified COSEG; the paper used larger meshes",
        [Row(kind, "ngd", f"coseg-{kind}", published=figure, segment=True) for kind, figure in COSEG.items()],
    ),
    "ngd-psb": Experiment(
        "NGD-Transformer on Labeled PSB, 16/4; the paper gives no split",
        [Row(kind, "ngd", f"psb-{kind}", published=figure, segment=True, seeds=(0,)) for kind, figure in PSB.items()],
    ),
    "ngd-shrec11-10": Experiment(
        "NGD-Transformer on SHREC11, 10/10", [Row("NGD", "ngd", "shrec11-10")], disturbed=True
    ),
    "ngd-modelnet10-subset": Experiment(
        "NGD-Transformer on a subset of ModelNet10, 675/594; the paper has 97.6% on the full set",
        [Row("NGD", "ngd", "ModelNet10_subset", aligned=True, seeds=(0,))],
    ),
    "ngd-ablation": Experiment("NGD-Transformer's Table 3, in short runs on COSEG vases", _ngd_ablations()),
    "experts-shrec11-10": Experiment(
        "The experts on SHREC11, 10/10", [*ON_SHREC, QUICKEST], disturbed=True, also=("map", "remeshed_accuracy")
    ),
    "experts-cubes": Experiment(
        "The experts on Cube Engraving, with 2 of each class's 17 training silhouettes held out", ON_CUBES
    ),
    "experts-modelnet10-subset": Experiment(
        "The experts on a subset of ModelNet10, 675/594", ON_MODELNET, also=RETRIEVAL
    ),
    "experts-human": Experiment("The experts on Human Body, by soft edge accuracy", ON_HUMAN, **BY_EDGES),
    "experts-coseg-vases": Experiment("The experts on COSEG vases, by soft edge accuracy", ON_VASES, **BY_EDGES),
    "mme-shrec11-10": Experiment(
        "MME on SHREC11, 10/10",
        [
            _mixture("the paper's three", ON_SHREC[:3], 100.0),
            _mixture("our best three", [ON_SHREC[i] for i in (3, 2, 0)]),
        ],
        compared=True,
    ),
    "mme-cubes": Experiment("MME on Cube Engraving", [_mixture("the paper's three", ON_CUBES, 100.0)], compared=True),
    "mme-modelnet10-subset": Experiment(
        "MME on a subset of ModelNet10, 675/594",
        [_mixture("the paper's three", ON_MODELNET)],
        also=("map", "ndcg"),
        compared=True,
    ),
    "mme-human": Experiment("MME on Human Body, by face", [_mixture("the paper's three", ON_HUMAN, 94.5)], **BY_FACES),
    "mme-coseg-vases": Experiment("MME on COSEG vases, by face", [_mixture("the paper's three", ON_VASES)], **BY_FACES),
    "mme-ablation": Experiment(
        "MME's ablations, in short runs on half of the ModelNet10 subset's training meshes", _mme_ablations()
    ),
    "mme-signal": Experiment("Which meshes train the gate and give the reward, in short runs", _signals()),
    "mme-ablation-experts": Experiment("The experts of those ablations, each alone", ON_HALF),
}
