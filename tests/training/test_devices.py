"""Other devices, and more than one."""

import os
import runpy
import subprocess
import sys
from copy import deepcopy

import pytest
import torch

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.model import Task
from mtut.training import MODELS, choose_device, collate, devices, load_run, recipe_for, train, train_mixture
from mtut.training.preprocess import prepare_labelled

SKILLS = [(name, s) for name, kind in MODELS.items() for s in (False, True) if [kind.classifies, kind.segments][s]]
needs_cuda = pytest.mark.skipif(choose_device().type == "cpu", reason="needs a GPU")


@pytest.fixture
def first_choice():
    """`choose_device` as a new process has it."""
    return runpy.run_path(devices.__file__)["choose_device"]


def model_and_meshes(name, segment):
    data = load_dataset("toy-parts" if segment else "toy")
    settings = recipe_for(name, "laptop", segment).settings | ({"length": 4} if "walk" in name else {})
    model = MODELS[name](Task(len(data.classes), segment=segment), **settings)
    return model, prepare_labelled(model, data.train[:2], data.classes)


@pytest.mark.parametrize(("name", "segment"), [skill for skill in SKILLS if skill[0] not in ("meshcnn", "pdmeshnet")])
def test_a_training_step_never_reads_from_its_device(name, segment):
    # Meta tensors hold no values, so any read fails, as does mixing them with CPU ones. Two models pool on the host.
    model, prepared = model_and_meshes(name, segment)
    batch = collate(model.to("meta"), prepared)
    model.loss(model(batch), batch, 0.1).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@needs_cuda
@pytest.mark.parametrize(("name", "segment"), SKILLS)
def test_cpu_and_cuda_agree(name, segment, device):
    model, prepared = model_and_meshes(name, segment)
    here, there = (m.eval()(collate(m, prepared)).cpu() for m in (model, deepcopy(model).to(device)))
    assert torch.isclose(here, there, atol=1e-3).float().mean() > 0.99  # rounding can tip a pooling choice


@needs_cuda
def test_a_mixture_trained_on_cuda_predicts_alike_on_a_cpu(toy, tmp_path):
    run = train_mixture(["hmc", "meshwalker"], toy, tmp_path, device="cuda")
    assert (
        torch.isclose(load_run(tmp_path, device="cpu").logits(toy.test), run.logits(toy.test), atol=0.01).float().mean()
        > 0.9
    )


TEAM = """
import sys
from mtut.training import train
for name, options in {options}.items():
    train(name, sys.argv[1], f"{{sys.argv[2]}}/{{name}}", **options)
"""


def test_two_processes_train_what_one_does(folder, tmp_path):
    # Seven meshes in batches of 2, 2, 2 and 1 leave one process idle once. MeshNet normalises over its whole batch.
    (folder / "ring/0.obj").unlink()
    shared = {"epochs": 3, "rate": 1e-4, "device": "cpu"}
    runs = {"hmc": shared | {"batch_size": 2, "rate": 1e-3}, "meshnet": shared | {"batch_size": 4}}
    (script := tmp_path / "team.py").write_text(TEAM.format(options=runs))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script, folder, tmp_path]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(launch, check=True, timeout=300, env=os.environ | loopback)
    files = sorted(folder.glob("*/*.obj"))
    for name, options in runs.items():
        one, two = train(name, folder, **options), load_run(tmp_path / name, device="cpu")
        assert len(one.record.split.train) == 7
        for ours, theirs in zip(one.history, two.history, strict=True):
            assert (ours["loss"], ours["accuracy"]) == pytest.approx((theirs["loss"], theirs["accuracy"]), abs=1e-3)
        torch.testing.assert_close(one.logits(files), two.logits(files), atol=1e-3, rtol=0)


def test_a_mixture_stays_on_one_device(monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "a", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(MtutError, match="one device"):
        train("mme", "toy")


def test_a_run_is_loaded_onto_the_chosen_device(toy_run, monkeypatch):
    # The meta device is a second device that every machine has.
    monkeypatch.setattr("mtut.training.run.choose_device", torch.device)
    for name in ("meta", "cpu"):
        assert {tensor.device.type for tensor in load_run(toy_run, device=name).model.state_dict().values()} == {name}


@pytest.mark.parametrize(
    ("gpus", "variable", "argument", "expected"),
    [(0, "", None, "cpu"), (2, "", None, "cuda"), (2, "cpu", None, "cpu"), (2, "cpu", "cuda:1", "cuda:1")],
)
def test_the_argument_goes_before_the_variable_and_the_variable_before_the_gpu(
    first_choice, monkeypatch, gpus, variable, argument, expected
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setenv("MTUT_DEVICE", variable)
    assert first_choice(argument) == torch.device(expected)


@pytest.mark.parametrize(("driver", "build", "said"), [(1, None, "without CUDA"), (1, "13", "no GPU"), (0, "13", "")])
def test_a_gpu_that_torch_cannot_use_is_mentioned_once(first_choice, monkeypatch, capsys, driver, build, said):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr("shutil.which", lambda name: name if driver else None)
    for variable in ("MTUT_DEVICE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(variable, raising=False)
    assert first_choice() == first_choice() == torch.device("cpu")
    lines = capsys.readouterr().err.splitlines()
    assert [said in line for line in lines] == [True] * driver


@pytest.mark.parametrize("notebook", [False, True])
def test_every_run_names_its_device(toy, device, capsys, monkeypatch, notebook):
    monkeypatch.setattr("mtut.training.monitor.in_notebook", lambda: notebook)
    train("hmc", toy, epochs=1, curves=False)
    assert f"training hmc on {device}" in capsys.readouterr().err
