"""A view to turn and zoom in a notebook: meshplot's where that is installed, and else trimesh's."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from mtut.mesh import Mesh

Marks = list[tuple[np.ndarray, np.ndarray]]  # dots (N, 1, 3) or lines (N, 2, 3), each with their RGB (N, 3)


def show_live(mesh: Mesh, surface: np.ndarray, lines: np.ndarray | None, dots: np.ndarray | None) -> None:
    """The arrays are RGB: (F, corner, 3), (E, 3) and (V, 3). NaN leaves an edge or a vertex unmarked."""
    from IPython.display import display

    points, marks = (mesh.vertices - mesh.vertices.mean(axis=0)) / np.ptp(mesh.vertices, axis=0).max(), []
    for cells, colours in [(points[:, None], dots), (points[mesh.edges], lines)]:
        if colours is not None and (marked := ~np.isnan(colours[:, 0])).any():
            marks.append((cells[marked], colours[marked]))
    surface = surface if lines is None else 0.35 * surface  # lines are one pixel wide, and need a dark ground
    # Each face gets three vertices of its own, so that it can have a colour of its own.
    triangles = points[mesh.faces.ravel()], np.arange(mesh.faces.size).reshape(-1, 3), surface.reshape(-1, 3)
    display((_meshplot_view if find_spec("meshplot") else _trimesh_view)(*triangles, marks), metadata={"live": True})


def _meshplot_view(corners: np.ndarray, faces: np.ndarray, colours: np.ndarray, marks: Marks) -> Any:
    import meshplot

    viewer = meshplot.Viewer({"width": 420, "height": 360})
    viewer.add_mesh(corners, faces, colours, shading={"metalness": 0.0, "roughness": 0.8})
    for cells, rgb in marks:
        if cells.shape[1] == 1:
            viewer.add_points(cells[:, 0], rgb, shading={"point_size": 0.07, "point_shape": "square"})
        else:
            shades = np.array([f"#{r:x}{g:x}{b:x}" for r, g, b in np.rint(rgb * 15).astype(int)])
            for shade in set(shades.tolist()):  # a set of lines has a single colour
                viewer.add_lines(*cells[shades == shade].swapaxes(0, 1), shading={"line_color": shade})
    return viewer._renderer  # meshplot has no public name for its widget


def _trimesh_view(corners: np.ndarray, faces: np.ndarray, colours: np.ndarray, marks: Marks) -> Any:
    import trimesh

    scene = trimesh.Scene(trimesh.Trimesh(corners, faces, vertex_colors=colours, process=False))
    for cells, rgb in marks:
        if cells.shape[1] == 1:  # its points are one pixel wide, so a dot is a small cube
            scene.add_geometry(trimesh.voxel.ops.multibox(cells[:, 0], pitch=0.02, colors=rgb))
        else:
            lines = [trimesh.path.entities.Line([2 * n, 2 * n + 1]) for n in range(len(cells))]
            scene.add_geometry(trimesh.path.Path3D(lines, cells.reshape(-1, 3), colors=rgb, process=False))
    return scene.show("jupyter", height=360)
