"""Every model, through Python and the command line, on meshes that no recipe was tuned on."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from timing import in_a_process, seconds

from mtut.mesh import shapes
from mtut.registry import MIXTURE, NETWORKS

MTUT = Path(sys.executable).with_name("mtut")
BARE = """
import sys, igl, numpy as np, trimesh
mesh = trimesh.load_mesh(sys.argv[1])
igl.qslim(np.asfortranarray(mesh.vertices), np.asfortranarray(mesh.faces, np.int32), 1500)
"""


def lumpy_ring(faces):
    ring = shapes.torus(round((2 * faces) ** 0.5), round((faces / 8) ** 0.5))
    return ring.moved(ring.vertices * (1 + 0.15 * np.sin(4 * ring.vertices[:, [1, 2, 0]] + [1, 2, 3])))


def saved(folder, faces):
    ring = lumpy_ring(faces)
    trimesh.Trimesh(ring.vertices, ring.faces, process=False).export(path := Path(folder, f"{faces}.stl"))
    return path


def in_python(folder, *files):
    """Prints milliseconds: to prepare a mesh and for a mesh's share of a step, at two sizes; then to predict."""
    import torch

    from mtut.mesh import Mesh, normalise
    from mtut.training import collate, load_run

    torch.set_num_threads(1)
    run, rng = load_run(folder), np.random.default_rng(0)
    parts = [run.model.gate, *run.model.experts] if run.record.experts else [run.model]
    predictions = [seconds(lambda file=file: run.predict(file), 2) for file in files]
    optimiser = torch.optim.AdamW(run.model.parameters(), 1e-9, fused=True)

    def prepare(mesh):
        fresh = Mesh(mesh.vertices, mesh.faces)  # which remembers nothing
        return [part.prepare(fresh) for part in parts]

    def step(prepared):
        optimiser.zero_grad()
        for part, data in zip(parts, prepared, strict=True):
            part(collate(part.train(), [data] * 4, rng)).square().mean().backward()
        optimiser.step()

    for mesh in (normalise(lumpy_ring(faces)) for faces in (500, 10_000)):
        prepared = prepare(mesh)
        print(1e3 * seconds(lambda m=mesh: prepare(m), 2), 1e3 * seconds(lambda p=prepared: step(p), 3) / 4)
    print(*(1e3 * took for took in predictions))


def every_model():
    """Every laptop model. Python, in ms a mesh: prepare and step at 500 and 10,000 faces; predict files of 500 and
    200,000; peak MB. Commands, in s and MB: train an epoch on the toy set, and predict the two files"""
    with tempfile.TemporaryDirectory() as scratch:
        files, quiet = [saved(scratch, faces) for faces in (500, 200_000)], os.environ | {"TQDM_DISABLE": "1"}
        for name in [*NETWORKS, MIXTURE]:
            data = "toy-parts" if name == "meshformer" else "toy"
            words = [MTUT, "train", name, "--data", data, "--out", name, "--epochs", "1", "--preset", "laptop"]
            words += ["--experts", "./pdmeshnet", "./ngd", "./hmc"] if name == "mme" else []
            commands = [words, *([MTUT, "predict", f"./{name}", file] for file in files)]
            costs = [in_a_process(*command, cwd=scratch, env=quiet)[:2] for command in commands]
            _, peak, times = in_a_process(sys.executable, __file__, Path(scratch, name), *files, env=quiet)
            cells = [f"{float(took):.3g}" if float(took) < 1e3 else f"{float(took):,.0f}" for took in times]
            cells += [f"{peak:,.0f}", *(f"{took:.1f} s, {memory:,.0f} MB" for took, memory in costs)]
            print(f"  {name:11}", *cells, sep=" | ", flush=True)


def scans():
    """`mtut predict ngd-human` on large files, against only reading them with trimesh and simplifying with libigl"""
    with tempfile.TemporaryDirectory() as scratch:
        for faces in (70_000, 700_000):
            file = saved(scratch, faces)
            ours, peak, _ = in_a_process(MTUT, "predict", "ngd-human", file, env=os.environ | {"TQDM_DISABLE": "1"})
            theirs, their_peak, _ = in_a_process(sys.executable, "-c", BARE, file)
            print(
                f"  {faces:7,} faces: {ours:.1f} s, {peak:,.0f} MB, against {theirs:.1f} s, {their_peak:,.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    in_python(*sys.argv[1:])
