import base64
import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import trimesh

from mtut import MtutError, plot
from mtut.mesh import Mesh, shapes
from mtut.plot.raster import rasterise

SQUARE = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])


@pytest.fixture
def ax():
    yield plot.panels(1)[0]
    plt.close("all")


def colour_at(ax, x, y):
    """The strongest channel at a place on SQUARE."""
    picture = ax.images[0].get_array()
    return "rgb"[picture[int(len(picture) * (0.96 - 0.92 * y)), int(len(picture) * (0.04 + 0.92 * x))].argmax()]


def test_a_sphere_is_a_disc_of_its_near_side():
    sphere = shapes.icosphere(3)
    raster = rasterise(sphere, 200, (0, 0), "y")
    assert raster.covered.sum() == pytest.approx(np.pi * 92**2, rel=0.01)
    assert sphere.centres[raster.face, 2].min() > -0.05
    assert not raster.shows(raster.points)[sphere.vertices[:, 2] < -0.3].any()
    assert raster.shows(raster.points)[sphere.vertices[:, 2] > 0.1].all()


def test_the_view_turns_round_the_up_axis():
    sphere = shapes.icosphere(2)
    for view, up, towards in [((90, 0), "y", 0), ((0, 90), "y", 1), ((0, 90), "z", 2)]:
        assert sphere.centres[rasterise(sphere, 50, view, up).face, towards].mean() > 0.6


def test_face_labels_land_on_their_faces(ax):
    plot.show(SQUARE, [3, 2], view=(0, 0), ax=ax)
    assert (colour_at(ax, 0.8, 0.2), colour_at(ax, 0.2, 0.8)) == ("r", "g")


def test_vertex_values_are_blended(ax):
    plot.show(SQUARE, [0.0, 1.0, 1.0, 0.0], cmap="bwr", view=(0, 0), ax=ax)
    assert (colour_at(ax, 0.1, 0.5), colour_at(ax, 0.9, 0.5)) == ("b", "r")


def test_edge_labels_land_on_their_edges(ax):
    plot.show(SQUARE, [0, 2, -1, 3, -1], view=(0, 0), ax=ax)  # edges 01 02 03 12 23
    assert [colour_at(ax, *place) for place in [(0.5, 0.005), (0.5, 0.5), (0.995, 0.5)]] == ["b", "g", "r"]


def test_users_text_stays_text(ax):
    plot.show(SQUARE, [r"$\oops$", "_hidden"], title=r"$\nope$", ax=ax)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"$\oops$", "_hidden"]


@pytest.mark.parametrize(("values", "cause"), [(range(4), "both vertices and faces"), (range(5), "6 edges")])
def test_values_that_do_not_fit(ax, values, cause):
    with pytest.raises(MtutError, match=cause):
        plot.show(shapes.tetrahedron(), values, ax=ax)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("values", "objects"), [([0, 1], 1), ([0, 1, 2, -1], 2), ([0, 0, 1, 1, -1], 3)])
def test_the_live_view_gets_the_surface_and_its_marks(monkeypatch, ax, values, objects):
    pytest.importorskip("meshplot")
    widgets = []
    monkeypatch.setattr(plot.viewer, "in_notebook", lambda: True)
    monkeypatch.setattr("IPython.display.display", lambda view, metadata: widgets.append(view))
    plot.show(SQUARE, values)
    assert len(widgets[0].scene.children) == 2 + objects  # after the camera and the light


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("values", "objects"), [([0, 1], 1), ([0, 1, 2, -1], 2), ([0, 0, 1, 1, -1], 2)])
def test_without_meshplot_the_live_view_is_a_page_that_holds_the_mesh(monkeypatch, values, objects):
    pages = []
    monkeypatch.setattr(plot.viewer, "in_notebook", lambda: True)
    monkeypatch.setattr(plot.live, "find_spec", lambda name: None)
    monkeypatch.setattr("IPython.display.display", lambda view, metadata: pages.append(view.data))
    plot.show(SQUARE, values)
    glb = base64.b64decode(re.search(r"Z2xURg[\w+/=]+", pages[0])[0])  # which begins with "glTF"
    surface, *marks = trimesh.load_scene(io.BytesIO(glb), "glb", process=False).geometry.values()
    assert (len(surface.faces), 1 + len(marks)) == (2, objects)
    if not marks:
        assert surface.visual.vertex_colors[::3, :3].tolist() == [[31, 119, 180], [255, 127, 14]]
