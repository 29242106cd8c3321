"""What `mtut reproduce` can run: each experiment's rows, beside the published figures."""

from dataclasses import replace
from typing import Any

from mtut import check_choice
from mtut.training.ablations import MME_IN_FULL, as_published, hmc_ladder, mme_ablations, mme_gates, ngd_ablations
from mtut.training.presets import BEST_THREE
from mtut.training.rows import THREE, Experiment, Row, mixture, singles

COSEG = {"aliens": 94.3, "chairs": 95.2, "vases": 91.8}
HMC_PARTS = {"coseg-aliens": 93.7, "coseg-chairs": 98.3, "coseg-vases": 93.4, "human": 87.3}
PSB = {"airplane": 96.67, "ant": 98.92, "armadillo": 91.13, "bearing": 88.62, "bird": 90.66, "bust": 65.32}
PSB |= {"chair": 98.39, "cup": 99.75, "fish": 95.69, "fourleg": 88.55, "glasses": 96.84, "hand": 90.32}
PSB |= {"human": 92.13, "mech": 95.13, "octopus": 98.82, "plier": 95.81, "table": 99.22, "teddy": 98.29, "vase": 90.03}

RETRIEVAL = "map", "ndcg", "map_probabilities", "ndcg_probabilities"


SEGMENTERS: dict[str, float | None] = dict.fromkeys(["meshcnn", "pdmeshnet", "meshformer"])
OUR_THREE: dict[str, float | None] = dict.fromkeys(BEST_THREE[False])
ON_SHREC = singles("shrec11-10", {"meshwalker": 97.1, "meshcnn": 91.0, "pdmeshnet": 99.1, "attwalk": 99.7})
ON_CUBES = singles("cubes", {"meshwalker": 98.6, "meshcnn": 92.2, "pdmeshnet": 94.4}, seeds=(0,), held_out=0.12)
ON_CUBES[1] = replace(ON_CUBES[1], changes={"keep": (0.95, 0.9, 0.8, 0.7)})  # less pooling, chosen on validation
ON_MODELNET = singles(
    "ModelNet10_subset", dict.fromkeys(["meshwalker", "attwalk", "meshnet"]), aligned=True, seeds=(0,)
)
ON_HUMAN = singles("human", {"meshcnn": 92.3, "pdmeshnet": 91.1, "meshformer": None}, segment=True, seeds=(0,))
ON_VASES = singles("coseg-vases", {"meshcnn": None, "pdmeshnet": 97.8, "meshformer": None}, segment=True, seeds=(0,))
ON_CHAIRS = singles("coseg-chairs", SEGMENTERS, segment=True, seeds=(0,))
ON_ALIENS = singles("coseg-aliens", SEGMENTERS, segment=True, seeds=(0,))
TOY = {"epochs": 40, "width": 32}
QUICKEST = Row("AttWalk, 56 epochs, no remeshed copies", "attwalk", "shrec11-10", {"epochs": 56, "copies": 0})
# A small task with room to gain, and the paper's experts for furniture: half of the training meshes score the rest.
HALF: dict[str, Any] = {"changes": {"epochs": 30}, "aligned": True, "seeds": (0,), "validation": 0.5}
ON_HALF = singles("ModelNet10_subset", dict.fromkeys(["meshwalker", "attwalk", "meshnet", "pdmeshnet"]), **HALF)
ON_HALF[2] = replace(ON_HALF[2], changes={"epochs": 30, "batch_size": 4, "rate": 5e-3})
SHORT: dict[str, Any] = {"epochs": 2, "batch_size": 8, "imitation_meshes": 120}
BY_EDGES: dict[str, Any] = {"metric": "soft_edge", "also": ("by_face", "by_area")}
BY_FACES: dict[str, Any] = {"metric": "by_face", "also": ("soft_edge",), "compared": True}


def _signals() -> list[Row]:
    """Which meshes should train the gate? On furniture the experts are far from fitting theirs; on SHREC11 they do."""
    fitted = singles(
        "shrec11",
        dict.fromkeys(["meshwalker", "meshcnn", "pdmeshnet"]),
        changes={"epochs": 70},
        seeds=(0,),
        validation=0.75,
    )
    holding = [replace(row, held_out=0.2) for row in ON_HALF[:3]]
    return [
        as_published("furniture, training meshes", None, ON_HALF[:3], **SHORT),
        as_published("furniture, augmented meshes", None, ON_HALF[:3], **SHORT, signal="augmented"),
        as_published("furniture, held-out meshes", None, holding, **SHORT, signal="held-out"),
        as_published("SHREC11, training meshes", None, fitted, **SHORT | {"epochs": 5}),
        as_published("SHREC11, augmented meshes", None, fitted, **SHORT | {"epochs": 5}, signal="augmented"),
    ]


def _with_gates(experts: list[Row], published: float, figures: list[float]) -> list[Row]:
    return [as_published(MME_IN_FULL, published, experts, 1), *mme_gates(experts, figures)]


EXPERIMENTS = {
    "hmc-shrec11": Experiment("HMC on SHREC11, 16/4", [Row("HMC", "hmc", "shrec11", published=99.17)], disturbed=True),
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
            replace(hmc_ladder()[0], published=32.5, validation=0.0),
            Row("identity activations", "hmc", "shrec11", {"activation": "identity"}, 96.67, seeds=(0,)),
        ],
    ),
    "hmc-segmentation": Experiment(
        "HMC with our own head, by face",
        [Row(data, "hmc", data, published=figure, segment=True, seeds=(0,)) for data, figure in HMC_PARTS.items()],
        metric="by_face",
        also=("by_area", "soft_edge"),
    ),
    "toy": Experiment(
        "The shipped toy weights, on generated shapes",
        [Row("HMC", "hmc", "toy", TOY, seeds=(0,)), Row("NGD", "ngd", "toy-parts", TOY, segment=True, seeds=(0,))],
    ),
    "hmc-ablation": Experiment("From the TopoModelX tutorial's recipe to ours", hmc_ladder()),
    "ngd-coseg": Experiment(
        "NGD-Transformer on simplified COSEG; the paper used larger meshes",
        [Row(kind, "ngd", f"coseg-{kind}", published=figure, segment=True) for kind, figure in COSEG.items()],
    ),
    "ngd-psb": Experiment(
        "NGD-Transformer on Labeled PSB, 16/4; the paper gives no split",
        [Row(kind, "ngd", f"psb-{kind}", published=figure, segment=True, seeds=(0,)) for kind, figure in PSB.items()],
    ),
    "ngd-human": Experiment("NGD-Transformer on Human Body", [Row("NGD", "ngd", "human", segment=True, seeds=(0,))]),
    "ngd-shrec11-10": Experiment(
        "NGD-Transformer on SHREC11, 10/10", [Row("NGD", "ngd", "shrec11-10")], disturbed=True
    ),
    "ngd-modelnet10-subset": Experiment(
        "NGD-Transformer on a subset of ModelNet10, 675/594; the paper has 97.6% on the full set",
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
    "experts-coseg-vases": Experiment("The experts on COSEG vases, by soft edge accuracy", ON_VASES, **BY_EDGES),
    "experts-coseg-chairs": Experiment("The experts on COSEG chairs, by soft edge accuracy", ON_CHAIRS, **BY_EDGES),
    "experts-coseg-aliens": Experiment("The experts on COSEG aliens, by soft edge accuracy", ON_ALIENS, **BY_EDGES),
    "mme-shrec11-10": Experiment(
        "MME on SHREC11, 10/10",
        [
            mixture(THREE, ON_SHREC[:3], 100.0),
            mixture("our best three", singles("shrec11-10", OUR_THREE)),
        ],
        compared=True,
    ),
    "mme-shrec11": Experiment(
        "MME on SHREC11, 16/4", [mixture("our best three", singles("shrec11", OUR_THREE), seeds=(0,))]
    ),
    "mme-cubes": Experiment(
        "MME on Cube Engraving", [mixture(THREE, ON_CUBES, 100.0, changes={"doubt": 0.0})], compared=True
    ),
    "mme-modelnet10-subset": Experiment(
        "MME on a subset of ModelNet10, 675/594",
        [mixture(THREE, ON_MODELNET)],
        also=("map", "ndcg"),
        compared=True,
    ),
    "mme-human": Experiment("MME on Human Body, by face", [mixture(THREE, ON_HUMAN, 94.5)], **BY_FACES),
    "mme-coseg-vases": Experiment("MME on COSEG vases, by face", [mixture(THREE, ON_VASES)], **BY_FACES),
    "mme-coseg-chairs": Experiment("MME on COSEG chairs, by face", [mixture(THREE, ON_CHAIRS)], **BY_FACES),
    "mme-coseg-aliens": Experiment("MME on COSEG aliens, by face", [mixture(THREE, ON_ALIENS)], **BY_FACES),
    "mme-ablation": Experiment(
        "MME's ablations, in short runs on half of the ModelNet10 subset's training meshes",
        mme_ablations(ON_HALF, **SHORT),
    ),
    "mme-human-gates": Experiment(
        "MME's gates on Human Body, by face",
        _with_gates(ON_HUMAN, 94.5, [92.0, 92.2, 92.7, 93.5, 93.8, 94.0]),
        metric="by_face",
    ),
    "mme-signal": Experiment("Which meshes train the gate and give the reward, in short runs", _signals()),
    "mme-ablation-experts": Experiment("The experts of those ablations, each alone", ON_HALF),
}


def _furniture(data: str, aligned: bool | None = True) -> list[Row]:
    return singles(data, dict.fromkeys(["meshwalker", "attwalk", "meshnet", "pdmeshnet"]), aligned=aligned, seeds=(0,))


# These run only when they are named: each needs data that we lack.
ON_REQUEST = {
    "ngd-modelnet": Experiment(
        "NGD-Transformer on ModelNet",
        [
            Row(data, "ngd", data, published=figure, seeds=(0,))
            for data, figure in [("modelnet10", 97.6), ("modelnet40", 94.0)]
        ],
    ),
    "mme-modelnet40": Experiment(
        "MME on ModelNet40",
        [
            as_published(MME_IN_FULL, 92.9, _furniture("modelnet40")[:3], 1),
            as_published("2 experts: AttWalk, MeshNet", 92.8, _furniture("modelnet40")[1:3], 1),
        ],
        also=("map",),
    ),
    "mme-3d-future": Experiment("MME and its ablations on 3D-FUTURE", mme_ablations(_furniture("3d-future.csv"))),
    "mme-shapenet": Experiment(
        "MME and its gates on ShapeNet-Core55, by mAP",
        _with_gates(_furniture("shapenet.csv", None)[:3], 93.2, [83.4, 84.5, 85.1, 85.5, 86.9, 90.5]),
        metric="map",
        also=("map", "ndcg"),
    ),
    "mme-partnet": Experiment(
        "MME on PartNet, by face",
        [as_published(MME_IN_FULL, 69.9, singles("partnet.csv", SEGMENTERS, segment=True, seeds=(0,)), 1)],
        metric="by_face",
    ),
}


def experiment_of(name: str) -> Experiment:
    check_choice("result", name, known := EXPERIMENTS | ON_REQUEST)
    return known[name]
