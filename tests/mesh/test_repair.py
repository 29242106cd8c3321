import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.mesh import Mesh, normalise, orient, random_rotation, repair, shapes, weld
from mtut.mesh.repair import remove_debris


def volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


def test_analytic_shapes():
    sphere, torus = shapes.icosphere(4), shapes.torus(96, 48, tube=0.4)
    assert sphere.areas.sum() == pytest.approx(4 * np.pi, rel=2e-3)
    assert volume(torus) == pytest.approx(2 * np.pi**2 * 0.4**2, rel=5e-3)
    assert volume(shapes.subdivide(shapes.tetrahedron())) == pytest.approx(1 / 6)
    assert [len(m.vertices) - len(m.edges) + len(m.faces) for m in (sphere, torus)] == [2, 0]


@pytest.mark.parametrize("seed", range(10))
def test_a_scrambled_soup_comes_back_whole_with_its_labels(lumpy, seed):
    rng, clean = np.random.default_rng(seed), lumpy(seed, shapes.torus(10, 6))
    source = rng.permutation(np.r_[np.arange(120), rng.integers(120, size=30)])  # 30 faces come twice
    corners = clean.vertices[clean.faces[source]]
    corners = np.where(rng.random((150, 1, 1)) < 0.5, corners[:, ::-1], corners)
    mesh = repair(Mesh([[9, 9, 9], *corners.reshape(-1, 3)], 1 + np.arange(450).reshape(-1, 3)))
    assert (len(mesh.vertices), len(mesh.faces)) == (60, 120)
    np.testing.assert_allclose(mesh.area_vectors, clean.area_vectors[source[mesh.origin]], atol=1e-12)
    np.testing.assert_allclose(mesh.centres[mesh.stand_in], clean.centres[source], atol=1e-12)


def test_a_clean_mesh_is_unchanged(lumpy):
    assert repair(lumpy()).digest == lumpy().digest


def test_repair_is_idempotent(imperfect):
    once = repair(imperfect)
    assert repair(once).digest == once.digest
    assert len(once.stand_in) == len(imperfect.faces)


def test_a_collapsed_face_takes_its_nearest_neighbours_place():
    tet = shapes.tetrahedron()
    mesh = weld(Mesh([*tet.vertices, [0.3, 0.3, 0], [-0.0, 0, 0]], [[4, 4, 4], [5, 2, 1], *tet.faces[1:]]))
    assert mesh.digest == tet.digest
    assert (mesh.stand_in.tolist(), mesh.origin.tolist()) == ([0, 0, 1, 2, 3], [1, 2, 3, 4])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_seams_close_in_any_units(lumpy, unit):
    corners = lumpy().vertices[lumpy().faces].reshape(-1, 3) + np.random.default_rng(0).normal(0, 1e-7, (240, 3))
    mesh = repair(Mesh(corners * unit, np.arange(240).reshape(-1, 3)))
    assert len(mesh.vertices) == 42
    assert (mesh.edge_degrees == 2).all()


def test_each_piece_is_turned_outwards_on_its_own():
    ball = shapes.icosphere(1)
    mesh = orient(Mesh([*ball.vertices, *ball.vertices / 2 + 1e4], [*ball.faces, *ball.faces[:, ::-1] + 42]))
    assert mesh.faces.tolist() == [*ball.faces.tolist(), *(ball.faces + 42).tolist()]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("stray", [0, 5])
def test_an_open_sheet_keeps_the_winding_of_most_of_its_faces(way, stray):
    ball = shapes.icosphere(2)
    faces = ball.faces[ball.centres[:, 2] < -0.3][:, ::way]
    bowl = orient(Mesh(ball.vertices, [*faces[:stray, ::-1], *faces[stray:]]))
    assert bowl.faces.tolist() == faces.tolist()
    outwards = orient(bowl, all_outwards=True)
    assert ((outwards.area_vectors * outwards.centres).sum(axis=1) > 0).all()


def test_an_inside_out_scan_with_a_few_holes_is_turned_outwards():
    ball = shapes.icosphere(2)
    assert orient(Mesh(ball.vertices, ball.faces[10:, ::-1])).faces.tolist() == ball.faces[10:].tolist()


@pytest.mark.parametrize("inverted", [1, -1])
@pytest.mark.parametrize(("way", "share"), [(-1, 7 / 8), (1, 9 / 8)])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_cavity_and_an_inclusion_stay_what_they_are(inverted, way, share, offset):
    ball = shapes.icosphere(1)
    faces = np.r_[ball.faces, ball.faces[:, ::way] + 42][:, ::inverted]
    mesh = repair(Mesh(np.r_[ball.vertices, ball.vertices / 2 + 0.1] + offset, faces))
    assert volume(mesh.moved(mesh.vertices - offset)) == pytest.approx(share * volume(ball))


def test_debris_goes_and_its_faces_take_the_nearest_label():
    ball, tet = shapes.icosphere(2), shapes.tetrahedron()
    pieces = [ball.vertices / 3 + 2, tet.vertices / 100 + 1.02 * ball.centres[7], tet.vertices / 100 + ball.vertices[0]]
    faces = [*ball.faces, *ball.faces + 162, *tet.faces + 324, *tet.faces + 328]
    mesh = remove_debris(repair(Mesh(np.concatenate([ball.vertices, *pieces]), faces)))
    assert mesh.origin.tolist() == list(range(640))  # the second ball has a tenth of the area, and stays
    assert mesh.stand_in[640:644].tolist() == [7] * 4
    assert all(0 in ball.faces[face] for face in mesh.stand_in[644:])  # this speck was joined at a vertex
    assert remove_debris(mesh) is mesh


def test_a_flat_sheet_follows_most_of_its_area():
    sheet = orient(Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [5, 5, 0]], [[0, 1, 2], [1, 2, 3]]))
    assert (sheet.area_vectors[:, 2] < 0).all()


def test_a_moebius_strip_is_left_alone():
    strip = Mesh(np.random.default_rng(0).normal(size=(5, 3)), (np.arange(5)[:, None] + [0, 1, 2]) % 5)
    assert orient(strip).digest == strip.digest


@pytest.mark.parametrize("seed", range(5))
def test_normalising_removes_units_position_and_rotation(lumpy, seed):
    rng, mesh = np.random.default_rng(seed), lumpy(seed)
    moved = mesh.moved(mesh.vertices @ random_rotation(rng) * 10 ** rng.uniform(-4, 4) + rng.normal(size=3))
    result = normalise(moved, turn=True)
    np.testing.assert_allclose(result.vertices, normalise(mesh, turn=True).vertices, atol=1e-8)
    assert result.areas.sum() == pytest.approx(1)
    assert result.areas @ result.centres == pytest.approx([0, 0, 0], abs=1e-9)
    assert volume(result) > 0  # not mirrored


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(MtutError, match=r"faces \(F, 3\)"):
        Mesh(np.zeros((4, 3)), [[0, 1, 2, 3]])
    with pytest.raises(MtutError, match="whole numbers"):
        Mesh(np.eye(3), [[0, 1, 1.5]])
