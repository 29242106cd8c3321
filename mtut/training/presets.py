"""How each preset trains each model: changes to the defaults of `Recipe`, and the model's `settings`.

`CLASSIFYING` holds the recipes. To segment, `TO_SEGMENT` and then `SEGMENTING` are applied on top of them.
"""

from typing import Any

Options = dict[str, Any]
CLASSIFYING: dict[tuple[str, str], Options] = {}
SEGMENTING: dict[tuple[str, str], Options] = {}

PLAIN_ADAM: Options = {"one_cycle": False, "smoothing": 0.0, "weight_decay": 0.0, "beta_2": 0.999, "clip": None}
TO_SEGMENT: Options = {"faces": (100, 3000), "smoothing": 0.0}
OWN_MODEL: dict[str, Options] = {
    "smoke": {"epochs": 3},
    "laptop": {"min_steps": 1000, "copies": 1},
    "paper": {"epochs": 200, "threads": None},
}


def _options(*shared: Options, **own: Any) -> Options:
    """Merge the options. Later ones override earlier ones."""
    return {name: value for options in (*shared, own) for name, value in options.items()}


# HMC. Hajij et al. give no width, batch size or amount of stretch.
CLASSIFYING["hmc", "smoke"] = _options(epochs=12, rate=1e-2, width=16, layers=2, residual=True)
CLASSIFYING["hmc", "laptop"] = _options(
    epochs=36, min_steps=6000, rate=1e-2, copies=1, width=64, layers=2, residual=True
)
CLASSIFYING["hmc", "paper"] = _options(PLAIN_ADAM, epochs=40, rate=5e-3, layers=2, activation="tanh", stretch=0.1)
SEGMENTING["hmc", "laptop"] = _options(copies=8, batch_size=2, epochs=20, min_steps=1000)

# NGD-Transformer. With the leeway of 1.5, `paper` keeps a mesh to the published 2,048 to 8,192 vertices.
NGD_PAPER = _options(PLAIN_ADAM, rate=8e-4, faces=(6144, 10922), threads=None)
NGD_PAPER |= _options(up_pooling="kept", noise=0.0, skip=False, rescaled=False, final_norm=False, read_local=False)
CLASSIFYING["ngd", "smoke"] = _options(epochs=3, rate=5e-3, copies=1, width=16, keep=2, local_layers=1)
CLASSIFYING["ngd", "laptop"] = _options(epochs=30, min_steps=4000, copies=1)
CLASSIFYING["ngd", "paper"] = _options(NGD_PAPER, epochs=100, width=128, keep=8)
SEGMENTING["ngd", "laptop"] = _options(
    copies=8, batch_size=2, epochs=36, min_steps=1400, votes=7, spin_radius=0.12, noise=0.1
)
SEGMENTING["ngd", "paper"] = _options(faces=NGD_PAPER["faces"], epochs=50, beta_1=0.92)

# The experts. `paper` is each one's recipe for SHREC11 and for Human Body, where it has one.
SMOKE = _options(epochs=5, rate=1e-2, batch_size=8)
LAPTOP = _options(epochs=12, min_steps=3000, rate=1e-2, batch_size=8, copies=1)
LAPTOP_PARTS = _options(epochs=20, min_steps=1500, rate=5e-3, batch_size=2, copies=8)
PAPER = _options(PLAIN_ADAM, threads=None)

NARROW_CNN = _options(batch_norm=True, signed=True)
CLASSIFYING["meshcnn", "smoke"] = _options(SMOKE, NARROW_CNN, widths=(16, 32), keep=(0.6, 0.3), units=1)
CLASSIFYING["meshcnn", "laptop"] = _options(
    LAPTOP, NARROW_CNN, min_steps=3400, rate=5e-3, widths=(32, 32, 48, 64), fade=0.3
)
CLASSIFYING["meshcnn", "paper"] = _options(
    PAPER, epochs=200, batch_size=16, rate=2e-4, schedule="hold, then fall", flips=0.2
)
SEGMENTING["meshcnn", "laptop"] = _options(
    LAPTOP_PARTS, widths=(24, 32, 64, 96), keep=(0.5, 0.2, 0.08), units=1, batch_norm=False, context=True, fade=0.0
)
SEGMENTING["meshcnn", "paper"] = _options(
    epochs=600, flips=0.0, batch_size=12, rate=1e-3, widths=(32, 64, 128, 256), keep=(0.79, 0.59, 0.26)
)

CLASSIFYING["pdmeshnet", "smoke"] = _options(SMOKE, widths=(16, 32), heads=1, own=True)
CLASSIFYING["pdmeshnet", "laptop"] = _options(LAPTOP, epochs=16, widths=(32, 64), heads=1, own=True)
CLASSIFYING["pdmeshnet", "paper"] = _options(PAPER, epochs=200, batch_size=16, rate=2e-4)
SEGMENTING["pdmeshnet", "laptop"] = _options(LAPTOP_PARTS, widths=(24, 32, 48), keep=0.6, context=True)
SEGMENTING["pdmeshnet", "paper"] = _options(epochs=1000, rate=1e-3, widths=(32, 64), heads=2, keep=0.7)

WALKS = _options(features="invariant", readout="mean", penalty=0.0, walks=4)
SHORT_WALKS = _options(SMOKE, WALKS, dense=(32,), recurrent=(32,), length=24)
LAPTOP_WALKS = _options(
    LAPTOP, WALKS, epochs=16, min_steps=3400, dense=(64,), recurrent=(96,), length=64, test_walks=64
)
PAPER_WALKS = _options(PAPER, epochs=1, clip=1.0, schedule="triangles")
CLASSIFYING["meshwalker", "smoke"] = SHORT_WALKS
CLASSIFYING["meshwalker", "laptop"] = LAPTOP_WALKS
CLASSIFYING["meshwalker", "paper"] = _options(PAPER_WALKS, min_steps=60_000, batch_size=32, rate=1e-4)
SEGMENTING["meshwalker", "laptop"] = _options(copies=8, batch_size=4, min_steps=2000, length=96, walks=12)
SEGMENTING["meshwalker", "paper"] = _options(min_steps=100_000, batch_size=8, length=300, walks=4, test_walks=1024)
CLASSIFYING["attwalk", "smoke"] = _options(SHORT_WALKS, joint=True, triplet=0.0)
CLASSIFYING["attwalk", "laptop"] = _options(LAPTOP_WALKS, joint=True, triplet=0.0)
CLASSIFYING["attwalk", "paper"] = _options(PAPER_WALKS, min_steps=100_000, batch_size=8, rate=5e-4)

# MeshNet needs large batches: with only a few meshes, its batch statistics are too noisy for it to fit.
CLASSIFYING["meshnet", "smoke"] = _options(SMOKE, width=8, dropout=0.0)
CLASSIFYING["meshnet", "laptop"] = _options(
    LAPTOP, epochs=30, min_steps=1500, batch_size=16, rate=2e-3, width=12, seen=0.2, dropout=0.0
)
CLASSIFYING["meshnet", "paper"] = _options(
    PAPER, epochs=250, batch_size=128, rate=6e-4, weight_decay=5e-4, schedule="cosine", faces=(500, 500)
)

NARROW_FORMER = _options(dropout=0.0, all_vertices=False, focus=0.0)
SEGMENTING["meshformer", "smoke"] = _options(
    SMOKE, NARROW_FORMER, batch_size=4, width=16, heads=2, blocks=1, clusters=8
)
SEGMENTING["meshformer", "laptop"] = _options(
    LAPTOP_PARTS, NARROW_FORMER, epochs=30, batch_size=4, width=48, heads=3, blocks=2
)
SEGMENTING["meshformer", "paper"] = _options(PAPER, epochs=1000, batch_size=1, rate=2e-4, schedule="stairs")

# MME. The paper gives the gate's depth, its walks and the epochs, but no width, optimiser or batch size.
DEFAULT_EXPERTS = {"classify": ("pdmeshnet", "ngd", "hmc"), "segment": ("ngd", "meshformer", "meshcnn")}
WALK_GATE: dict[str, Options] = {
    "smoke": _options(width=16, layers=1, heads=1, hidden=16, walks=2, test_walks=4, features="invariant"),
    "laptop": _options(width=32, layers=1, heads=2, hidden=64, features="invariant"),
    "paper": {},
}
PAPER_RATES = _options(rate=1e-4, gate_rate=1e-4, imitation_rate=1e-4)
OUR_ADDITIONS = _options(entropy=1.0, reward="probability", improvement=True, doubt=0.7)
MIXTURE_OPTIONS: dict[str, Options] = {
    "smoke": _options(OUR_ADDITIONS, epochs=2, batch_size=8, rate=1e-3, imitation=1),
    "laptop": _options(OUR_ADDITIONS, epochs=1, min_steps=150, batch_size=16, rate=3e-4, imitation=5, safeguard=True),
    "paper": _options(PAPER, PAPER_RATES, epochs=15, batch_size=16, clip=1.0, imitation_meshes=None, cap=False),
}
SEGMENTING_MIXTURE = {"laptop": _options(batch_size=4, imitation=3, imitation_meshes=150), "paper": {"reward": "edge"}}
