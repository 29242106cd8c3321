"""The rows of the ablations: one change at a time, beside the papers' figures."""

from typing import Any

from mtut.registry import NETWORKS
from mtut.reproduce import published
from mtut.reproduce.rows import Row, mixture_row
from mtut.training.presets import PLAIN_ADAM

NGD_IN_FULL = "NGD-PE, N_n=64, alpha=1, K=4"
NGD_VARIANTS: dict[str, dict[str, Any]] = {
    NGD_IN_FULL: {},
    "Laplacian encoding": {"encoding": "laplacian"},
    "no encoding": {"encoding": "none"},
    "N_n=32": {"navigators": 32},
    "N_n=256": {"navigators": 256},
    "alpha=0.1": {"alpha": 0.1},
    "alpha=0.5": {"alpha": 0.5},
    "alpha=2": {"alpha": 2.0},
    "alpha=3": {"alpha": 3.0},
    "K=8": {"keep": 8},
    "K=16": {"keep": 16},
    "Top-K pooling": {"pooling": "topk"},
    "up-pooling as printed": {"up_pooling": "kept"},
    "no skip connection, as printed": {"skip": False},
}
MME_IN_FULL = "MME: lambda from the agent, KL"
GATE_TITLES = {"dense": "two dense layers", "convolution": "a 3D convolution"}
GATE_TITLES |= {name: network.title for name, network in NETWORKS.items()}


def hmc_ablations() -> list[Row]:
    """From the TopoModelX tutorial's recipe to ours. Each row keeps the changes of the rows before it."""
    network = {"width": 60, "layers": 1, "residual": False, "copies": 0}
    optimiser = PLAIN_ADAM | {"batch_size": 1, "rate": 1e-3}
    start = network | optimiser | {"min_steps": 0}
    steps: list[tuple[str, dict[str, Any], bool]] = [  # the label, the changes, and whether the data counts as aligned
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
    """Short runs on one COSEG set, scored on validation meshes. The paper's figures are on its test set."""
    figures = {NGD_IN_FULL: published.NGD_COSEG} | published.NGD_ABLATIONS
    column, rows = published.COSEG.index(kind), []
    for label, changes in NGD_VARIANTS.items():
        seeds = (0, 1, 2) if not changes or "encoding" in changes else (0,)
        figure = figures[label][column] if label in figures else None
        short = {"epochs": 12, "copies": 0, "votes": 0} | changes
        rows.append(Row(label, "ngd", f"coseg-{kind}", short, figure, segment=True, seeds=seeds, validation=0.25))
    return rows


def as_published(label: str, figure: float | None, experts: list[Row], seeds: int = 3, **changes: Any) -> Row:
    """A mixture under the paper's protocol: its gate learns on the training meshes, and there is no second opinion."""
    changes = {"signal": "training", "doubt": 0.0} | changes
    return mixture_row(label, experts, figure, changes=changes, seeds=tuple(range(seeds)))


def mme_gates(experts: list[Row], column: str, **changes: Any) -> list[Row]:
    """The other gates in one data set's `column` of Table 5, and MeshCNN, which the paper does not try as a gate."""
    figures = dict(zip(published.MME_GATE_ORDER, published.MME_GATES[column], strict=True))
    return [
        as_published(f"gate: {GATE_TITLES[gate]}", figures.get(gate), experts, seeds=1, gate=gate, **changes)
        for gate in [*figures, "meshcnn"]
    ]


def mme_ablations(experts: list[Row], **shared: Any) -> list[Row]:
    """Tables 5, 6, 7 and 10, and the two studies in the text of Section 5. The paper's figures are on 3D-FUTURE.

    `experts` are MeshWalker, AttWalk, MeshNet, and PD-MeshNet in place of the paper's fourth.
    """
    three = experts[:3]

    def row(label: str, figure: float | None, mixed: list[Row] = three, **changes: Any) -> Row:
        return as_published(label, figure, mixed, **shared, **changes)

    return [
        row(MME_IN_FULL, published.MME_ACCURACY["3d-future"]),
        *(row(f"lambda = {value:g}", figure, balance=value) for value, figure in published.MME_FIXED_LAMBDA.items()),
        row("lambda at random", None, balance="random"),
        row("lambda = -1, with no cap", None, seeds=1, balance=-1.0, cap=False),
        row("cosine in place of KL", published.MME_LOSSES["cosine"], divergence="cosine"),
        row("MSE in place of KL", published.MME_LOSSES["mse"], divergence="mse"),
        row("no pre-training", published.MME_NO_PRETRAINING, imitation=0),
        *mme_gates(three, "3d-future", **shared),
        row("2 experts: AttWalk, MeshNet", published.MME_TWO_EXPERTS["3d-future"], three[1:]),
        row("4 experts: PD-MeshNet too", None, experts),
        *(row(f"3 x {expert.label}", published.MME_THREE_COPIES[expert.model], [expert] * 3) for expert in three),
    ]
