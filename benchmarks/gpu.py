"""`make test-gpu`: every model on the CPU and on CUDA, then the tests and notebooks on CUDA, in one report."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from timing import seconds

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mme import WalkGate
from mtut.model import Task
from mtut.reproduce.runner import hardware
from mtut.reproduce.tables import markdown
from mtut.training import MODELS, choose_device, collate, recipe_for
from mtut.training.devices import cpu_threads
from mtut.training.preprocess import prepare_labelled
from mtut.training.recipes import mixture_recipe

REPORT = Path("gpu-report.md")
SHORT = ["notebooks", "tests/test_contract.py", "tests/training/test_devices.py"]
SHORT_SECONDS = 360  # for those tests, which leaves two of the eight minutes for the models


def networks():
    """Each `laptop` network and MME's gate, with its data set and batch size."""
    for segment, data in enumerate(map(load_dataset, ["toy", "toy-parts"])):
        task = Task(len(data.classes), segment=bool(segment))
        for name, network in MODELS.items():
            if network.segments if segment else network.classifies:
                recipe = recipe_for(name, "laptop", task.segment)
                yield name, network(task, **recipe.settings), data, recipe.batch_size
        if not segment:
            recipe = mixture_recipe("laptop")
            yield "mme's gate", WalkGate(task, **recipe.settings), data, recipe.batch_size


def step_milliseconds(model, prepared):
    optimiser, rng = torch.optim.AdamW(model.parameters(), 1e-9, fused=True), np.random.default_rng(0)

    def step():
        optimiser.zero_grad()
        loss = model.loss(model(batch := collate(model.train(), prepared, rng)), batch, 0.0)
        loss.backward()
        optimiser.step()
        return loss.item()  # which waits for the GPU

    return 1e3 * seconds(step, 10)


def compared(device):
    """The table of the models, and whether all agree."""
    table, agree = [["Model", "Data", "Logits within 0.001", "CPU step (ms)", "GPU step (ms)", "Ratio"]], True
    for name, model, data, batch_size in networks():
        prepared = prepare_labelled(model, data.train[:batch_size], data.classes)
        model.calibrate(collate(model, prepared))
        both = model, deepcopy(model).to(device)
        share = torch.isclose(*(m.eval()(collate(m, prepared)).cpu() for m in both), atol=1e-3).float().mean().item()
        agree &= share > 0.99  # rounding can tip a pooling choice
        here, there = (step_milliseconds(m, prepared) for m in both)
        table.append([name, data.name, f"{share:.1%}", f"{here:.1f}", f"{there:.1f}", f"{here / there:.1f}"])
        print(*table[-1], sep=" | ", flush=True)
    return markdown(table), agree


def tested(short):
    """pytest's closing lines, and whether all passed."""
    command = [sys.executable, "-m", "pytest", "--nbmake", "--nbmake-timeout=900", "-rfE", "--tb=short"]
    command += ["--numprocesses=auto", "--maxprocesses=12", "--dist=worksteal", *(SHORT if short else [])]
    variables = os.environ | {"MTUT_DEVICE": "cuda", "OMP_NUM_THREADS": "1"} | ({"MTUT_MIRROR": ""} if short else {})
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as tests:
        if short:
            stopper = threading.Timer(SHORT_SECONDS, tests.send_signal, [signal.SIGINT])  # pytest then sums up
            stopper.daemon = True
            stopper.start()
        lines = []
        for line in tests.stdout:
            print(line, end="", flush=True)
            lines.append(line.strip("=! \n"))
    summary = [line[:200] for line in lines if line.startswith(("FAILED", "ERROR", "KeyboardInterrupt"))] + lines[-1:]
    return "\n".join(f"    {line}" for line in summary), tests.returncode == 0


if __name__ == "__main__":
    try:
        device, short = choose_device("cuda"), "--short" in sys.argv
    except MtutError as error:
        sys.exit(f"mtut: {error}")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as os.environ["MTUT_DATA"], cpu_threads(1):
        table, agree = compared(device)
    summary, passed = tested(short)
    what = "The notebooks and the tests of models and devices, on toy data" if short else "The tests and notebooks"
    REPORT.write_text(
        f"# {hardware()}\n\nOne training step, against one CPU thread:\n\n{table}\n\n{what}:\n\n{summary}\n"
    )
    print(f"wrote {REPORT}")
    sys.exit(not (agree and passed))
