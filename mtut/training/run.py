"""A run is a trained model with its record. It predicts, evaluates, and is saved as safetensors and JSON."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import MtutError, check_choice, option, prefix_errors
from mtut.batches import voted_logits
from mtut.datasets import NAMES, Dataset, DataSource, Example, PartsExample, load_dataset
from mtut.mesh import Mesh, read
from mtut.model import Model, Task
from mtut.progress import progress
from mtut.storage import digest, json_bytes, write_files
from mtut.tasks import UNFAMILIAR, Result, TaskType, task_type
from mtut.training import preprocess
from mtut.training.devices import choose_device, cpu_threads
from mtut.training.novelty import NoveltyDetector, boundary_length, part_layout, reference_examples, signature
from mtut.training.preprocess import Source, file_of, prepare, to_file, working_meshes
from mtut.training.recipes import MODELS, MixtureRecipe, Recipe, build_network
from mtut.training.record import Record
from mtut.training.report import FILES, Baselines, Outcome, summarise, write_report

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
        return torch.cat([carry() for carry in self._carriers(sources, refine)])

    def probabilities(self, sources: Sequence[Source], refine: bool = True) -> list[np.ndarray]:
        """The softmax of `logits`, as one array for each mesh."""
        return [carry().softmax(dim=1).numpy() for carry in self._carriers(sources, refine)]

    def _carriers(self, sources: Sequence[Source], refine: bool) -> Iterator[Callable[..., Tensor]]:
        """For each source, `to_file` with its working logits filled in. A file's own logits may be far larger."""
        views = [prepare(self.model, sources, -view) for view in range(self.record.recipe.views)]
        logits = [self.infer_working(prepared, refine) for prepared in views]
        for i, source in enumerate(progress(sources, "labelling")):
            mesh = partial(preprocess.mesh_of, source)
            yield partial(to_file, self.model.task, mesh, [view[i] for view in logits], [view[i] for view in views])

    def infer(self, prepared: Sequence[Data], refine: bool = True) -> Tensor:
        """`infer_working`, end to end."""
        return torch.cat(self.infer_working(prepared, refine))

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
                rows = [len(data.file_face) if self.model.task.segment else 1 for data in meshes]
                results += logits.cpu().split(rows)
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

    def predict(
        self, source: Source | list[Source], out: Folder = None, overwrite: bool = False, on: str = "faces"
    ) -> Any:
        """A result for one mesh or file; or a list of them, in which a bad file has {"file", "error"}.

        To classify, {"file", "label", "confidence", "unfamiliar"}. An unfamiliar shape's confidence is 0. To segment,
        {"file", "labels", "parts", "unfamiliar"}: a number for each of the file's faces, and the name of each number.

        Args:
            out: A folder for each file's coloured PLY, label file and picture, which the result lists as "written".
            on: "vertices" labels the file's vertices in place of its faces.
        """
        if not isinstance(source, Source):
            return list(self.predict_each(source, out, overwrite, on))
        with self._exporting([source], out, overwrite, on) as exporter:
            return self._predict_one(source, exporter, on)

    def predict_each(
        self, sources: Iterable[Source], out: Folder = None, overwrite: bool = False, on: str = "faces"
    ) -> Iterator[Result]:
        """Yield the results of `predict` one at a time. A folder stands for all the meshes below it."""
        files = [file for source in sources for file in preprocess.expand_folder(source, out)]
        with self._exporting(files, out, overwrite, on) as exporter:
            for source in progress(files, "predicting"):
                try:
                    result = self._predict_one(source, exporter, on)
                except (OSError, RuntimeError, ValueError, MemoryError) as error:  # or a library's failure
                    message = str(error) if isinstance(error, MtutError) else f"{file_of(source)}: {error!r}"
                    result = {"file": file_of(source), "error": message}
                    if exporter:
                        exporter.rows.append(result)
                yield result

    @contextmanager
    def _exporting(self, sources: list[Source], out: Folder, overwrite: bool, on: str) -> Iterator[Any]:
        """Check the options of `predict`, and give the `Exporter` if there is an `out`."""
        check_choice("kind of cell to label", on, ["faces"] if self.task_type.whole_meshes else ["faces", "vertices"])
        if out is None:
            yield None
            return
        from mtut.plot.export import Exporter  # Matplotlib is slow to import

        if any(isinstance(source, Mesh) for source in sources):
            raise MtutError("`out` names its files after the inputs, so it needs files, not meshes")
        exporter = Exporter(out, [Path(str(file_of(source))).expanduser() for source in sources], overwrite)
        try:
            yield exporter
        finally:
            if exporter.rows:
                exporter.write_index()

    def _predict_one(self, source: Source, exporter: Any, on: str) -> Result:
        task, file = self.model.task, file_of(source)
        mesh = preprocess.cleaned(repaired := preprocess.mesh_of(source), task)
        with prefix_errors(file or mesh):
            working = [preprocess.working_mesh(mesh, task, -view) for view in range(self.record.recipe.views)]
            prepared = [preprocess.model_inputs(self.model, view) for view in working]
        logits, unfamiliar = self.infer_working(prepared), None
        unrepaired = read(file) if file and (exporter or on == "vertices") else cast(Mesh, source)
        points = unrepaired.vertices if on == "vertices" else None
        probabilities = to_file(task, lambda: repaired, logits, prepared, points).softmax(dim=1)
        if self.novelty:
            shape = mesh if self.novelty.meshes is None else working[0].mesh
            parts = None if self.novelty.parts is None else part_layout(working[0].mesh, logits[0])
            unfamiliar = self.novelty.is_unfamiliar(shape, 0 if task.segment else int(probabilities.argmax()), parts)
        result: Result = {"file": file} | ({"on": on} if on == "vertices" else {})
        result |= self.task_type.result(probabilities, self.classes, unfamiliar)
        if exporter:
            title = self.task_type.describe(result) if self.task_type.whole_meshes else ""
            exporter.write(result, unrepaired, probabilities.numpy(), self.classes, UNFAMILIAR if unfamiliar else title)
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

    def held_out(self, data: DataSource, split: str) -> tuple[Dataset, list[Example], np.ndarray]:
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

    def evaluate(
        self, data: DataSource, split: str = "test", refine: bool = True, out: Folder = None, overwrite: bool = False
    ) -> dict[str, Any]:
        """Scores on the `held_out` meshes, leaving out any that this run trained on. `out` is a folder for a report."""
        if out and not overwrite and any(Path(out, name).expanduser().exists() for name in FILES):
            raise MtutError(f"{out}: already holds a report; choose another folder, or pass {option('overwrite')}")
        metrics, outcomes = self.score(data, split, refine)
        if out:
            write_report(Path(out).expanduser(), outcomes, self.classes, self.model.task)
        return metrics

    def score(self, data: DataSource, split: str = "test", refine: bool = True) -> tuple[dict, list[Outcome]]:
        """The metrics of `evaluate`, and the outcomes that they come from."""
        data, examples, unseen = self.held_out(data, split)
        kind, classes, outcomes = self.task_type, self.classes, []
        if unknown := sorted(kind.classes_in(examples) - set(classes)):
            raise MtutError(f"{data.name}: the run was not trained on these classes: {', '.join(unknown)}")
        trained_on = set(self.record.split.train)
        training = [e for e in data.examples if e.digest in trained_on and kind.classes_in([e]) <= set(classes)]
        baselines = Baselines(training, classes, self.model.task) if training else None
        for example, carry in zip(examples, self._carriers(examples, refine), strict=True):
            p, (truth, weights) = carry().softmax(dim=1).numpy(), kind.truth(example, classes)
            scores = {name: float(values[0]) for name, values in kind.score([p], [example], classes).items()}
            if isinstance(example, PartsExample) and (numbers := example.truth.vertices) is not None:
                guessed = np.array(classes)[carry(example.truth.mesh.vertices).argmax(dim=1)]
                scores["by_vertex"] = float((guessed == np.array(example.classes)[numbers])[numbers >= 0].mean())
            rivals = baselines.score(example, truth, weights) if baselines else {}
            outcomes.append(Outcome(example, truth, weights, p.argmax(1), float(p.max(1) @ weights), scores, rivals))
        new = list(compress(outcomes, unseen))
        metrics = summarise(new, classes, kind) | {"left_out": int((~unseen).sum()), "data": data.name, "split": split}
        metrics |= {"walks": self.walks} if self.walks else {}
        if metrics["left_out"]:
            metrics["accuracy_with_left_out"] = float(np.mean([outcome.scores["accuracy"] for outcome in outcomes]))
        return metrics, new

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
    experts, votes = [], [expert.recipe.votes for expert in record.experts or ()]
    for expert in record.experts or ():
        matching = [own for own in own_classes if own.__name__ == expert.model]
        experts.append(_build_network(expert.model, record.task, expert.recipe, matching))
    mixture = record.recipe.build_mixture(record.task, experts, votes)
    mixture.fall_back_on(record.fallback)
    return mixture


def _build_network(name: str, task: Task, recipe: Recipe, own_classes: Sequence[type[Model]]) -> Model:
    network_class = own_classes[0] if own_classes else MODELS.get(name)
    if network_class is None:
        raise MtutError(f"open this run in Python with `load_run(folder, model={name})`")
    return build_network(network_class, task, recipe)
