"""`python docs/picture.py` draws the README's picture: test meshes, as the shipped weights label them."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from mtut.course import LEGS_DOWN
from mtut.datasets import load_dataset
from mtut.mesh import normalise
from mtut.plot import panels, show
from mtut.training import load_run

axes = iter(panels(8, size=1.55, height=2.3))
for example in load_dataset("human").test[:13:6]:
    labels, body = np.array(load_run("ngd-human").predict(example)["labels"]), normalise(example.truth.mesh, turn=True)
    upright = body.moved(body.vertices[:, [1, 0, 2]] * np.sign(body.centres[labels == 0, 0].mean()))  # 0 is the head
    show(upright, labels, "faces", key=False, wire=False, ax=next(axes))
for example in load_dataset("coseg-vases").test[:9:4]:
    labels = np.array(load_run("ngd-coseg-vases").predict(example)["labels"])
    show(example.truth.mesh, labels, "faces", key=False, wire=False, view=(75, 10), ax=next(axes))
for name in ("dinosaur", "hand"):
    example = next(example for example in load_dataset("shrec11").test if example.label == name)
    title = "{label}, {confidence:.0%}".format(**load_run("hmc-shrec11").predict(example))
    show(normalise(example.mesh, turn=True), title=title, view=LEGS_DOWN, ax=next(axes))
plt.savefig(Path(__file__).with_name("results.png"), dpi=110)
