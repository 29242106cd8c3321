"""`make bench`: speed and memory, as ratios taken in one run. Arguments pick sections by name."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import potpourri3d
import robust_laplacian
import toponetx
import torch
import trimesh
from mixtures import choosing, edge_pooling, walking
from models import every_model, scans
from release import TUTORIAL, against_the_release, two_cores
from scipy.sparse.linalg import eigsh
from timing import in_a_process, report, seconds
from topomodelx.nn.combinatorial.hmc import HMC as Reference
from torch_geometric.nn import TransformerConv

from mtut.datasets import Dataset, load_dataset
from mtut.datasets.toy import creature
from mtut.hmc import HMC, cell_features, lift
from mtut.hmc.interop import sparse_neighbourhoods
from mtut.mesh import Mesh, load, shapes
from mtut.mesh.remesh import remesh
from mtut.model import Task
from mtut.ngd import NGDTransformer
from mtut.ngd.transformer import Encoder
from mtut.reproduce.runner import hardware
from mtut.training import prepare, train


def lifting():
    """Lifting SHREC11's 600 meshes"""
    data = load_dataset("shrec11")
    meshes = [example.mesh for example in data.train + data.test]
    simplicial = [toponetx.SimplicialComplex(mesh.faces.tolist()) for mesh in meshes]  # the tutorial is given these

    def through_toponetx():
        for sc in simplicial:
            cc = sc.to_combinatorial_complex()
            b_2 = cc.incidence_matrix(1, 2)
            coadjacency = b_2.T @ b_2
            coadjacency.setdiag(0)
            incidences = [cc.incidence_matrix(rank, rank + 1) for rank in (0, 1)]
            for matrix in [cc.adjacency_matrix(0, 1), cc.adjacency_matrix(1, 2), coadjacency, *incidences]:
                torch.from_numpy(matrix.todense()).to_sparse()

    def fresh():  # new objects, which remember no edges
        return (Mesh(mesh.vertices, mesh.faces) for mesh in meshes)

    report("the tutorial's way (matrices only)", theirs := seconds(through_toponetx), theirs)
    report("mtut, matrices only", seconds(lambda: [lift(mesh) for mesh in fresh()], 3), theirs)
    report("mtut, with features", seconds(lambda: [(lift(m), cell_features(m)) for m in fresh()], 3), theirs)


def epoch():
    """One epoch of the tutorial's network (one layer, width 60) on 480 meshes, on the CPU"""
    data = load_dataset("shrec11")
    inputs = [(d.x_0, d.x_1, d.x_2, *sparse_neighbourhoods(d)) for d in prepare(HMC(Task(30)), data.train)]
    labels = torch.tensor([data.classes.index(example.label) for example in data.train])
    layers = Reference([[[6, 10, 7], [60] * 3, [60] * 3]])
    heads = torch.nn.ModuleList(torch.nn.Linear(60, 30) for _ in range(3))
    optimiser = torch.optim.Adam([*layers.parameters(), *heads.parameters()], lr=1e-3)

    def through_topomodelx():
        for at in np.random.default_rng(0).permutation(len(inputs)):
            logits = sum(head(h).nanmean(dim=0) for head, h in zip(heads, layers(*inputs[at]), strict=True))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels[at]).backward()
            optimiser.step()

    report("TopoModelX, one mesh a step", theirs := seconds(through_topomodelx, 2), theirs)
    same = TUTORIAL | {"epochs": 3, "device": "cpu"}
    for batch_size, threads in [(1, 1), (4, 1), (16, None)]:
        untested = Dataset(data.name, data.classes, data.train, [])
        run = train("hmc", untested, preset="laptop", batch_size=batch_size, threads=threads, **same)
        what = f"mtut, batch {batch_size}, {threads or torch.get_num_threads()} thread(s)"
        report(what, min(scores["seconds"] for scores in run.history), theirs)


def preparing():
    """All of NGD-Transformer's preparation, against its bare geodesic and eigenvector calls"""
    model = NGDTransformer(Task(2))
    for faces in (1_000, 10_000):
        mesh = remesh(creature("quadruped", faces=4000)[0], faces)
        arrays, sources = (np.array(mesh.vertices), np.array(mesh.faces)), prepare(model, [mesh])[0].landmarks.tolist()

        def bare(arrays=arrays, sources=sources):
            solver = potpourri3d.MeshHeatMethodDistanceSolver(*arrays)
            stiffness, mass = robust_laplacian.mesh_laplacian(*arrays)
            return [solver.compute_distance(v) for v in sources], eigsh(stiffness, 49, mass, sigma=-1, tol=1e-8)

        ours, theirs = seconds(lambda mesh=mesh: prepare(model, [mesh]), 10), seconds(bare, 10)
        print(f"  {len(mesh.vertices):5,} vertices: {ours:.3f} s, {ours / theirs:.2f} times the bare calls", flush=True)


def encoder():
    """NGD-Transformer's encoder (K=4, width 64, 3 layers, 4 meshes), forward and backward, against TransformerConv"""
    ours = Encoder(4, 64, heads=4)
    layers = [
        [
            TransformerConv(64, 16 if depth < 2 else 64, 4, depth < 2, edge_dim=1, root_weight=False)
            for depth in range(3)
        ]
        for _ in range(4)
    ]
    for tokens in (24, 96):
        h, e = torch.randn(4, 4, tokens, 64, requires_grad=True), torch.rand(4, 4, tokens, tokens)
        edges = torch.block_diag(*torch.ones(4, tokens, tokens)).nonzero().T

        def on_edge_lists(h=h, e=e, edges=edges):
            for x, features, stack in zip(h.flatten(1, 2), e.view(4, -1, 1), layers, strict=True):
                for layer in stack:
                    x = x + layer(x, edges, features)
                    x = x + torch.nn.functional.layer_norm(x, [64]).relu() if layer.concat else x
                x.sum().backward()

        dense = seconds(lambda h=h, e=e: ours(h, e, e[..., 0] >= 0).sum().backward(), 10)
        report(f"{tokens} patches", dense, seconds(on_edge_lists, 5))


SCALING = """
import resource, sys, time
from mtut.mesh import Mesh, shapes
from mtut.training import load_run
run, ring = load_run("hmc-shrec11", device="cpu"), shapes.torus({faces} // 50, 25)
def once(mesh):
    started = time.perf_counter()
    run.infer([run.model.prepare(Mesh(mesh.vertices, mesh.faces))])
    return time.perf_counter() - started
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
once(shapes.tetrahedron())
before = peak()
print(min(once(ring) for _ in range(3)), peak(), peak() - before)
"""


def scaling():
    """Lift and forward pass of the laptop network, each size in a process of its own"""
    for faces in (500, 5_000, 50_000, 500_000):
        took, peak, added = map(float, in_a_process(sys.executable, "-c", SCALING.format(faces=faces))[2])
        each = f"{1e6 * took / faces:.1f} µs and {1e3 * added / faces:.1f} kB a face"
        print(f"  {faces:7,} faces: {took:.3f} s, peak {peak:.0f} MB; {each}", flush=True)


def files():
    """Reading and repairing a file, against trimesh's load, merge and fix_normals"""

    def through_trimesh(path):
        mesh = trimesh.load_mesh(path)
        mesh.update_faces(mesh.unique_faces())
        mesh.fix_normals(multibody=True)

    with tempfile.TemporaryDirectory() as scratch:
        for ring in (shapes.torus(25, 10), shapes.torus(500, 100)):
            for suffix in ("obj", "off", "ply", "stl", "glb"):
                trimesh.Trimesh(ring.vertices, ring.faces).export(path := Path(scratch, f"ring.{suffix}"))
                ours, theirs = (seconds(lambda f=f, path=path: f(path), 3) for f in (load, through_trimesh))
                report(f"{suffix}, {len(ring.faces):,} faces", ours, theirs)


def commands():
    """The command line, starting with no data, no cache and no compiled kernels"""
    with tempfile.TemporaryDirectory() as scratch:
        cold = os.environ | {"MTUT_DATA": scratch, "NUMBA_CACHE_DIR": f"{scratch}/numba", "TQDM_DISABLE": "1"}
        large = remesh(creature("quadruped", faces=4000)[0], 70_000)
        trimesh.Trimesh(large.vertices, large.faces).export(f"{scratch}/large.stl")
        for command in [
            "train hmc --data shrec11 --out run --preset laptop",
            "evaluate run --data shrec11",
            "predict run shrec_16/alien/train/T133.obj",
            "predict ngd-coseg-vases large.stl",
            "info shrec_16/alien/train/T133.obj",
            "--help",
        ]:
            words = [Path(sys.executable).with_name("mtut"), *command.split()]
            took = seconds(lambda words=words: subprocess.check_output(words, cwd=scratch, env=cold))
            print(f"  mtut {command:52} {took:6.1f} s", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    print(hardware())
    models = lifting, epoch, scaling, preparing, encoder, edge_pooling, walking, choosing
    for section in (every_model, scans, *models, files, commands, against_the_release, two_cores):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(section.__doc__, flush=True)
            section()
