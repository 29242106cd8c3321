"""The benchmarks of the experts and of MME."""

import random
import time
from unittest.mock import patch

import numpy as np
import torch
from timing import report, seconds

from mtut.datasets import load_dataset
from mtut.datasets.toy import creature
from mtut.experts.meshcnn import network as meshcnn
from mtut.layers import walks
from mtut.mesh.remesh import remesh
from mtut.mesh.walks import JUMP, neighbour_lists, random_walks
from mtut.model import Task
from mtut.training import MODELS, collate, experts_of, load_run, recipe_for
from mtut.training.devices import cpu_threads
from mtut.training.preprocess import prepare_labelled


def training_step(name, preset, module, function):
    """Seconds for each mesh of a step on SHREC11, and the share of them that `module.function` takes."""
    data, recipe, rng = load_dataset("shrec11"), recipe_for(name, preset), np.random.default_rng(0)
    model = MODELS[name](Task(30), **recipe.settings)
    prepared = prepare_labelled(model, data.train[::30][: recipe.batch_size], data.classes)
    optimiser, original, inside = torch.optim.AdamW(model.parameters(), fused=True), getattr(module, function), []

    def timed(*args):
        started, result = time.perf_counter(), original(*args)
        inside.append(time.perf_counter() - started)
        return result

    def step():
        optimiser.zero_grad()
        model.loss(model(batch := collate(model, prepared, rng)), batch, 0.0).backward()
        optimiser.step()

    with cpu_threads(1):
        step()
        with patch.object(module, function, timed):
            total = seconds(lambda: [step() for _ in range(4)])
    return total / 4 / len(prepared), sum(inside) / total


def edge_pooling():
    """A training step of MeshCNN at its published size, on one thread"""
    took, share = training_step("meshcnn", "paper", meshcnn, "pool")
    print(f"  {took:.3f} s a mesh, of which pooling's forward pass is {share:.1%}", flush=True)


def walking():
    """256 walks of 100 steps, against Python loops"""

    def in_python(neighbours, choose, chance):
        for _ in range(256):
            path, walk, seen = [], [], set()
            for _ in range(100):
                fresh = [v for v in neighbours[path[-1]] if v not in seen] if path else []
                if len(path) < 2 - bool(fresh) or chance() < JUMP:
                    path, seen = [int(chance() * len(neighbours))], set()
                elif fresh:
                    path.append(choose(fresh))
                else:
                    path.pop()
                walk.append(path[-1])
                seen.add(path[-1])

    rng = np.random.default_rng(0)
    for faces in (500, 20_000):
        starts, flat = neighbour_lists(remesh(creature("quadruped", faces=4000)[0], faces))
        lists = [part.tolist() for part in np.split(flat, starts[1:-1])]
        ours = seconds(lambda starts=starts, flat=flat: random_walks(starts, flat, 256, 100, rng), 30)
        for name, source in {"NumPy's random": rng, "Python's random": random}.items():
            theirs = seconds(lambda lists=lists, source=source: in_python(lists, source.choice, source.random), 3)
            report(f"{faces:,} faces, {name}", ours, theirs)
    share = training_step("meshwalker", "laptop", walks, "random_walks")[1]
    print(f"  {share:.1%} of a training step of the laptop MeshWalker", flush=True)


def choosing():
    """A mixture's prediction, preparation included, against its slowest expert"""
    for name in ("shrec11-10", "coseg-vases"):
        run, meshes = load_run(f"mme-{name}"), [example.mesh for example in load_dataset(name).test[:20]]
        ours, *others = (seconds(lambda r=r, m=meshes: r.logits(m), 2) / len(meshes) for r in (run, *experts_of(run)))
        print(f"  {name:12} {1e3 * ours:5.1f} ms a mesh, {ours / max(others):.2f} times the slowest", flush=True)
