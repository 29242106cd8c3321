"""The rows of the ablations: one change at a time, beside the papers' figures."""

from typing import Any

from mtut.training.presets import PLAIN_ADAM
from mtut.training.rows import NAMES, Row, mixture

COSEG = ("chairs", "vases", "aliens")
NGD_IN_FULL = "NGD-PE, N_n=64, alpha=1, K=4"
# NGD-Transformer's Table 3, with a figure for each of `COSEG`.
NGD_VARIANTS: dict[str, tuple[dict[str, Any], tuple[float, ...] | None]] = {
    NGD_IN_FULL: ({}, (95.2, 91.8, 94.3)),
    "Laplacian encoding": ({"encoding": "laplacian"}, (94.2, 89.8, 93.3)),
    "no encoding": ({"encoding": "none"}, (92.2, 87.7, 91.5)),
    "N_n=32": ({"navigators": 32}, (94.7, 90.5, 93.8)),
    "N_n=256": ({"navigators": 256}, (94.8, 90.6, 93.9)),
    "alpha=0.1": ({"alpha": 0.1}, (92.8, 89.6, 92.2)),
    "alpha=0.5": ({"alpha": 0.5}, (94.3, 90.8, 93.2)),
    "alpha=2": ({"alpha": 2.0}, (94.2, 91.1, 93.3)),
    "alpha=3": ({"alpha": 3.0}, (93.1, 90.7, 93.4)),
    "K=8": ({"keep": 8}, (94.9, 91.6, 94.3)),
    "K=16": ({"keep": 16}, (94.9, 91.7, 94.3)),
    "Top-K pooling": ({"pooling": "topk"}, (94.4, 91.4, 93.6)),
    "up-pooling as printed": ({"up_pooling": "kept"}, None),
    "no skip connection, as printed": ({"skip": False}, None),
}
MME_IN_FULL = "MME: lambda from the agent, KL"
GATE_NAMES = {"dense": "two dense layers", "convolution": "a 3D convolution"}
GATE_NAMES |= {model: NAMES[model] for model in ("meshnet", "pdmeshnet", "meshwalker", "attwalk", "meshcnn")}


def hmc_ladder() -> list[Row]:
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


def ngd_ablations(kind: str) -> list[Row]:
    """Short runs on one of `COSEG`, scored on validation meshes. The paper's figures are on its test set."""
    short, rows = {"epochs": 12, "copies": 0, "votes": 0}, []
    for at, (label, (changes, figures)) in enumerate(NGD_VARIANTS.items()):
        options: dict[str, Any] = {"segment": True, "seeds": (0, 1, 2) if at < 3 else (0,), "validation": 0.25}
        published = figures[COSEG.index(kind)] if figures else None
        rows.append(Row(label, "ngd", f"coseg-{kind}", short | changes, published, **options))
    return rows


def as_published(label: str, published: float | None, experts: list[Row], runs: int = 3, **changes: Any) -> Row:
    """A mixture under the paper's protocol: its gate learns on the training meshes, and there is no second opinion."""
    changes = {"signal": "training", "doubt": 0.0} | changes
    return mixture(label, experts, published, changes=changes, seeds=tuple(range(runs)))


def mme_gates(experts: list[Row], figures: list[float], **shared: Any) -> list[Row]:
    """A column of Table 5, but for its last row. The paper has no MeshCNN gate."""
    each = zip(GATE_NAMES.items(), [*figures, None], strict=True)
    return [as_published(f"gate: {name}", figure, experts, 1, gate=gate, **shared) for (gate, name), figure in each]


def mme_ablations(experts: list[Row], **shared: Any) -> list[Row]:
    """Tables 5, 6, 7 and 10, and the two studies in the text of Section 5. The paper's figures are on 3D-FUTURE.

    `experts` are MeshWalker, AttWalk, MeshNet, and PD-MeshNet in place of the paper's fourth.
    """

    def row(label: str, published: float | None, members: list[Row] = experts[:3], runs: int = 3, **own: Any) -> Row:
        return as_published(label, published, members, runs, **shared, **own)

    fixed = {-1.0: 70.1, 0.0: 74.8, 0.01: 82.3, 0.1: 76.3, 0.5: 76.7, 1.0: 77.1}
    return [
        row(MME_IN_FULL, 86.1),
        *(row(f"lambda = {value:g}", figure, balance=value) for value, figure in fixed.items()),
        row("lambda at random", None, balance="random"),
        row("lambda = -1, with no cap", None, runs=1, balance=-1.0, cap=False),
        row("cosine in place of KL", 84.0, divergence="cosine"),
        row("MSE in place of KL", 82.9, divergence="mse"),
        row("no pre-training", 83.4, imitation=0),
        *mme_gates(experts[:3], [74.2, 76.4, 80.0, 81.7, 83.8, 84.6], **shared),
        row("2 experts: AttWalk, MeshNet", 85.9, experts[1:3]),
        row("4 experts: PD-MeshNet too", None, experts),
        *(row(f"3 x {one.label}", figure, [one] * 3) for one, figure in zip(experts, (82.9, 83.3, 75.6), strict=False)),
    ]
