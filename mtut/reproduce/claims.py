"""A claim is a figure that a source publishes for its own method, with the row of ours that answers it."""

from dataclasses import dataclass, replace
from typing import Any

from mtut.reproduce import published
from mtut.reproduce.ablations import MME_IN_FULL
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.rows import PAPERS_EXPERTS

DATA_TITLES = {
    "3d-future": "3D-FUTURE",
    "modelnet40": "ModelNet40",
    "shapenet": "ShapeNet-Core55",
    "partnet": "PartNet",
    "shrec11-10": "SHREC11 10/10",
    "cubes": "Cube Engraving",
    "human": "Human Body",
}
LACKING = {data: f"we lack {DATA_TITLES[data]}" for data in ("3d-future", "modelnet40", "shapenet", "partnet")}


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


def _from_rows(source: str, prefix: str, experiment: str, *starts: str, **fields: Any) -> list[Claim]:
    """A claim for each row that has a published figure. `starts` keeps only the rows whose labels begin so."""
    return [
        Claim(source, prefix + row.label, row.published, (experiment,), row.label, **fields)
        for row in experiment_of(experiment).rows
        if row.published and row.label.startswith(starts or "")
    ]


def _hmc() -> list[Claim]:
    book = "Hajij et al."
    tutorial, identity = _from_rows("HMC tutorial", "SHREC11 16/4: ", "hmc-variants")
    claims = [tutorial, *_from_rows(book, "SHREC11 16/4: ", "hmc-shrec11"), replace(identity, source=book)]
    for name, figure in published.HMC_VARIANTS.items():
        command = "train(YourModel, 'shrec11')"
        claims.append(Claim(book, f"SHREC11: {name}", figure, lacking="a model that we lack", command=command))
    return claims + _from_rows(book, "", "hmc-segmentation")


def _ngd() -> list[Claim]:
    claims = _from_rows("NGD Table 1", "", "ngd-modelnet", lacking="we lack the full set")
    claims += _from_rows("NGD Table 2", "PSB ", "ngd-psb") + _from_rows("NGD Table 3", "COSEG ", "ngd-coseg")
    for column, kind in enumerate(published.COSEG):
        experiment = "ngd-ablation" if kind == "vases" else f"ngd-ablation-{kind}"
        full, *variants = _from_rows("NGD Table 3", f"COSEG {kind}: ", experiment)
        claims += [replace(claim, full=full.published) for claim in variants]
        for label, figures in published.NGD_DEFAULT_AGAIN.items():
            claims.append(replace(full, entry=f"COSEG {kind}: the default, as {label}", published=figures[column]))
    return claims


def _mme_result(table: int, data: str, figures: dict[str, float], detail: str = "", metric: str | None = None) -> Claim:
    """The full method on one data set."""
    label = MME_IN_FULL if data in LACKING else PAPERS_EXPERTS
    source, entry = f"MME Table {table}", DATA_TITLES[data] + detail
    return Claim(source, entry, figures[data], (f"mme-{data}",), label, metric, lacking=LACKING.get(data, ""))


def _mme_results() -> list[Claim]:
    coseg = tuple(f"mme-coseg-{kind}" for kind in published.COSEG)
    partnet_edges = _mme_result(4, "partnet", published.MME_BY_EDGE, ", by edge", "by_edge_length")
    return [
        _mme_result(1, "3d-future", published.MME_ACCURACY),
        _mme_result(1, "modelnet40", published.MME_ACCURACY),
        _mme_result(2, "shrec11-10", published.MME_ACCURACY),
        _mme_result(2, "cubes", published.MME_ACCURACY),
        _mme_result(3, "shapenet", published.MME_MAP, ", mAP", "map"),
        _mme_result(3, "shapenet", published.MME_NDCG, ", NDCG", "ndcg"),
        _mme_result(3, "modelnet40", published.MME_MAP, ", mAP", "map"),
        _mme_result(4, "human", published.MME_BY_FACE, ", by face"),
        _mme_result(4, "human", published.MME_BY_EDGE, ", by edge", "soft_edge"),
        Claim("MME Table 4", "COSEG, by edge", published.MME_BY_EDGE["coseg"], coseg, PAPERS_EXPERTS, "soft_edge"),
        _mme_result(4, "partnet", published.MME_BY_FACE, ", by face"),
        replace(partnet_edges, lacking=f"{partnet_edges.lacking}, with edge labels"),
    ]


def _mme_ablations() -> list[Claim]:
    def ablated(source: str, prefix: str, experiment: str, *starts: str, **fields: Any) -> list[Claim]:
        full, lacking = experiment_of(experiment).rows[0].published, LACKING.get(experiment.removeprefix("mme-"), "")
        return _from_rows(f"MME {source}", prefix, experiment, *starts, full=full, lacking=lacking, **fields)

    def on_3d_future(source: str, *starts: str) -> list[Claim]:
        return ablated(source, "3D-FUTURE: ", "mme-3d-future", *starts, stand_in="mme-ablation")

    claims = on_3d_future("Table 5", "gate")
    claims += ablated("Table 5", "Human Body: ", "mme-human-gates", "gate")
    claims += ablated("Table 5", "ShapeNet-Core55, mAP: ", "mme-shapenet", "gate")
    claims += on_3d_future("Table 6", "lambda")
    lambda_zero, figure = on_3d_future("Table 7", "lambda = 0")[0], published.MME_LOSSES["diversity only"]
    claims.append(replace(lambda_zero, entry="3D-FUTURE: diversity loss only", published=figure))
    claims += on_3d_future("Table 7", "cosine", "MSE")

    by_class = {
        ("MME Table 8", "share chosen"): published.MME_SHARE_CHOSEN,
        ("MME Table 9", "accuracy after mixing"): published.MME_AFTER_MIXING,
    }
    command = "mtut reproduce mme-3d-future; then gate_weights and experts_of, by class"
    for (source, what), figures in by_class.items():
        for pair, figure in figures.items():
            entry, lacking = f"3D-FUTURE: {pair}, {what}", LACKING["3d-future"]
            claims.append(Claim(source, entry, figure, ("mme-3d-future",), lacking=lacking, command=command))

    claims += on_3d_future("Table 10", "3 x") + on_3d_future("Section 5", "no pre-training", "2 experts")
    claims += ablated("Section 5", "ModelNet40: ", "mme-modelnet40", "2 experts")
    for data, source in [("3d-future", "data/3d-future.csv"), ("modelnet40", "modelnet40")]:
        entry, figure = f"{DATA_TITLES[data]}: 4 experts", published.MME_FOUR_EXPERTS[data]
        command = f"train_mixture(['meshwalker', 'attwalk', 'meshnet', WalkFormer], {source!r})"
        claims.append(Claim("MME Section 5", entry, figure, lacking="we lack WalkFormer", command=command))
    return claims


CLAIMS = [*_hmc(), *_ngd(), *_mme_results(), *_mme_ablations()]

# How our protocol differs, from the source's, by the prefix of an experiment's name. Every prefix that matches applies.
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
