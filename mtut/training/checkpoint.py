"""A run's folder while it trains: checkpoints to resume from, and the guards against overwriting another run."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch.optim import Optimizer

from mtut import MtutError, option
from mtut.datasets import Dataset
from mtut.storage import digest, write_bytes
from mtut.training.record import Record
from mtut.training.report import FILES, REPORT
from mtut.training.run import CHECKPOINT, METRICS, RECORD, SHAPES, WEIGHTS, Run, cpu_state_dict

DAMAGED = OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError  # what reading a bad file raises
REPORTED = [f"{REPORT}/{name}" for name in FILES]
FINISHED = [RECORD, WEIGHTS, METRICS, SHAPES, *REPORTED]


class RunFolder:
    """The folder that a run trains into. It never replaces another run unasked, even one that arrives meanwhile."""

    def __init__(self, out: str | Path, overwrite: bool, reuse: bool) -> None:
        self.path, self.overwrite = Path(out).expanduser(), overwrite
        if not (overwrite or reuse):
            refuse_to_overwrite(self.path)  # before any work is done
        self.finished_before, self.unfinished_before = self._finished(), self._unfinished()
        self._check_no_other_run()

    def holds_finished(self, record: Record) -> bool:
        """Whether the folder holds the run of this record, finished and undamaged."""
        try:
            saved = Record.from_json((self.path / RECORD).read_bytes())
            return not record.differences(saved) and digest((self.path / WEIGHTS).read_bytes()) == saved.weights
        except DAMAGED:
            return False

    def create(self) -> None:
        if not self.overwrite:
            refuse_to_overwrite(self.path)
        self.path.mkdir(parents=True, exist_ok=True)

    def format_1_run(self) -> Record | None:
        """A run that was begun in format 1. It goes on with the preprocessing and the split that it began with."""
        record = self.unfinished_before
        with suppress(*DAMAGED):
            record = record or Record.from_json(self.finished_before or "")
        return record if record and record.task.all_outwards and not self.overwrite else None

    def save_checkpoint(self, run: Run, optimiser: Optimizer) -> None:
        """Save the weights, the optimiser's state and the record in one file, so that they always match."""
        unfinished = self._unfinished()
        if unfinished and unfinished != self.unfinished_before and run.record.differences(unfinished):
            raise MtutError(f"{self.path}: another process has started a different run here; choose another folder")
        tensors = {f"model/{name}": tensor for name, tensor in cpu_state_dict(run.model).items()}
        for number, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor.cpu() for name, tensor in state.items()}
        metadata = {"record": json.dumps(run.record.to_dict())}
        write_bytes(self.path / CHECKPOINT, safetensors.torch.save(tensors, metadata))
        self._check_no_other_run()

    def save_finished(self, run: Run) -> None:
        self._check_no_other_run()
        run.save(self.path)
        for name in (CHECKPOINT, *REPORTED):  # a report would be that of the run that this one replaces
            (self.path / name).unlink(missing_ok=True)

    def resume(self, run: Run, optimiser: Optimizer) -> None:
        """Load the checkpoint, if there is one. That of another run is an error, unless it may be overwritten."""
        if not (self.path / CHECKPOINT).exists():
            return
        record = self._unfinished()
        differences = run.record.differences(record) if record else []
        if record and not differences:
            groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)  # "model", and each parameter's number
            for key, tensor in safetensors.torch.load((self.path / CHECKPOINT).read_bytes()).items():
                group, name = key.split("/", 1)
                groups[group][name] = tensor
            run.model.load_state_dict(groups.pop("model"))
            moments = {int(number): state for number, state in groups.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
            run.history.extend(record.history)
        elif not self.overwrite:
            obstacle = f"a {CHECKPOINT} that is damaged or is not mtut's; choose another folder"
            if differences:
                what = "set of labels" if differences[0] in ("targets", "labels") else differences[0]
                obstacle = f"an unfinished run with another {what}; repeat its command to resume it"
            raise MtutError(f"{self.path}: holds {obstacle}, or pass {option('overwrite')}")

    def _finished(self) -> bytes | None:
        return (self.path / RECORD).read_bytes() if (self.path / RECORD).exists() else None

    def _unfinished(self) -> Record | None:
        """The checkpoint's record; None if there is no checkpoint, or it is not one of ours."""
        with suppress(*DAMAGED), safetensors.safe_open(self.path / CHECKPOINT, "pt") as file:
            return Record.from_json(file.metadata()["record"])
        return None

    def _check_no_other_run(self) -> None:
        if (self.path / "fold-1" / RECORD).exists():
            raise MtutError(f"{self.path}: holds folds; choose another folder for a single run")
        if self._finished() != self.finished_before:
            advice = f"repeat the command with {option('overwrite')} to resume it in place of the other"
            raise MtutError(f"{self.path}: another process has finished a run here. This one is kept: {advice}")


def refuse_to_overwrite(folder: Path) -> None:
    """Raise an error if training would replace a finished run, or files that look like one."""
    for name in [RECORD] if (folder / CHECKPOINT).exists() else FINISHED:
        if (folder / name).exists():
            raise MtutError(f"{folder}: already holds {name}; choose another folder, or pass {option('overwrite')}")


def delete_run(folder: Path) -> None:
    """Delete a run and its experts, but no file of the user's."""
    for run in [*folder.glob("experts/*/"), folder / "experts", folder]:
        for name in (*FINISHED, CHECKPOINT, "fold.json"):
            (run / name).unlink(missing_ok=True)
        for emptied in (run / REPORT, run):
            with suppress(OSError):  # unless it holds anything else
                emptied.rmdir()


def with_split_of(record: Record, data: Dataset) -> Dataset:
    """The data, split as the record says, if the same meshes are now drawn into other splits."""
    validation, test = set(record.split.validation), set(record.split.test)
    if (validation, test) == ({e.digest for e in data.validation}, {e.digest for e in data.test}):
        return data
    pool = sorted(data.examples if data.drawn else data.train + data.validation, key=lambda e: e.path.parts)
    data = replace(data, test=[e for e in pool if e.digest in test]) if data.drawn else data
    train = [e for e in pool if e.digest not in validation and not (data.drawn and e.digest in test)]
    return replace(data, train=train, validation=[e for e in pool if e.digest in validation])
