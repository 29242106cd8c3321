"""A run: a trained model with its record. It predicts, evaluates, and is saved as safetensors and JSON."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, overload

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import MtutError
from mtut.batches import voted_logits
from mtut.datasets import NAMES, Dataset, Example, load_dataset
from mtut.datasets.parts import PartsExample
from mtut.mesh.io.files import blaming
from mtut.model import Model, Task
from mtut.progress import progress
from mtut.storage import digest, write_bytes, write_json
from mtut.training.device import choose_device, cpu_threads
from mtut.training.familiar import Familiar
from mtut.training.inputs import Source, prepare
from mtut.training.metrics import part_scores, summarise_classes, summarise_parts
from mtut.training.mixtures import assemble, build_gate
from mtut.training.predicting import Folder, Result, exporter_for, prediction, predictions
from mtut.training.recipes import MODELS

FORMAT = 1
MOST_WALKS = 1024
RECORD, METRICS = "run.json", "metrics.json"
WEIGHTS, SHAPES, CHECKPOINT = "weights.safetensors", "shapes.safetensors", "checkpoint.safetensors"
SHIPPED = Path(__file__).parents[1] / "pretrained"


@dataclass(repr=False)
class Run:
    """`record` and `metrics` are the contents of `run.json` and `metrics.json`: see `docs/training.md`."""

    model: Model
    record: dict[str, Any]
    metrics: dict[str, Any] | None = None
    familiar: Familiar | None = None

    def __repr__(self) -> str:
        return f"Run({self.record['model']} on {self.record['data']}, {len(self.history)} epochs)"

    @property
    def classes(self) -> list[str]:
        """Class names, in the order of the logits."""
        return self.record["classes"]

    @property
    def history(self) -> list[dict[str, Any]]:
        """Loss, accuracy and seconds for each epoch; for a mixture, its `steps` too."""
        return self.record["history"]

    @property
    def digest(self) -> str:
        """A hash of the weights."""
        return digest(safetensors.torch.save(tensors_of(self.model)))

    def logits(self, sources: Sequence[Source], refine: bool = True) -> Tensor:
        """(meshes, C) on the CPU, for meshes, files or examples. To segment, a row for each face of each file."""
        return self.infer(prepare(self.model, sources), refine)

    def infer(self, prepared: Sequence[Data], refine: bool = True) -> Tensor:
        """`logits` for meshes that are prepared already. `refine` applies the model's last step, such as a CRF."""
        each = zip(self.infer_each(prepared, refine), prepared, strict=True)
        return torch.cat([rows[data.working_face] if self.model.task.segment else rows for rows, data in each])

    @torch.no_grad()
    def infer_each(self, prepared: Sequence[Data], refine: bool = True, voting: bool = True) -> list[Tensor]:
        """Each mesh's logits: one row, or one for each face of its working mesh."""
        recipe, each = self.record["recipe"], []
        votes = recipe["votes"] if voting else 0
        with cpu_threads(recipe["threads"]):
            for start in progress(range(0, len(prepared), recipe["batch_size"]), "predicting"):
                chosen = prepared[start : start + recipe["batch_size"]]
                logits, batch = voted_logits(self.model, chosen, votes)
                logits = self.model.refine(logits, batch) if refine else logits
                each += logits.cpu().split([len(d.file_face) if self.model.task.segment else 1 for d in chosen])
        return each

    @overload
    def predict(self, source: Source, out: Folder = None, overwrite: bool = False) -> Result: ...
    @overload
    def predict(self, source: list[Source], out: Folder = None, overwrite: bool = False) -> list[Result]: ...
    def predict(self, source: Any, out: Folder = None, overwrite: bool = False) -> Any:
        """A result for one mesh or file; or a list of them, in which a bad file has {"file", "error"}.

        To classify, {"file", "label", "confidence", "unfamiliar"}. An unfamiliar shape's confidence is 0. To segment,
        {"file", "labels", "parts", "unfamiliar"}: a number for each of the file's faces, and the name of each number.

        Args:
            out: A folder for each file's coloured PLY, label file and picture, which the result lists as "written".
        """
        if isinstance(source, Source):
            return prediction(self, source, exporter_for(self, [source], out, overwrite))
        return list(predictions(self, source, out, overwrite))

    def resampled(self, walks: int | None = None, seed: int = 0) -> "Run":
        """A copy that predicts from so many walks a mesh, and draws its walks and samples from another seed."""
        if seed < 0 or (walks is not None and not (self._walks() and 0 < walks <= MOST_WALKS)):
            raise MtutError(f"the seed cannot be negative, and walks, from 1 to {MOST_WALKS}, need a model that walks")
        model = deepcopy(self.model)
        for part in (part for part in model.modules() if isinstance(part, Model)):
            part.test_seed = seed
            if walks and hasattr(part, "test_walks"):
                part.test_walks = walks  # type: ignore[assignment]
        return Run(model, self.record, familiar=self.familiar)

    def _walks(self) -> int:
        return max(getattr(part, "test_walks", 0) for part in self.model.modules())

    def held_out(self, data: Dataset | str | Path, split: str) -> tuple[Dataset, list[Example], np.ndarray]:
        """The data set, the examples of its test or validation split, and which of them this run never trained on.

        A folder with no test split of its own gives every mesh that the run has not seen.
        """
        a_folder = not isinstance(data, Dataset) and data not in NAMES
        if not isinstance(data, Dataset):
            data = load_dataset(data, self.record["seed"], self.record.get("labels") if a_folder else None)
        if split not in ("test", "validation"):
            raise MtutError(f"only the test and validation splits can be scored, not {split!r}")
        if data.segment != self.model.task.segment:
            has, wants = ("parts", "classes") if data.segment else ("classes", "parts")
            raise MtutError(f"{data.name}: its meshes are labelled with {has}, but the run predicts {wants}")
        examples, seen = getattr(data, split), set(self.record["split"]["train"])
        if a_folder and data.drawn and split == "test":
            used = seen | set(self.record["split"]["validation"])
            examples = [e for e in data.train + data.validation if e.mesh.digest not in used] + examples
        unseen = np.array([e.mesh.digest not in seen for e in progress(examples, "reading meshes")])
        if not unseen.any():
            raise MtutError(f"{data.name}: there is no {split} mesh that the run did not train on")
        return data, examples, unseen

    def evaluate(self, data: Dataset | str | Path, split: str = "test", refine: bool = True) -> dict[str, Any]:
        """Scores on the `held_out` meshes, leaving out any that this run trained on."""
        data, examples, unseen = self.held_out(data, split)
        needed = data.classes if data.segment else {example.label for example in examples}
        if unknown := sorted(set(needed) - set(self.classes)):
            raise MtutError(f"{data.name}: the run was not trained on these classes: {', '.join(unknown)}")

        prepared = prepare(self.model, examples)
        logits = self.infer_each(prepared, refine)
        if data.segment:  # parts are matched by name: the data's come first, in its order
            order = [self.classes.index(name) for name in dict.fromkeys(data.classes + self.classes)]
            each = zip(logits, prepared, cast(list[PartsExample], examples), strict=True)
            scores = [part_scores(x[d.working_face][:, order].softmax(dim=1).numpy(), e.truth) for x, d, e in each]
            metrics = summarise_parts(scores, unseen)
        else:
            guesses = [self.classes[int(row.argmax())] for row in logits]
            metrics = summarise_classes(guesses, [example.label for example in examples], unseen)
        with_left_out = metrics.pop("accuracy_with_left_out")
        metrics |= {
            "meshes": int(unseen.sum()),
            "left_out": int((~unseen).sum()),
            "data": data.name,
            "split": split,
        } | ({"walks": self._walks()} if self._walks() else {})
        return metrics if unseen.all() else metrics | {"accuracy_with_left_out": with_left_out}

    def save(self, folder: str | Path) -> None:
        """Write the run's files. The record goes last, and names the weights that belong to it."""
        folder = Path(folder).expanduser()
        weights = safetensors.torch.save(tensors_of(self.model))
        write_bytes(folder / WEIGHTS, weights)
        if self.metrics:
            write_json(folder / METRICS, self.metrics)
        else:
            (folder / METRICS).unlink(missing_ok=True)
        shapes = self.familiar and safetensors.numpy.save(
            {"signatures": self.familiar.signatures, "classes": self.familiar.classes}
        )
        if shapes:
            write_bytes(folder / SHAPES, shapes)
        write_json(folder / RECORD, self.record | {"weights": digest(weights), "shapes": shapes and digest(shapes)})


def load_run(
    source: str | Path, model: type[Model] | Sequence[type[Model]] | None = None, device: str | None = None
) -> Run:
    """Open a run's folder, or shipped weights by name. `model` is the class, if it is a reader's own.

    A mixture with experts of a reader's own takes their class, or a list of them.
    """
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{RECORD}"))
    folder, place = Path(source).expanduser(), choose_device(device)
    if source in shipped and not folder.is_dir():
        folder = SHIPPED / source
    with blaming(source):
        if not (folder / RECORD).exists():
            if (folder / CHECKPOINT).exists():
                raise MtutError("this run is unfinished: repeat its `train` command to resume it")
            raise MtutError(f"not a run's folder, nor shipped weights ({', '.join(shipped)})")
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if record["format"] != FORMAT:
                raise MtutError(f"saved in format {record['format']}, but this mtut reads {FORMAT}: upgrade it")
            weights = _checked(folder / WEIGHTS, record["weights"])
            shapes = record.get("shapes") and safetensors.numpy.load(_checked(folder / SHAPES, record["shapes"]))
            network = _build(record, [model] if isinstance(model, type) else model or [])
            network.load_state_dict(safetensors.torch.load(weights))
            metrics = json.loads((folder / METRICS).read_bytes()) if (folder / METRICS).exists() else None
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RuntimeError) as error:
            raise MtutError(f"the run's files are damaged, or do not fit the model ({error!r})") from error
    return Run(network.to(place).eval(), record, metrics, Familiar(**shapes) if shapes else None)


def _checked(file: Path, expected: str) -> bytes:
    if not file.exists() or digest(content := file.read_bytes()) != expected:
        raise MtutError(f"{file.name} is missing or damaged, or belongs to another run")
    return content


def _build(record: dict[str, Any], own: Sequence[type[Model]]) -> Model:
    """The record's network, with new weights."""
    task, name = Task(**record["task"]), record["model"]
    if name == "mme":
        parts = [(record | expert, [k for k in own if k.__name__ == expert["model"]]) for expert in record["experts"]]
        return assemble(record, build_gate(task, record["recipe"], len(parts)), [_build(*part) for part in parts])
    if not (kind := own[0] if own else MODELS.get(name)):
        raise MtutError(f"open this run in Python with `load_run(folder, model={name})`")
    return kind(task, **record["recipe"]["settings"])


def tensors_of(model: Model) -> dict[str, Tensor]:
    """The model's weights and buffers as separate CPU tensors, as safetensors wants them."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}
