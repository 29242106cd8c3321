"""The pictures of a report, as PNG: a confusion matrix, and the worst meshes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.spatial import ConvexHull

from mtut.mesh import Mesh, normalise
from mtut.plot.viewer import label_colours, png_bytes, show

MAX_NAMES = 40  # on an axis, or in a legend


def confusion_picture(matrix: np.ndarray, classes: list[str]) -> bytes:
    """Each row is shown as shares of its true class, so that a rare class stands out as much as a common one."""
    inches, ticks = 4 + 0.15 * min(len(classes), MAX_NAMES), range(0, len(classes), 1 + len(classes) // MAX_NAMES)
    figure, names = Figure((inches + 1, inches), layout="constrained"), [classes[i][:30] for i in ticks]
    ax, shares = figure.subplots(), 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(1e-300)
    figure.colorbar(ax.imshow(shares, "Blues", vmin=0, vmax=100), label="% of the true label", shrink=0.7)
    ax.set_xticks(ticks, names, rotation=90, parse_math=False)
    ax.set_yticks(ticks, names, parse_math=False)
    ax.set(xlabel="predicted", ylabel="true")
    for (row, column), share in np.ndenumerate(shares) if len(classes) <= 12 else ():
        ax.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 50 else "black")
    return png_bytes(figure)


def worst_picture(
    cases: Sequence[tuple[str, Mesh, np.ndarray, np.ndarray]], classes: list[str], aligned: bool
) -> bytes:
    """A row for each case: a name, a mesh, and its true and predicted labels, for the mesh or for each file face."""
    figure, seen = Figure((9, 1 + 2.7 * len(cases)), layout="constrained"), np.zeros(len(classes))
    up = max("yz", key=lambda axis: sum(_base_area(case[1], axis) for case in cases)) if aligned else "x"
    for row, (name, mesh, *labels) in zip(figure.subplots(len(cases), 3, squeeze=False), cases, strict=True):
        truth, guess = (np.broadcast_to(each, len(mesh.stand_in))[mesh.origin] for each in labels)
        wrong, mesh = (truth != guess) & (truth >= 0), normalise(mesh, turn=not aligned)
        mesh = mesh if aligned else mesh.moved(mesh.vertices[:, [0, 2, 1]] * [-1, 1, 1])  # long end down, wide side on
        towards_errors = np.roll(wrong @ mesh.area_vectors, 1 - "xyz".index(up))[2]
        view = 205 if towards_errors < -1e-6 else 25, 15
        panels = {f"{name[-40:]}\ntruth": truth, "prediction": guess, "errors, in red": wrong}
        for ax, (title, values) in zip(row, panels.items(), strict=True):
            title += f": {classes[values[0]]}" if len(labels[0]) == 1 and values is not wrong else ""
            show(mesh, values, "faces", title=title, key=False, wire=False, view=view, up=up, ax=ax)
        seen += np.bincount(np.r_[truth[truth >= 0], guess], minlength=len(classes))
    listed = np.sort(np.argsort(-seen)[: min(MAX_NAMES, np.count_nonzero(seen))])
    patches = [Patch(color=tuple(colour)) for colour in label_colours(listed)]
    legend = figure.legend(patches, [""] * len(listed), loc="outside lower center", ncols=5, frameon=False)
    for text, label in zip(legend.get_texts(), listed, strict=True):
        text.set(text=classes[label][:20], parse_math=False)
    return png_bytes(figure)


def _base_area(mesh: Mesh, up: str) -> float:
    """The area of the mesh's convex hull that faces straight down, on which it could stand."""
    hull = ConvexHull(normalise(mesh).vertices, qhull_options="QJ") if len(mesh.vertices) > 3 else None
    return Mesh(hull.points, hull.simplices).areas @ (hull.equations[:, "xyz".index(up)] < -0.99) if hull else 0.0
