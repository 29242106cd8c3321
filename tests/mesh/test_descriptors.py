import numpy as np
import pytest
import scipy.special

from mtut.mesh import normalise, random_rotation, shapes
from mtut.mesh.descriptors import spectrum, spin_images, wave_kernel_signature
from mtut.mesh.io.polygons import triangulate


def sheet(n=31):
    i, j = np.divmod(np.arange(n * n), n)
    corner = np.flatnonzero((i < n - 1) & (j < n - 1))[:, None]
    quads = corner + [0, n, n + 1, 1]
    return triangulate(np.stack([i, j, 0 * i], axis=1) / (n - 1), quads.ravel(), np.full(len(quads), 4))


def test_the_spheres_spectrum_and_signature():
    values, vectors = spectrum(normalise(shapes.icosphere(4)))
    degree = np.repeat(np.arange(1, 7), 2 * np.arange(1, 7) + 1)  # spherical harmonics
    np.testing.assert_allclose(values, 4 * np.pi * degree * (degree + 1), rtol=0.02)
    np.testing.assert_allclose(wave_kernel_signature(values, vectors), 1, atol=0.05)


def test_the_signature_by_hand():
    bands = wave_kernel_signature(np.array([4.0, 400.0]), np.array([[2.0, 3.0]]), count=3)
    low = scipy.special.expit(2)  # the far eigenvalue is two deviations away
    np.testing.assert_allclose(bands[0], [4 * low + 9 * (1 - low), 6.5, 9 * low + 4 * (1 - low)])


def test_a_planes_spin_image_is_rings_at_height_zero():
    image = spin_images(sheet(61), radius=0.3)[61 * 30 + 30].reshape(4, 4)
    rings = np.pi * 0.1**2 * np.array([1 / 3, 2, 4, 6])  # a tent of half-width 0.1 spun round each radius
    np.testing.assert_allclose(image[:, 2], rings, rtol=0.02)
    np.testing.assert_allclose(image[:, [0, 1, 3]], 0, atol=1e-12)


@pytest.mark.parametrize("seed", range(2))
def test_descriptors_ignore_rotation(lumpy, seed):
    mesh = normalise(lumpy(seed, shapes.icosphere(2)))
    turned = mesh.moved(mesh.vertices @ random_rotation(np.random.default_rng(seed)))
    for describe in (spin_images, lambda m: wave_kernel_signature(*spectrum(m))):
        np.testing.assert_allclose(describe(turned), describe(mesh), atol=1e-6)


def test_lumping_a_large_mesh_hardly_changes_its_spin_images(monkeypatch):
    mesh = normalise(shapes.torus(80, 40))
    exact = spin_images(mesh)
    monkeypatch.setattr("mtut.mesh.descriptors.EXACT_SPIN", 0)
    assert np.abs(spin_images(mesh) - exact).sum() < 0.02 * exact.sum()
