import errno
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from mtut import MtutError
from mtut.hmc import HMC
from mtut.training import Run, load_run, train
from mtut.training.checkpoint import RunFolder
from mtut.training.report import FILES


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
        *(f"report/{name}" for name in sorted(FILES)),
        "run.json",
        "shapes.safetensors",
        "weights.safetensors",
    ]


def test_a_finished_run_survives_until_its_replacement_is_done(folder, tmp_path, interrupted):
    train("hmc", folder, out := tmp_path / "run")
    before = contents(out)
    with pytest.raises(MtutError, match="overwrite=True"):
        train("hmc", folder, out)
    interrupted("hmc", folder, out, seed=1, overwrite=True)
    assert contents(out).items() >= before.items()
    with pytest.raises(MtutError, match="overwrite=True"):
        train("hmc", folder, out, seed=1)
    train("hmc", folder, out, seed=1, overwrite=True)
    assert load_run(out).record.seed == 1


def test_other_peoples_files_are_not_replaced(folder, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(MtutError, match="already holds metrics.json"):
        train("hmc", folder, tmp_path)


@pytest.mark.parametrize("model", ["hmc", "attwalk"])
def test_fine_tuning_starts_from_the_weights_with_classes_matched_by_name(toy, model):
    start = train(model, toy, epochs=2)
    kept = ["snake", "bird"]
    few = replace(toy, classes=kept, train=[e for e in toy.test if e.label in kept], test=[])
    tuned = train(model, few, start=start, epochs=1, rate=1e-9, preset="laptop")
    columns = [toy.classes.index(name) for name in kept]
    torch.testing.assert_close(tuned.logits(few.train), start.logits(few.train)[:, columns], atol=1e-4, rtol=0)
    # Neither what the start learned from, nor what the tuning did, is ever scored.
    assert len(tuned.held_out(replace(toy, test=toy.train + toy.test), "test")[2].nonzero()[0]) == 16


def test_an_unfit_start_is_refused(toy_run):
    for model, data, changes, cause in [
        ("ngd", "toy", {}, "is hmc, not ngd"),
        ("hmc", "toy-parts", {}, "classifies, but toy-parts"),
        ("hmc", "toy", {"width": 8}, "other layers"),
        ("mme", "toy", {}, "fine-tune its experts"),
    ]:
        with pytest.raises(MtutError, match=cause):
            train(model, data, start=toy_run, **changes)


def once(monkeypatch, target, name, action):
    """Run `action` just before the first call of a method, as another process might."""
    original = getattr(target, name)

    def interleaved(*arguments):
        monkeypatch.setattr(target, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(target, name, interleaved)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("moment", [(RunFolder, "resume"), (Run, "fit_novelty")], ids=["before", "after"])
def test_a_run_that_finishes_meanwhile_is_kept_and_so_is_this_ones_work(
    folder, tmp_path, monkeypatch, moment, overwrite
):
    out, whole = tmp_path / "run", train("hmc", folder, epochs=2, device="cpu")
    other = train("hmc", folder, epochs=1, seed=2)
    once(monkeypatch, *moment, lambda: other.save(out))
    with pytest.raises(MtutError, match="another process has finished a run here"):
        train("hmc", folder, out, epochs=2, overwrite=overwrite, device="cpu")
    assert load_run(out).digest == other.digest
    assert train("hmc", folder, out, epochs=2, overwrite=True, device="cpu").digest == whole.digest


def test_a_checkpoint_that_arrives_meanwhile_is_kept(folder, tmp_path, monkeypatch, interrupted):
    interrupted("hmc", folder, tmp_path / "theirs", seed=2)
    theirs = tmp_path / "theirs/checkpoint.safetensors"
    once(monkeypatch, RunFolder, "save_checkpoint", lambda: shutil.copy(theirs, tmp_path / "run"))
    with pytest.raises(MtutError, match="another process has started a different run"):
        train("hmc", folder, tmp_path / "run")
    assert contents(tmp_path / "run") == contents(tmp_path / "theirs")


@pytest.mark.parametrize("content", [b"junk", safetensors.torch.save({"w": torch.ones(3)})])
def test_a_foreign_checkpoint_is_named_and_left_alone(folder, tmp_path, content):
    (tmp_path / "checkpoint.safetensors").write_bytes(content)
    with pytest.raises(MtutError, match="damaged or is not mtut's"):
        train("hmc", folder, tmp_path)
    assert (tmp_path / "checkpoint.safetensors").read_bytes() == content


def test_a_full_disk_names_the_file_and_leaves_the_old_run_whole(toy_run, classifier, tmp_path, monkeypatch):
    out, write = shutil.copytree(toy_run, tmp_path / "run"), Path.write_bytes

    def nearly_full(path, content):
        if path.name == "shapes.safetensors":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", nearly_full)
    with pytest.raises(OSError, match="No space left.*run.shapes.safetensors"):
        classifier.save(out)
    assert contents(out) == contents(toy_run)
