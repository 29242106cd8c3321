"""The built-in toy set: seeded creatures, each a skeleton of bent limbs wrapped in a smooth skin."""

import tomllib
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import igl
import numpy as np

from mtut import config
from mtut.mesh import Mesh, normalise, random_rotation, repair, write_obj
from mtut.progress import progress
from mtut.storage import atomic_path

TRAIN, TEST, FACES = 12, 4, 500  # meshes of each class, and faces of each mesh
START, START_RADIUS, END, END_RADIUS = slice(0, 3), slice(3, 4), slice(4, 7), slice(7, 8)  # the columns of a bone


class Limb(NamedTuple):
    """A chain of bones whose radius runs evenly from `radii[0]` to `radii[1]`. It bends at each joint."""

    part: str
    start: list[float]  # if empty, it carries on from the limb before
    heading: list[float]
    length: float
    radii: tuple[float, float]
    bones: int = 1
    bend: float = 0.0


def _limbs(mirrored: bool = False, ring: int = 0, **fields: Any) -> list[Limb]:
    """One limb, a mirrored pair of them, or so many in a ring."""
    limb, angles = Limb(**fields), np.linspace(0, 2 * np.pi, ring, endpoint=False)
    if mirrored:
        (x, y, z), (u, v, w) = limb.start, limb.heading
        return [limb, limb._replace(start=[-x, y, z], heading=[-u, v, w])]
    return [limb._replace(heading=[np.cos(a), limb.heading[1], np.sin(a)]) for a in angles] or [limb]


TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
PLANS = {kind: [limb for row in rows for limb in _limbs(**row)] for kind, rows in TABLES.items()}


def toy_folder(name: str) -> Path:
    """A toy set as OBJ files, generated on first use.

    "toy" has every plan as a class, turned at random. "toy-parts" has upright birds and quadrupeds, each with
    a label file as in Labeled PSB.
    """
    folder, parts = config.data_folder() / name, name == "toy-parts"
    if not folder.exists():
        wanted = list(product(["bird", "quadruped"] if parts else PLANS, range(TRAIN + TEST)))
        with atomic_path(folder) as draft:
            for kind, seed in progress(wanted, "making toy shapes"):
                path = draft / ("" if parts else kind) / ("train" if seed < TRAIN else "test") / f"{kind}_{seed:02}.obj"
                path.parent.mkdir(parents=True, exist_ok=True)
                mesh, labels = creature(kind, seed)
                turn = random_rotation(np.random.default_rng([seed, *kind.encode()]))
                write_obj(path, mesh if parts else mesh.moved(mesh.vertices @ turn))
                if parts:
                    numbers = {part: np.flatnonzero(labels == part) + 1 for part in np.unique(labels)}
                    lines = [f"{part}\n{' '.join(map(str, faces))}" for part, faces in numbers.items()]
                    path.with_name(f"{path.stem}_labels.txt").write_text("\n".join(lines))
    return folder


def creature(kind: str, seed: int = 0, faces: int = FACES) -> tuple[Mesh, np.ndarray]:
    """One of `PLANS` in a seeded pose and build (closed, of unit area, with y up), and each face's part name."""
    bones = _skeleton(PLANS[kind], np.random.default_rng([*kind.encode(), seed]))
    step, ends = 0.055, np.concatenate([bones[:, START], bones[:, END]])
    axes = [np.arange(low - 0.45, high + 0.45, step) for low, high in zip(ends.min(0), ends.max(0), strict=True)]
    grid = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1]).reshape(3, -1).T  # x runs fastest
    # A soft minimum of the distances to the bones rounds off the joints.
    field = -0.03 * np.log(np.exp(-_distances(grid, bones) / 0.03).sum(axis=0))
    vertices, triangles = igl.marching_cubes(field, np.ascontiguousarray(grid), *map(len, axes), 0.0)[:2]
    mesh = repair(Mesh(*igl.qslim(vertices, triangles.astype(np.int32), faces)[:2]))
    part_of_bone = np.array([limb.part for limb in PLANS[kind] for _ in range(limb.bones)])
    return normalise(mesh), part_of_bone[_distances(mesh.centres, bones).argmin(axis=0)]


def _skeleton(plan: list[Limb], rng: np.random.Generator) -> np.ndarray:
    """(bones, 8) each bone's start, its radius there, its end, and its radius there."""
    bones, joint = [], np.zeros(3)
    for limb in plan:
        if limb.start:
            joint, heading = np.array(limb.start), np.array(limb.heading) / np.linalg.norm(limb.heading)
        radii = np.linspace(*limb.radii, limb.bones + 1) * rng.uniform(0.9, 1.2)
        length = limb.length / limb.bones * rng.uniform(0.85, 1.15)
        for bone in range(limb.bones):
            heading = heading + rng.normal(0, limb.bend, 3)
            heading /= np.linalg.norm(heading)
            end = joint + length * heading
            bones.append([*joint, radii[bone], *end, radii[bone + 1]])
            joint = end
    return np.array(bones)


def _distances(points: np.ndarray, bones: np.ndarray) -> np.ndarray:
    """(bones, N) how far `points` (N, 3) are outside each tapered bone."""
    start, axis = bones[:, START], bones[:, END] - bones[:, START]
    length2 = (axis**2).sum(axis=1, keepdims=True)
    along = axis @ points.T - (axis * start).sum(axis=1, keepdims=True)
    away2 = (points**2).sum(axis=1) - 2 * start @ points.T + (start**2).sum(axis=1, keepdims=True)
    t = (along / length2).clip(0, 1)
    radius = bones[:, START_RADIUS] * (1 - t) + bones[:, END_RADIUS] * t
    return np.sqrt(np.abs(away2 - 2 * t * along + t * t * length2)) - radius
