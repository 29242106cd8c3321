"""`show` paints values or labels on a mesh: a static picture everywhere, and a live view in a notebook."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from mtut import MtutError
from mtut.mesh import Mesh
from mtut.plot.live import show_live
from mtut.plot.raster import Raster, facing, rasterise
from mtut.progress import in_notebook

CLAY, PALE, WIRE = np.array([0.93, 0.8, 0.62]), np.array([0.93, 0.93, 0.93]), np.array([0.25, 0.25, 0.3])


def show(
    mesh: Mesh,
    values: ArrayLike | dict[str, ArrayLike] | None = None,
    on: str | None = None,
    *,
    names: Sequence[str] | None = None,
    title: str = "",
    cmap: str = "viridis",
    limits: tuple[float, float] | None = None,
    key: bool = True,
    wire: bool | None = None,
    numbered: str | None = None,
    view: tuple[float, float] = (25, 15),
    up: str = "y",
    ax: Axes | None = None,
) -> None:
    """Draw a mesh, with one value for each vertex, edge or face.

    Args:
        values: Floats go through `cmap`, from `limits[0]` to `limits[1]`. Integers, booleans and strings are
            labels. An (N, 3) array is RGB: floats to 1, or integers to 255.
            NaN, False and negative labels leave a cell blank.
            To paint several kinds of cell at once, give a dict such as `{"faces": ..., "vertices": ...}`.
        on: "vertices", "edges" (in the order of `mesh.edges`) or "faces". Needed only if two counts are equal.
        names: What the legend calls labels 0, 1, 2 and so on.
        key: Whether to add a colour bar or a legend.
        wire: Whether to draw the edges; by default, up to 2,000 faces.
        numbered: Write each cell's number on the "vertices", "edges" or "faces" of a small mesh.
        view: Degrees round the `up` axis, and above the horizon.
        ax: A panel to draw in. Without it the picture is shown at once, followed in a notebook by a live view.
    """
    if isinstance(values, dict):
        layers = {_cells(mesh, _array(v), kind): _array(v) for kind, v in values.items()}
    else:
        layers = {} if values is None else {_cells(mesh, _array(values), on): _array(values)}
    panel = ax or panels(1, size=5, height=3.4)[0]
    paint = {kind: _colours(v, names, cmap, limits, panel if key else None) for kind, v in layers.items()}
    # The surface takes its colours (F, corner, RGB) from the faces, or blends a number given on every vertex.
    surface = np.tile(PALE if layers else CLAY, (len(mesh.faces), 3, 1))
    if "faces" in paint:
        surface = np.where(np.isnan(paint["faces"][:, None]), surface, paint["faces"][:, None])
    elif "vertices" in paint and layers["vertices"].dtype.kind == "f" and not np.isnan(paint["vertices"]).any():
        surface = paint.pop("vertices")[mesh.faces]

    size = int(np.clip(2 * max(panel.bbox.size), 200, 1400))  # twice the pixels, for smooth outlines
    raster = rasterise(mesh, size, view, up)
    picture = np.ones((size, size, 3), np.float32)
    wire = len(mesh.faces) <= 2000 if wire is None else wire
    picture[raster.covered] = _pixels(mesh, raster, surface, paint.get("edges"), wire).clip(0, 1)
    panel.imshow(picture)
    dots = paint.get("vertices")
    if dots is not None:
        seen = raster.shows(raster.points) & ~np.isnan(dots[:, 0])
        (x, y, _), area = raster.points[seen].T, np.clip(4000 / max(seen.sum(), 1), 4, 45)
        panel.scatter(x, y, s=area, c=dots[seen], edgecolors="white", linewidths=0.4)
    if numbered:
        _number(mesh, raster, numbered, panel)
    left, top = raster.points[:, :2].min(axis=0) - 0.04 * size  # the shape is centred, so crop evenly
    wide = panel.bbox.width / panel.bbox.height
    half = max(size / 2 - left, (size / 2 - top) * wide)
    panel.set(xlim=(size / 2 - half, size / 2 + half), ylim=(size / 2 + half / wide, size / 2 - half / wide))
    panel.set_axis_off()
    panel.set_title(title, fontsize=10, parse_math=False)
    if ax is None:
        plt.show()
        if in_notebook():
            show_live(mesh.moved(facing(mesh, view, up)), surface, paint.get("edges"), dots)


def panels(columns: int, rows: int = 1, size: float = 2.6, height: float | None = None) -> list[Axes]:
    """A new figure's panels, row by row. Each is `size` inches wide, and square unless `height` is given."""
    inches = columns * size, rows * (height or size)
    return list(plt.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained")[1].flat)


def png_bytes(figure: Figure) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _cells(mesh: Mesh, values: np.ndarray, on: str | None) -> str:
    counts = {"vertices": len(mesh.vertices), "edges": len(mesh.edges), "faces": len(mesh.faces)}
    fits = [kind for kind, count in counts.items() if values.shape in [(count,), (count, 3)] and on in (None, kind)]
    if len(fits) > 1:
        raise MtutError(f"{len(values)} values fit both {fits[0]} and {fits[1]}: say which with `on`")
    if not fits:
        has = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        raise MtutError(f"values of shape {values.shape} do not fit {on or 'any cells'}: the mesh has {has}")
    return fits[0]


def _colours(
    values: np.ndarray, names: Sequence[str] | None, cmap: str, limits: tuple[float, float] | None, ax: Axes | None
) -> np.ndarray:
    """(N, 3) RGB, NaN where a cell is blank. Adds the colour bar or legend to `ax`."""
    if values.ndim == 2:
        return values / (255 if values.dtype.kind in "iu" else 1)
    if values.dtype.kind == "f":
        known = np.isfinite(values)
        scale = ScalarMappable(Normalize(*limits or (None, None)), cmap)
        scale.norm.autoscale_None(values[known] if known.any() else [0, 1])
        if ax:
            ax.figure.colorbar(scale, ax=ax, shrink=0.6, aspect=25).ax.tick_params(labelsize=8)
        return np.where(known[:, None], scale.to_rgba(values)[:, :3], np.nan)
    if values.dtype.kind == "b":
        return np.where(values[:, None], to_rgb("tab:red"), np.nan)
    if values.dtype.kind not in "iu":
        texts, values = np.unique(values, return_inverse=True)
        names = texts.tolist()
    present = np.unique(values[values >= 0])
    if names is not None and len(present) and present[-1] >= len(names):
        raise MtutError(f"there is a label {present[-1]}, but only {len(names)} names")
    if ax and 0 < len(present) <= 20:
        patches = [Patch(color=tuple(colour)) for colour in label_colours(present)]
        legend = ax.legend(patches, [""] * len(patches), loc="upper center", bbox_to_anchor=(0.5, 0.03), ncols=3)
        legend.set_frame_on(False)
        for text, label in zip(legend.get_texts(), present, strict=True):
            text.set(text=label if names is None else names[label], parse_math=False, fontsize=8)
    return np.where(values[:, None] >= 0, label_colours(values), np.nan)


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Matplotlib's ten colours, then their light forms, then hues spaced by the golden ratio."""
    labels = labels.astype(np.int64)
    hues = 0.25 + 0.7 * plt.get_cmap("hsv")(labels * 0.618034 % 1)[:, :3]
    index = labels % 10 * 2 + labels // 10 % 2  # tab20 lists each colour and then its light form
    return np.where(labels[:, None] < 20, plt.get_cmap("tab20")(index)[:, :3], hues)


def _pixels(mesh: Mesh, raster: Raster, surface: np.ndarray, colours: np.ndarray | None, wire: bool) -> np.ndarray:
    """(N, 3) the colour of each covered pixel. `colours` (E, 3) are those of the edges."""
    face = raster.face
    pixels = np.einsum("nk,nkc->nc", raster.weights, surface[face]) * raster.light[:, None]
    if wire:
        ink = 0.3 * (1.3 - raster.to_side.min(axis=1, keepdims=True)).clip(0, 1)
        pixels += ink * (WIRE - pixels)
    if colours is not None:
        distance = np.where(np.isnan(colours[mesh.face_edges[face], 0]), np.inf, raster.to_side)
        # Lines take a share of the typical edge, and are thicker when only a few are drawn.
        size, few = len(raster.covered), np.isnan(colours[:, 0]).mean() > 0.7
        edge = np.median(np.linalg.norm(np.subtract(*raster.points[mesh.edges.T]), axis=1))
        marked = distance.min(axis=1) < np.clip(0.075 * edge, size / (170 if few else 450), size / 90)
        nearest = mesh.face_edges[face, distance.argmin(axis=1)][marked]
        pixels[marked] = colours[nearest] * (0.6 + 0.4 * raster.light[marked, None])
    return pixels


def _number(mesh: Mesh, raster: Raster, kind: str, ax: Axes) -> None:
    """Write its number on each visible cell of one kind."""
    cells = {"vertices": np.arange(len(mesh.vertices))[:, None], "edges": mesh.edges, "faces": mesh.faces}
    middles = raster.points[cells[kind]].mean(axis=1)
    for cell in np.flatnonzero(raster.shows(middles)):
        tag = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "0.6"}
        ax.text(middles[cell, 0], middles[cell, 1], str(cell), ha="center", va="center", size=9, bbox=tag)
