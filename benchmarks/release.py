"""This version against the release, commit ba46e42, which is taken from git. Each job has a process of its own."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from timing import in_a_process

from mtut.reproduce.experiments import EXPERIMENTS
from mtut.training.recipes import PRESETS

ROOT, RELEASE = Path(__file__).parents[1], "ba46e42"
ONE_CORE = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
TUTORIAL = PRESETS["shared"]["plain Adam"] | {"clip": None, "rate": 1e-3, "width": 60, "layers": 1, "aligned": True}
ACCURACY = "from mtut.training import train; print(train({!r}, {!r}, **{}).metrics['accuracy'])"
# The least seconds of an epoch on every n-th training mesh.
EPOCH = """
from dataclasses import replace
from mtut.datasets import load_dataset
from mtut.training import train
data = load_dataset({data!r})
run = train({model!r}, replace(data, train=data.train[::{n}], test=[]), **{changes})
print(min(epoch["seconds"] for epoch in run.history))
"""


@contextmanager
def variables(code, **others):
    """The environment in which the package in the folder `code` starts with no data, cache or compiled kernel."""
    with tempfile.TemporaryDirectory() as scratch:
        cold = {"MTUT_DATA": scratch, "NUMBA_CACHE_DIR": f"{scratch}/numba", "PYTHONPATH": str(code)}
        yield os.environ | cold | {"TQDM_DISABLE": "1", "MTUT_DEVICE": "cpu", "MTUT_PRESET": "laptop"} | others


def run(code, script, **others):
    """The script's seconds, and the number that it prints."""
    with variables(code, **others) as environment:
        took, _, printed = in_a_process(
            sys.executable, "-c", script, env=environment, cwd=code, stderr=subprocess.DEVNULL
        )
    return took, float(printed[-1])


def against_the_release():
    """On one core: the release, this version, and the ratio"""
    short_walks = EXPERIMENTS["experts-shrec11-10"].rows[-1].changes
    from_cold = {
        "SHREC11 10/10, quickest": [
            ("attwalk", "shrec11-10", each) for each in ({"epochs": 56, "copies": 0}, short_walks)
        ],
        "HMC on SHREC11, defaults": [("hmc", "shrec11", {})] * 2,
    }
    epochs = {  # on the cubes, whose meshes have SHREC11's size, and which none of these was tuned on
        "the tutorial's network, 466 meshes": ("hmc", 8, TUTORIAL | {"epochs": 5}),
        "MeshCNN as published, 64 meshes": ("meshcnn", 59, {"preset": "paper", "epochs": 4, "threads": 1}),
    }
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "mtut"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(release, filter="data")
        for what, calls in from_cold.items():
            pairs = zip((release, ROOT), calls, strict=True)
            (old, was), (new, now) = (run(code, ACCURACY.format(*call), **ONE_CORE) for code, call in pairs)
            print(
                f"  from cold, {what:30} {old:5.0f} s to {was:.1%}, {new:5.0f} s to {now:.1%}: {old / new:.2f}x",
                flush=True,
            )
        for what, (model, n, changes) in epochs.items():
            script = EPOCH.format(data="cubes", model=model, n=n, changes=changes)
            old, new = (run(code, script, **ONE_CORE)[1] for code in (release, ROOT))
            print(f"  an epoch, {what:36} {old:6.2f} s, {new:6.2f} s: {old / new:.2f}x", flush=True)


def two_cores():
    """A default epoch on one core and on all, and the ratio; "busy" has a spinning process for each core"""
    for model, data, n in [("hmc", "cubes", 16), ("ngd", "human", 8), ("ngd", "psb-teddy", 1)]:
        script = EPOCH.format(data=data, model=model, n=n, changes={"epochs": 5, "copies": 0})
        for load, spinners in {"idle": 0, "busy": os.cpu_count()}.items():
            with ExitStack() as stack:
                for _ in range(spinners):
                    stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
                one, every = (
                    run(ROOT, script, **limit)[1] for limit in (ONE_CORE, {"OMP_NUM_THREADS": str(os.cpu_count())})
                )
            print(f"  {model} on {data:10} {load} {one:6.2f} s, {every:6.2f} s: {one / every:.2f}x", flush=True)
