"""A run is a trained model with its record. It predicts, evaluates, and is saved as safetensors and JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import MtutError, prefix_errors
from mtut.batches import voted_logits
from mtut.datasets import NAMES, Dataset, Example, load_dataset
from mtut.mesh import Mesh
from mtut.model import Model, Task
from mtut.progress import progress
from mtut.storage import digest, json_bytes, write_files
from mtut.tasks import Result, TaskType, task_type
from mtut.training.devices import choose_device, cpu_threads
from mtut.training.novelty import NoveltyDetector, boundary_length, part_layout, reference_examples, signature
from mtut.training.preprocess import (
    Source,
    cleaned,
    expand_folder,
    file_of,
    mesh_of,
    model_inputs,
    prepare,
    working_mesh,
    working_meshes,
)
from mtut.training.recipes import MODELS, MixtureRecipe, Recipe, build_network
from mtut.training.record import Record

if TYPE_CHECKING:
    from mtut.plot.export import Exporter

RECORD, METRICS = "run.json", "metrics.json"
WEIGHTS, SHAPES, CHECKPOINT = "weights.safetensors", "shapes.safetensors", "checkpoint.safetensors"
SHIPPED = Path(__file__).parents[1] / "pretrained"
MAX_WALKS = 1024
Folder = str | Path | None


@dataclass(repr=False)
class Run:
    """`record` and `metrics` are saved as `run.json` and `metrics.json`: see `docs/training.md`."""

    model: Model
    record: Record
    metrics: dict[str, Any] | None = None
    novelty: NoveltyDetector | None = None

    def __repr__(self) -> str:
        return f"Run({self.record.model} on {self.record.data}, {len(self.history)} epochs)"

    @property
    def classes(self) -> list[str]:
        """Class names, in the order of the logits."""
        return self.record.classes

    @property
    def history(self) -> list[dict[str, Any]]:
        """Loss, accuracy and seconds for each epoch; for a mixture, its `steps` too."""
        return self.record.history

    @property
    def task_type(self) -> TaskType:
        return task_type(self.model.task)

    @property
    def digest(self) -> str:
        """A hash of the weights."""
        return digest(safetensors.torch.save(cpu_state_dict(self.model)))

    @property
    def walks(self) -> int:
        """How many walks the run draws on a mesh to predict; 0 if it draws none."""
        return max(getattr(module, "test_walks", 0) for module in self.model.modules())

    # Logits

    def logits(self, sources: Sequence[Source], refine: bool = True) -> Tensor:
        """(meshes, C) on the CPU, for meshes, files or examples. To segment, a row for each face of each file."""
        return self.infer(prepare(self.model, sources), refine)

    def probabilities(self, sources: Sequence[Source], refine: bool = True) -> list[np.ndarray]:
        """The softmax of `logits`, as one array for each mesh."""
        return [rows.softmax(dim=1).numpy() for rows in self._infer_each(prepare(self.model, sources), refine)]

    def infer(self, prepared: Sequence[Data], refine: bool = True) -> Tensor:
        """`logits` for meshes that are prepared already."""
        return torch.cat(self._infer_each(prepared, refine))

    def _infer_each(self, prepared: Sequence[Data], refine: bool) -> list[Tensor]:
        logits = self.infer_working(prepared, refine)
        return [self.task_type.to_file(rows, data) for rows, data in zip(logits, prepared, strict=True)]

    @torch.no_grad()
    def infer_working(self, prepared: Sequence[Data], refine: bool = True, voting: bool = True) -> list[Tensor]:
        """Each prepared mesh's logits on its working mesh. `refine` applies the model's last step, such as a CRF."""
        recipe, results = self.record.recipe, []
        with cpu_threads(recipe.threads):
            for first in progress(range(0, len(prepared), recipe.batch_size), "predicting"):
                meshes = prepared[first : first + recipe.batch_size]
                logits, batch = voted_logits(self.model, meshes, recipe.votes if voting else 0)
                if refine:
                    logits = self.model.refine(logits, batch)
                results += logits.cpu().split([self.task_type.rows(data) for data in meshes])
        return results

    def resampled(self, walks: int | None = None, seed: int = 0) -> "Run":
        """A copy that predicts from `walks` random walks on each mesh, and uses `seed` for its sampling."""
        if seed < 0 or (walks is not None and not (self.walks and 0 < walks <= MAX_WALKS)):
            raise MtutError(f"the seed cannot be negative, and walks, from 1 to {MAX_WALKS}, need a model that walks")
        model = deepcopy(self.model)
        for module in model.modules():  # a mixture holds several models
            if isinstance(module, Model):
                module.test_seed = seed
                if walks and hasattr(module, "test_walks"):
                    module.test_walks = walks  # type: ignore[assignment]
        return Run(model, self.record, novelty=self.novelty)

    # Predicting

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
            return self._predict_one(source, _exporter([source], out, overwrite))
        return list(self.predict_each(source, out, overwrite))

    def predict_each(self, sources: Iterable[Source], out: Folder = None, overwrite: bool = False) -> Iterator[Result]:
        """Yield the results of `predict` one at a time. A folder stands for all the meshes below it."""
        files = [file for source in sources for file in expand_folder(source, out)]
        exporter = _exporter(files, out, overwrite)
        for source in progress(files, "predicting"):
            try:
                yield self._predict_one(source, exporter)
            except MtutError as error:
                yield {"file": file_of(source), "error": str(error)}
            except (OSError, RuntimeError, ValueError, MemoryError) as error:  # a full disk, or a library's failure
                yield {"file": file_of(source), "error": f"{file_of(source)}: {error!r}"}

    def _predict_one(self, source: Source, exporter: "Exporter | None") -> Result:
        task, file = self.model.task, file_of(source)
        mesh = cleaned(mesh_of(source), task)
        with prefix_errors(file or mesh):
            working = working_mesh(mesh, task)
            data = model_inputs(self.model, working)
        self.task_type.extend_face_maps(data, mesh)
        (logits,) = self.infer_working([data])
        probabilities, unfamiliar = self.task_type.to_file(logits, data).softmax(dim=1), None
        if self.novelty:
            shape = mesh if self.novelty.meshes is None else working.mesh
            parts = None if self.novelty.parts is None else part_layout(working.mesh, logits)
            unfamiliar = self.novelty.is_unfamiliar(shape, self.task_type.mesh_class(probabilities), parts)
        result = {"file": file} | self.task_type.result(probabilities, self.classes, unfamiliar)
        if exporter and file:
            result["written"] = exporter.write(file, **self.task_type.for_export(result, self.classes))
        return result

    def fit_novelty(self, training: Sequence[Example], with_copies: bool) -> None:
        """Describe the training meshes, and one remeshed copy of each if training made any, to judge new ones by."""
        examples, versions = reference_examples(training), range(2 if with_copies else 1)
        meshes = (mesh for copy in versions for mesh in working_meshes(self.model, examples, copy))
        signatures = np.array([signature(mesh, seed) for seed, mesh in enumerate(meshes, 1)], np.float16)
        classes = [self.classes.index(example.label) if example.label else 0 for example in examples]
        numbers = np.array([classes, range(len(examples))], np.int32)
        self.novelty = NoveltyDetector(signatures, *np.tile(numbers, len(versions)))
        if self.model.task.segment:
            logits = self.infer_working(prepare(self.model, examples), refine=False, voting=False)
            working = list(working_meshes(self.model, examples))
            self.novelty.parts = np.array(list(map(part_layout, working, logits)), np.float16)
            self.novelty.boundaries = np.array(list(map(boundary_length, working)), np.float16)

    # Evaluating

    def held_out(self, data: Dataset | str | Path, split: str) -> tuple[Dataset, list[Example], np.ndarray]:
        """The data set, the examples of its test or validation split, and which of them are `Record.unseen`.

        A set with no test split of its own gives every mesh that the run did not train or validate on.
        """
        if not isinstance(data, Dataset):
            data = self.load_dataset(data)
        if split not in ("test", "validation"):
            raise MtutError(f"only the test and validation splits can be scored, not {split!r}")
        if task_type(data) is not self.task_type:
            has, wants = task_type(data).labels, self.task_type.labels
            raise MtutError(f"{data.name}: its meshes are labelled with {has}, but the run predicts {wants}")
        examples, record = getattr(data, split), self.record
        if data.drawn and split == "test":
            used = {*record.split.train, *record.split.validation}
            examples = [e for e in progress(data.examples, "reading meshes") if e.digest not in used]
        # A run of format 1 knows only its meshes' digests, so it needs them at hand to find their copies and groups.
        unseen = record.unseen(examples, context=() if record.seen else data.examples)
        if not unseen.any():
            raise MtutError(f"{data.name}: every {split} mesh is a training mesh, its copy or subject, or a prediction")
        return data, examples, unseen

    def load_dataset(self, source: str | Path, labels: str | None = None, group: str | None = None) -> Dataset:
        """Load a data set as this run's was: with its seed and, unless they are given, its `labels` and `group`."""
        if source not in NAMES:
            labels = labels or self.record.labels
            # If the run knows any subjects, "none" must not hide them.
            hides_subjects = self.record.group == "none" and self.record.seen and self.record.seen.groups
            group = group or (None if hides_subjects or Path(source).expanduser().is_dir() else self.record.group)
        return load_dataset(source, self.record.seed, labels, group)

    def evaluate(self, data: Dataset | str | Path, split: str = "test", refine: bool = True) -> dict[str, Any]:
        """Scores on the `held_out` meshes, leaving out any that this run trained on."""
        data, examples, unseen = self.held_out(data, split)
        if unknown := sorted(self.task_type.classes_in(examples) - set(self.classes)):
            raise MtutError(f"{data.name}: the run was not trained on these classes: {', '.join(unknown)}")
        metrics = self.task_type.metrics(self.probabilities(examples, refine), examples, self.classes, unseen)
        with_left_out = metrics.pop("accuracy_with_left_out")
        metrics |= {"meshes": int(unseen.sum()), "left_out": int((~unseen).sum()), "data": data.name, "split": split}
        if self.walks:
            metrics["walks"] = self.walks
        if metrics["left_out"]:
            metrics["accuracy_with_left_out"] = with_left_out
        return metrics

    # Saving

    def save(self, folder: str | Path) -> None:
        """Write the run's files. The record comes last, with the digests of the files that belong to it."""
        folder = Path(folder).expanduser()
        files = {WEIGHTS: safetensors.torch.save(cpu_state_dict(self.model))}
        record = replace(self.record, weights=digest(files[WEIGHTS]), shapes=None)
        if self.metrics:
            files[METRICS] = json_bytes(self.metrics)
        if self.novelty:
            files[SHAPES] = self.novelty.to_bytes()
            record.shapes = digest(files[SHAPES])
        files[RECORD] = json_bytes(record.to_dict())
        write_files({folder / name: content for name, content in files.items()})
        if not self.metrics:
            (folder / METRICS).unlink(missing_ok=True)


def load_run(
    source: str | Path, model: type[Model] | Sequence[type[Model]] | None = None, device: str | None = None
) -> Run:
    """Open a run's folder, or shipped weights by name. `model` is the class, if it is a reader's own.

    A mixture with experts of a reader's own takes their class, or a list of them.
    """
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{RECORD}"))
    folder, torch_device = Path(source).expanduser(), choose_device(device)
    if source in shipped and not folder.is_dir():
        folder = SHIPPED / source
    with prefix_errors(source):
        if not (folder / RECORD).exists():
            if (folder / CHECKPOINT).exists():
                raise MtutError("this run is unfinished: repeat its `train` command to resume it")
            raise MtutError(f"not a run's folder, nor shipped weights ({', '.join(shipped)})")
        try:
            record = Record.from_json((folder / RECORD).read_bytes())
            weights = _read_checked(folder / WEIGHTS, record.weights)
            run = Run(_build_model(record, [model] if isinstance(model, type) else model or []), record)
            run.model.load_state_dict(safetensors.torch.load(weights))
            if record.shapes:
                run.novelty = NoveltyDetector(**safetensors.numpy.load(_read_checked(folder / SHAPES, record.shapes)))
            if (folder / METRICS).exists():
                run.metrics = json.loads((folder / METRICS).read_bytes())
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, RuntimeError) as error:
            raise MtutError(f"the run's files are damaged, or do not fit the model ({error!r})") from error
    run.model.to(torch_device).eval()
    return run


def cpu_state_dict(model: Model) -> dict[str, Tensor]:
    """The model's weights and buffers as separate CPU tensors, as safetensors needs them."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}


def _read_checked(file: Path, expected: str | None) -> bytes:
    content = file.read_bytes() if file.exists() else b""
    if digest(content) != expected:
        raise MtutError(f"{file.name} is missing or damaged, or belongs to another run")
    return content


def _build_model(record: Record, own_classes: Sequence[type[Model]]) -> Model:
    """The record's model, with untrained weights."""
    if not isinstance(record.recipe, MixtureRecipe):
        return _build_network(record.model, record.task, record.recipe, own_classes)
    experts, votes = [], []
    for expert in record.experts or ():
        matching = [own for own in own_classes if own.__name__ == expert.model]
        experts.append(_build_network(expert.model, record.task, expert.recipe, matching))
        votes.append(expert.recipe.votes)
    mixture = record.recipe.build_mixture(record.task, experts, votes)
    mixture.fall_back_on(record.fallback)
    return mixture


def _build_network(name: str, task: Task, recipe: Recipe, own_classes: Sequence[type[Model]]) -> Model:
    network_class = own_classes[0] if own_classes else MODELS.get(name)
    if network_class is None:
        raise MtutError(f"open this run in Python with `load_run(folder, model={name})`")
    return build_network(network_class, task, recipe)


def _exporter(sources: list[Source], out: Folder, overwrite: bool) -> "Exporter | None":
    if out is None:
        return None
    from mtut.plot.export import Exporter  # Matplotlib is slow to import

    if any(isinstance(source, Mesh) for source in sources):
        raise MtutError("`out` names its files after the inputs, so it needs files, not meshes")
    return Exporter(out, [Path(str(file_of(source))).expanduser() for source in sources], overwrite)
