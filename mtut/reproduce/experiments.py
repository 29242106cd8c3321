"""What `mtut reproduce` can run: each experiment's rows, beside the published figures."""

from dataclasses import replace
from typing import Any

from mtut import check_choice
from mtut.reproduce import published
from mtut.reproduce.ablations import MME_IN_FULL, as_published, hmc_ablations, mme_ablations, mme_gates, ngd_ablations
from mtut.reproduce.rows import PAPERS_EXPERTS, Experiment, Row, mixture_row, network_rows
from mtut.training.presets import DEFAULT_EXPERTS

# The experts that the paper mixes for each kind of data, and ours.
FOR_FIGURES = "meshwalker", "meshcnn", "pdmeshnet"
FOR_FURNITURE = "meshwalker", "attwalk", "meshnet"
FOR_PARTS = "meshcnn", "pdmeshnet", "meshformer"
OUR_EXPERTS = DEFAULT_EXPERTS["classify"]

ON_SHREC = network_rows("shrec11-10", [*FOR_FIGURES, "attwalk"])
ON_CUBES = network_rows("cubes", FOR_FIGURES, seeds=(0,), held_out=0.12)
ON_CUBES[1] = replace(ON_CUBES[1], changes={"keep": (0.95, 0.9, 0.8, 0.7)})  # MeshCNN pools less
ON_MODELNET = network_rows("ModelNet10_subset", FOR_FURNITURE, aligned=True, seeds=(0,))
ON_HUMAN = network_rows("human", FOR_PARTS, segment=True, seeds=(0,))
ON_COSEG = {
    kind: network_rows(f"coseg-{kind}", FOR_PARTS, segment=True, seeds=(0,)) for kind in ("vases", "chairs", "aliens")
}
QUICKEST = Row("AttWalk, 56 epochs, no remeshed copies", "attwalk", "shrec11-10", {"epochs": 56, "copies": 0})

# MME's ablations need a small task with room to gain, so they train on half of the training meshes and score the rest.
ON_HALF = network_rows(
    "ModelNet10_subset", [*FOR_FURNITURE, "pdmeshnet"], changes={"epochs": 30}, aligned=True, seeds=(0,), validation=0.5
)
ON_HALF[2] = replace(ON_HALF[2], changes={"epochs": 30, "batch_size": 4, "rate": 5e-3})  # MeshNet
SHORT: dict[str, Any] = {"epochs": 2, "batch_size": 8, "imitation_meshes": 120}

TOY = {"epochs": 40, "width": 32}
RETRIEVAL = "map", "ndcg", "map_probabilities", "ndcg_probabilities"
BY_EDGES: dict[str, Any] = {"metric": "soft_edge", "also": ("by_face", "by_area")}
BY_FACES: dict[str, Any] = {"metric": "by_face", "also": ("soft_edge",), "compared": True}


def _signal_rows() -> list[Row]:
    """Which meshes should train the gate? The experts fit their training meshes on SHREC11, but not on furniture."""
    on_figures = network_rows("shrec11", FOR_FIGURES, changes={"epochs": 70}, seeds=(0,), validation=0.75)
    holding_out = [replace(row, held_out=0.2) for row in ON_HALF[:3]]
    return [
        as_published("furniture, training meshes", None, ON_HALF[:3], **SHORT),
        as_published("furniture, augmented meshes", None, ON_HALF[:3], **SHORT, signal="augmented"),
        as_published("furniture, held-out meshes", None, holding_out, **SHORT, signal="held-out"),
        as_published("SHREC11, training meshes", None, on_figures, **SHORT | {"epochs": 5}),
        as_published("SHREC11, augmented meshes", None, on_figures, **SHORT | {"epochs": 5}, signal="augmented"),
    ]


def _gate_rows(experts: list[Row], column: str, figure: float) -> list[Row]:
    """One column of MME's Table 5: the full method, and then the other gates."""
    return [as_published(MME_IN_FULL, figure, experts, seeds=1), *mme_gates(experts, column)]


EXPERIMENTS = {
    "hmc-shrec11": Experiment(
        "HMC on SHREC11, 16/4", [Row("HMC", "hmc", "shrec11", published=published.HMC)], disturbed=True
    ),
    "hmc-shrec11-10": Experiment(
        "HMC on SHREC11, 10/10",
        [
            Row("HMC", "hmc", "shrec11-10"),
            Row("HMC without remeshed copies", "hmc", "shrec11-10", {"copies": 0, "min_steps": 4000}),
        ],
        disturbed=True,
    ),
    "hmc-variants": Experiment(
        "Two more of HMC's published figures on SHREC11, 16/4",
        [
            replace(hmc_ablations()[0], published=published.HMC_TUTORIAL, validation=0.0),
            Row(
                "identity activations", "hmc", "shrec11", {"activation": "identity"}, published.HMC_IDENTITY, seeds=(0,)
            ),
        ],
    ),
    "hmc-segmentation": Experiment(
        "HMC with our own head, by face",
        [
            Row(data, "hmc", data, published=figure, segment=True, seeds=(0,))
            for data, figure in published.HMC_PARTS.items()
        ],
        metric="by_face",
        also=("by_area", "soft_edge"),
    ),
    "toy": Experiment(
        "The shipped toy weights, on generated shapes",
        [Row("HMC", "hmc", "toy", TOY, seeds=(0,)), Row("NGD", "ngd", "toy-parts", TOY, segment=True, seeds=(0,))],
    ),
    "hmc-ablation": Experiment("From the TopoModelX tutorial's recipe to ours", hmc_ablations()),
    "ngd-coseg": Experiment(
        "NGD-Transformer on simplified COSEG; the paper used larger meshes",
        [
            Row(kind, "ngd", f"coseg-{kind}", published=figure, segment=True)
            for kind, figure in sorted(zip(published.COSEG, published.NGD_COSEG, strict=True))
        ],
    ),
    "ngd-psb": Experiment(
        "NGD-Transformer on Labeled PSB, 16/4; the paper gives no split",
        [
            Row(kind, "ngd", f"psb-{kind}", published=figure, segment=True, seeds=(0,))
            for kind, figure in published.NGD_PSB.items()
        ],
    ),
    "ngd-human": Experiment("NGD-Transformer on Human Body", [Row("NGD", "ngd", "human", segment=True, seeds=(0,))]),
    "ngd-shrec11-10": Experiment(
        "NGD-Transformer on SHREC11, 10/10", [Row("NGD", "ngd", "shrec11-10")], disturbed=True
    ),
    "ngd-modelnet10-subset": Experiment(
        "NGD-Transformer on a subset of ModelNet10, 675/594; "
        f"the paper has {published.NGD_MODELNET['modelnet10']}% on the full set",
        [Row("NGD", "ngd", "ModelNet10_subset", aligned=True, seeds=(0,))],
    ),
    "ngd-ablation": Experiment("NGD-Transformer's Table 3, in short runs on COSEG vases", ngd_ablations("vases")),
    "ngd-ablation-chairs": Experiment(
        "NGD-Transformer's Table 3, in short runs on COSEG chairs", ngd_ablations("chairs")
    ),
    "ngd-ablation-aliens": Experiment(
        "NGD-Transformer's Table 3, in short runs on COSEG aliens", ngd_ablations("aliens")
    ),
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
    **{
        f"experts-coseg-{kind}": Experiment(f"The experts on COSEG {kind}, by soft edge accuracy", rows, **BY_EDGES)
        for kind, rows in ON_COSEG.items()
    },
    "mme-shrec11-10": Experiment(
        "MME on SHREC11, 10/10",
        [
            mixture_row(PAPERS_EXPERTS, ON_SHREC[:3], published.MME_ACCURACY["shrec11-10"]),
            mixture_row("our best three", network_rows("shrec11-10", OUR_EXPERTS)),
        ],
        compared=True,
    ),
    "mme-shrec11": Experiment(
        "MME on SHREC11, 16/4", [mixture_row("our best three", network_rows("shrec11", OUR_EXPERTS), seeds=(0,))]
    ),
    "mme-cubes": Experiment(
        "MME on Cube Engraving",
        [mixture_row(PAPERS_EXPERTS, ON_CUBES, published.MME_ACCURACY["cubes"], changes={"doubt": 0.0})],
        compared=True,
    ),
    "mme-modelnet10-subset": Experiment(
        "MME on a subset of ModelNet10, 675/594",
        [mixture_row(PAPERS_EXPERTS, ON_MODELNET)],
        also=("map", "ndcg"),
        compared=True,
    ),
    "mme-human": Experiment(
        "MME on Human Body, by face",
        [mixture_row(PAPERS_EXPERTS, ON_HUMAN, published.MME_BY_FACE["human"])],
        **BY_FACES,
    ),
    **{
        f"mme-coseg-{kind}": Experiment(
            f"MME on COSEG {kind}, by face", [mixture_row(PAPERS_EXPERTS, rows)], **BY_FACES
        )
        for kind, rows in ON_COSEG.items()
    },
    "mme-ablation": Experiment(
        "MME's ablations, in short runs on half of the ModelNet10 subset's training meshes",
        mme_ablations(ON_HALF, **SHORT),
    ),
    "mme-human-gates": Experiment(
        "MME's gates on Human Body, by face",
        _gate_rows(ON_HUMAN, "human", published.MME_BY_FACE["human"]),
        metric="by_face",
    ),
    "mme-signal": Experiment("Which meshes train the gate and give the reward, in short runs", _signal_rows()),
    "mme-ablation-experts": Experiment("The experts of those ablations, each alone", ON_HALF),
}


def _furniture(data: str, aligned: bool | None = True) -> list[Row]:
    return network_rows(data, [*FOR_FURNITURE, "pdmeshnet"], aligned=aligned, seeds=(0,))


# These run only when they are named: each needs data that we lack.
ON_MODELNET40 = _furniture("modelnet40")[:3]
ON_PARTNET = network_rows("partnet.csv", FOR_PARTS, segment=True, seeds=(0,))
ON_REQUEST = {
    "ngd-modelnet": Experiment(
        "NGD-Transformer on ModelNet",
        [Row(data, "ngd", data, published=figure, seeds=(0,)) for data, figure in published.NGD_MODELNET.items()],
    ),
    "mme-modelnet40": Experiment(
        "MME on ModelNet40",
        [
            as_published(MME_IN_FULL, published.MME_ACCURACY["modelnet40"], ON_MODELNET40, seeds=1),
            as_published(
                "2 experts: AttWalk, MeshNet", published.MME_TWO_EXPERTS["modelnet40"], ON_MODELNET40[1:], seeds=1
            ),
        ],
        also=("map",),
    ),
    "mme-3d-future": Experiment("MME and its ablations on 3D-FUTURE", mme_ablations(_furniture("3d-future.csv"))),
    "mme-shapenet": Experiment(
        "MME and its gates on ShapeNet-Core55, by mAP",
        _gate_rows(_furniture("shapenet.csv", None)[:3], "shapenet", published.MME_MAP["shapenet"]),
        metric="map",
        also=("map", "ndcg"),
    ),
    "mme-partnet": Experiment(
        "MME on PartNet, by face",
        [as_published(MME_IN_FULL, published.MME_BY_FACE["partnet"], ON_PARTNET, seeds=1)],
        metric="by_face",
    ),
}


def experiment_of(name: str) -> Experiment:
    check_choice("result", name, known := EXPERIMENTS | ON_REQUEST)
    return known[name]
