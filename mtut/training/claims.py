"""Every figure that the three sources publish for their own methods, and where ours for it is kept."""

from dataclasses import dataclass, replace

from mtut.training.ablations import COSEG, MME_IN_FULL
from mtut.training.experiments import experiment_of
from mtut.training.rows import THREE


@dataclass(frozen=True)
class Claim:
    """A published figure in percent, and the row called `label` of the `experiments`, whose mean answers it.

    Attributes:
        metric: Which score, if not the experiment's own.
        full: For an ablation, the published figure of the full method, which is the experiment's first row.
        lacking: What keeps us from running it.
        stand_in: An experiment with the same rows on other data.
        command: What would run it, if not `mtut reproduce`.
    """

    source: str
    entry: str
    published: float
    experiments: tuple[str, ...] = ()
    label: str = ""
    metric: str | None = None
    full: float | None = None
    lacking: str = ""
    stand_in: str | None = None
    command: str = ""


def _rows(source: str, data: str, name: str, lacking: str = "", start: str | tuple[str, ...] = "") -> list[Claim]:
    """A claim for each row of an experiment that has a published figure, and whose label has this `start`."""
    rows = [row for row in experiment_of(name).rows if row.label.startswith(start)]
    return [
        Claim(source, f"{data}{row.label}", row.published, (name,), row.label, lacking=lacking)
        for row in rows
        if row.published
    ]


def _hmc() -> list[Claim]:
    tutorial, identity = _rows("HMC tutorial", "SHREC11 16/4: ", "hmc-variants")
    book, own = "Hajij et al.", "train(YourModel, 'shrec11')"
    others = {"mapper pooling, first variant": 98.1, "mapper pooling, second variant": 97.1, "point clouds": 95.2}
    return [
        tutorial,
        *_rows(book, "SHREC11 16/4: ", "hmc-shrec11"),
        replace(identity, source=book),
        *(
            Claim(book, f"SHREC11: {name}", figure, lacking="a model that we lack", command=own)
            for name, figure in others.items()
        ),
        *_rows(book, "", "hmc-segmentation"),
    ]


def _ngd() -> list[Claim]:
    claims = _rows("NGD Table 1", "", "ngd-modelnet", "we lack the full set")
    claims += _rows("NGD Table 2", "PSB ", "ngd-psb") + _rows("NGD Table 3", "COSEG ", "ngd-coseg")
    # The table lists its default settings three more times, with other figures.
    again = {"N_n=64": (94.8, 90.6, 93.9), "alpha=1": (94.9, 91.5, 93.9), "K=4": (94.8, 91.5, 94.1)}
    for at, kind in enumerate(COSEG):
        name = "ngd-ablation" + f"-{kind}" * (kind != "vases")
        full, *variants = _rows("NGD Table 3", f"COSEG {kind}: ", name)
        claims += [replace(claim, full=full.published) for claim in variants]
        for label, figures in again.items():
            claims.append(replace(full, entry=f"COSEG {kind}: the default, as {label}", published=figures[at]))
    return claims


def _mme() -> list[Claim]:
    future, modelnet, shapenet, partnet = (
        f"we lack {n}" for n in ("3D-FUTURE", "ModelNet40", "ShapeNet-Core55", "PartNet")
    )

    def on(name: str, source: str, entry: str, figure: float, metric: str | None = None, lacking: str = "") -> Claim:
        return Claim(
            f"MME {source}", entry, figure, (f"mme-{name}",), MME_IN_FULL if lacking else THREE, metric, lacking=lacking
        )

    def ablated(source: str, *start: str) -> list[Claim]:
        claims = _rows(f"MME {source}", "3D-FUTURE: ", "mme-3d-future", future, start)
        return [replace(claim, full=86.1, stand_in="mme-ablation") for claim in claims]

    human = _rows("MME Table 5", "Human Body: ", "mme-human-gates", start="gate")
    retrieval = _rows("MME Table 5", "ShapeNet-Core55, mAP: ", "mme-shapenet", shapenet, "gate")
    classes = {
        "armchair, AttWalk": (90.9, 87.6),
        "bar stool, MeshWalker": (80.0, 83.2),
        "kids bed, MeshNet": (91.7, 80.2),
    }
    command = "mtut reproduce mme-3d-future; then gate_weights and experts_of, by class"
    by_class = [
        replace(
            on("3d-future", f"Table {8 + at}", f"3D-FUTURE: {pair}, {what}", figures[at], lacking=future),
            label="",
            command=command,
        )
        for at, what in enumerate(["share chosen", "accuracy after mixing"])
        for pair, figures in classes.items()
    ]
    call = "train_mixture(['meshwalker', 'attwalk', 'meshnet', WalkFormer], {!r})"
    fourth = [
        Claim("MME Section 5", f"{name}: 4 experts", figure, lacking="we lack WalkFormer", command=call.format(data))
        for name, figure, data in [("3D-FUTURE", 86.2, "data/3d-future.csv"), ("ModelNet40", 92.9, "modelnet40")]
    ]
    coseg = tuple(f"mme-coseg-{kind}" for kind in COSEG)
    return [
        on("3d-future", "Table 1", "3D-FUTURE", 86.1, lacking=future),
        on("modelnet40", "Table 1", "ModelNet40", 92.9, lacking=modelnet),
        on("shrec11-10", "Table 2", "SHREC11 10/10", 100.0),
        on("cubes", "Table 2", "Cube Engraving", 100.0),
        on("shapenet", "Table 3", "ShapeNet-Core55, mAP", 93.2, "map", shapenet),
        on("shapenet", "Table 3", "ShapeNet-Core55, NDCG", 93.8, "ndcg", shapenet),
        on("modelnet40", "Table 3", "ModelNet40, mAP", 92.9, "map", modelnet),
        on("human", "Table 4", "Human Body, by face", 94.5),
        on("human", "Table 4", "Human Body, by edge", 99.7, "soft_edge"),
        Claim("MME Table 4", "COSEG, by edge", 99.9, coseg, THREE, "soft_edge"),
        on("partnet", "Table 4", "PartNet, by face", 69.9, lacking=partnet),
        on("partnet", "Table 4", "PartNet, by edge", 71.0, "by_edge_length", f"{partnet}, with edge labels"),
        *ablated("Table 5", "gate"),
        *(replace(claim, full=94.5) for claim in human),
        *(replace(claim, full=93.2) for claim in retrieval),
        *ablated("Table 6", "lambda"),
        replace(*ablated("Table 7", "lambda = 0")[:1], entry="3D-FUTURE: diversity loss only", published=82.3),
        *ablated("Table 7", "cosine", "MSE"),
        *by_class,
        *ablated("Table 10", "3 x"),
        *ablated("Section 5", "no pre-training", "2 experts"),
        *(
            replace(claim, full=92.9)
            for claim in _rows("MME Section 5", "ModelNet40: ", "mme-modelnet40", modelnet, "2")
        ),
        *fourth,
    ]


CLAIMS = [*_hmc(), *_ngd(), *_mme()]

# How our protocol differs, by the start of an experiment's name. Every start that fits applies.
DIFFERENCES = {
    "hmc": "Our own reading of the ten edge features.",
    "hmc-shrec11": "ReLU for tanh, scaled features, a residual layer, AdamW on one cycle, and remeshed copies.",
    "hmc-variants": "Meshes are scaled to unit area. The identity row otherwise has the recipe of `hmc-shrec11`.",
    "hmc-segmentation": "A head of our own, on MeshCNN's simplified meshes. The source scores Human Body by edge.",
    "ngd": "Width 64, fewer epochs, up-pooling to whole patches, a skip connection, and a CRF with fixed costs.",
    "ngd-psb": "Meshes are cut to 3,000 faces. The paper gives no split; ours has only four or five test meshes.",
    "ngd-coseg": "MeshCNN's simplified meshes and split, which are smaller and may be easier than the paper's.",
    "ngd-ablation": "12 epochs on simplified meshes, scored on validation meshes; one seed, but for the encodings.",
    "mme": "Small experts with extra input features, a gate of 1 + 1 layers for 8 + 8, and a capped negative lambda.",
    "mme-shrec11-10": "Three seeded splits, since the paper's is unknown.",
    "mme-cubes": "22 classes for 23. The gate counts mistakes on held-out silhouettes, a choice that was not blind.",
    "mme-human": "Simplified meshes; MeshFormer is an approximation; edges are scored by MeshCNN's soft labels.",
    "mme-coseg": "Simplified meshes; MeshFormer is an approximation; edges are scored by MeshCNN's soft labels.",
    "mme-ablation": "Two epochs on half of a ModelNet10 subset, in place of 3D-FUTURE.",
}
