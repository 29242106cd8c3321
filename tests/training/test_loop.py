import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.hmc import HMC
from mtut.mesh import write_obj
from mtut.model import Model, Task
from mtut.training import choose_device, load_run, prepare, train
from mtut.training.curves import Monitor
from mtut.training.schedules import one_cycle


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def interrupted(monkeypatch):
    """Trains until the first epoch is saved."""

    def interrupt(monitor):
        raise KeyboardInterrupt

    def run(*args, **options):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Monitor, "epoch_done", interrupt)
            train(*args, **options)

    return run


def test_training_beats_chance_by_far_on_unseen_toy_shapes(toy):
    assert train("hmc", toy, preset="laptop", epochs=15).metrics["accuracy"] > 0.8


def test_a_resumed_run_equals_an_unbroken_one(folder, tmp_path, interrupted):
    whole = train("hmc", folder, device="cpu")
    interrupted("hmc", folder, tmp_path / "run", device="cpu")
    with pytest.raises(MtutError, match="unfinished"):
        load_run(tmp_path / "run")
    with pytest.raises(MtutError, match="another seed"):
        train("hmc", folder, tmp_path / "run", seed=1)
    trained = []
    with torch.nn.modules.module.register_module_forward_hook(
        lambda m, *_: trained.append(m.training) if isinstance(m, HMC) else None
    ):
        resumed = train("hmc", folder, tmp_path / "run", device="cpu")
    assert sum(trained) == 2 * (len(whole.history) - 1)  # two batches an epoch, and the first is not repeated
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert sorted(contents(tmp_path / "run")) == [
        "metrics.json",
        "run.json",
        "shapes.safetensors",
        "weights.safetensors",
    ]


def test_an_older_checkpoint_resumes_by_its_own_recipe(folder, tmp_path, interrupted):
    interrupted("hmc", folder, tmp_path / "run", epochs=2, width=8)
    with safetensors.safe_open(path := tmp_path / "run/checkpoint.safetensors", "pt") as file:
        record = json.loads(file.metadata()["record"])
    del record["recipe"]["schedule"], record["targets"]
    tensors = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file(tensors, path, {"record": json.dumps(record)})
    assert train("hmc", folder, tmp_path / "run", epochs=2).history[0] == record["history"][0]


def test_seeds_differ(folder):
    assert train("hmc", folder, seed=0).history[0]["loss"] != train("hmc", folder, seed=1).history[0]["loss"]


def test_a_finished_run_survives_until_its_replacement_is_done(folder, tmp_path, interrupted):
    train("hmc", folder, out := tmp_path / "run")
    before = contents(out)
    with pytest.raises(MtutError, match="--overwrite"):
        train("hmc", folder, out)
    interrupted("hmc", folder, out, seed=1, overwrite=True)
    assert contents(out).items() >= before.items()
    with pytest.raises(MtutError, match="--overwrite"):
        train("hmc", folder, out, seed=1)
    train("hmc", folder, out, seed=1, overwrite=True)
    assert load_run(out).record["seed"] == 1


def test_other_peoples_files_are_not_replaced(folder, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(MtutError, match="already holds metrics.json"):
        train("hmc", folder, tmp_path)


def test_validation_is_cut_from_training_and_recorded(folder):
    run = train("hmc", folder, validation=0.25)
    assert [len(part) for part in run.record["split"].values()] == [6, 2, 2]
    assert run.history[-1]["validation"] in (0, 0.5, 1)
    assert run.evaluate(folder) == run.metrics


def test_evaluation_never_scores_a_training_mesh(folder, tmp_path, lumpy):
    run = train("hmc", folder, seed=3)
    for number in range(10):  # more files draw another split, which takes in training meshes
        write_obj(folder / "ball" / f"new{number}.obj", lumpy(100 + number))
    assert run.evaluate(folder)["meshes"] == 12
    shutil.copytree(folder, tmp_path / "leaky" / "test")
    assert run.evaluate(tmp_path / "leaky").items() >= {"meshes": 12, "left_out": 8}.items()


def test_classes_are_matched_by_name(folder):
    run = train("hmc", folder, epochs=40)
    shutil.rmtree(folder / "ball")
    assert run.evaluate(folder)["accuracy"] == 1
    (folder / "ring").rename(folder / "hoop")
    with pytest.raises(MtutError, match="not trained on these classes: hoop"):
        run.evaluate(folder)
    with pytest.raises(MtutError, match="at least two classes"):
        train("hmc", folder)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("weights.safetensors", lambda content: content[:-1] + b"x", "damaged"),
        ("run.json", lambda content: content[:50], "damaged"),
        ("run.json", lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(), "format 99"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(toy_run, tmp_path, file, change, cause):
    shutil.copytree(toy_run, tmp_path / "run")
    (tmp_path / "run" / file).write_bytes(change((toy_run / file).read_bytes()))
    with pytest.raises(MtutError, match=cause):
        load_run(tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epochs": 0}, "epochs must be above 0"),
        ({"depth": 2}, "unknown setting 'depth'"),
        ({"preset": "huge"}, "unknown preset"),
        ({"seed": -1}, "seed"),
        ({"validation": 1.5}, "between 0 and 1"),
        ({"device": "cuda:99"}, "not available"),
        ({"rate": 1e30}, "loss became"),
    ],
)
def test_bad_options(folder, options, cause):
    with pytest.raises(MtutError, match=cause):
        train("hmc", folder, **options)


def test_the_model_is_on_the_chosen_device(toy_run):
    assert next(load_run(toy_run).model.parameters()).device.type == choose_device().type


class Radii(Model):
    def __init__(self, task, width=16):
        super().__init__(task)
        self.points, self.head = torch.nn.Linear(1, width), torch.nn.Linear(width, task.classes)

    def prepare(self, mesh):
        return Data(pos=torch.tensor(mesh.vertices, dtype=torch.float32))

    def forward(self, batch):
        return self.head(global_mean_pool(self.points(batch.pos.norm(dim=1, keepdim=True)).relu(), batch.batch))


def test_a_readers_own_model_trains_saves_and_loads(folder, tmp_path):
    run = train(Radii, folder, tmp_path / "run", width=8)
    with pytest.raises(MtutError, match="model=Radii"):
        load_run(tmp_path / "run")
    files = list(folder.glob("*/0.obj"))
    torch.testing.assert_close(load_run(tmp_path / "run", Radii).logits(files), run.logits(files))


def test_the_cache_follows_the_mesh_the_settings_and_the_code(folder, tmp_path, monkeypatch, lumpy):
    monkeypatch.setenv("MTUT_DATA", str(tmp_path / "data"))
    calls, original = [], HMC.prepare
    monkeypatch.setattr(HMC, "prepare", lambda self, mesh: calls.append(len(mesh.faces)) or original(self, mesh))

    def prepared(**settings):
        calls.clear()
        data = load_dataset(folder)
        result = prepare(HMC(Task(2), **settings), data.train + data.test)
        return result, sum(faces in (80, 100) for faces in calls)

    (fresh, made), (cached, made_again) = prepared(), prepared(width=5)
    assert (made, made_again) == (10, 0)
    torch.testing.assert_close(cached[3].to_dict(), fresh[3].to_dict(), atol=0, rtol=0)
    next((tmp_path / "data").rglob("*.safetensors")).write_bytes(b"half")
    write_obj(folder / "ball/0.obj", lumpy(99))
    assert prepared()[1] in (1, 2)  # the damaged entry may be the edited file's old one
    assert prepared(scaled=False)[1] == 10
    monkeypatch.setattr("mtut.mesh.features.LOG_RANGE", (0.9, 1.1))
    assert prepared()[1] == 10


def test_the_schedule():
    assert [one_cycle(done) for done in (0, 0.075, 0.15, 0.575, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])


def test_workers_prepare_what_one_process_would(toy, monkeypatch):
    model, meshes = HMC(Task(2, segment=True, faces=200)), [example.mesh for example in toy.train[:8]]
    alone = prepare(model, meshes)
    monkeypatch.setattr("mtut.training.inputs.WORTH_WORKERS", 0)
    torch.testing.assert_close([data.to_dict() for data in prepare(model, meshes)], [data.to_dict() for data in alone])


def test_a_model_that_only_classifies_names_those_that_segment():
    with pytest.raises(MtutError, match="Radii only classifies; to segment, choose from hmc, ngd"):
        train(Radii, "toy-parts")


def test_a_mesh_over_the_limit_is_refused(toy_run, toy, monkeypatch):
    monkeypatch.setattr("mtut.training.inputs.MAX_FACES", 499)
    with pytest.raises(MtutError, match="500 faces is over the limit of 499"):
        load_run(toy_run).predict(toy.test[0].path)


def test_a_folder_with_a_data_sets_name_is_scored_whole(folder, tmp_path, lumpy):
    run = train("hmc", folder)
    for number, place in enumerate(["train", "train", "train", "val"]):
        (tmp_path / "human/ball" / place).mkdir(parents=True, exist_ok=True)
        write_obj(tmp_path / "human/ball" / place / f"{number}.obj", lumpy(50 + number))
    assert run.evaluate(tmp_path / "human")["meshes"] == 4


def test_validation_leaves_out_training_meshes(folder):
    data = load_dataset(folder)
    assert "validation" not in train("hmc", replace(data, validation=data.train)).history[-1]


def test_numpy_numbers_and_disabled_gradients(folder, tmp_path):
    with torch.no_grad():
        train("hmc", folder, tmp_path / "run", seed=np.int64(1), width=np.int64(8), faces=90)
    assert load_run(tmp_path / "run").model.task.faces == 90
