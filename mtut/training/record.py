"""A run's record: what was trained, how and on what. It is saved as `run.json`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from mtut import MtutError, __version__, config
from mtut.datasets import Dataset, Example
from mtut.datasets.identity import clusters
from mtut.datasets.labels import compose
from mtut.model import Task
from mtut.progress import progress
from mtut.registry import MIXTURE
from mtut.storage import digest
from mtut.training.recipes import MODELS, MixtureRecipe, Recipe, default_settings

FORMAT = 2
# The fields that may differ between two records of the same run.
INCIDENTAL = ("format", "mtut", "history", "group", "seen", "fallback", "weights", "shapes")


@dataclass
class Split:
    """The digest of each mesh. `train` has every mesh that the weights learned from, in this run or an earlier one."""

    train: list[str]
    validation: list[str]
    test: list[str]


@dataclass
class Seen:
    """What `identity.py` needs to recognise the meshes of `Split.train`: shape keys, and digests of groups."""

    shapes: list[str]
    groups: list[str]


@dataclass(frozen=True)
class Start:
    """The run that was fine-tuned."""

    data: str
    seed: int
    weights: str  # their digest


@dataclass(frozen=True)
class ExpertRecord:
    """How one of a mixture's experts was trained, before the mixing."""

    model: str
    recipe: Recipe
    seed: int


@dataclass
class Record:
    """The fields of `run.json`, in its order. `record["split"]` gives one as plain JSON values."""

    format: int = field(default=FORMAT, kw_only=True)
    mtut: str = field(default=__version__, kw_only=True)
    model: str
    preset: str
    seed: int
    recipe: Recipe
    task: Task
    data: str
    classes: list[str]
    split: Split
    targets: str | None = None  # a digest of the training labels
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry for each epoch
    labels: str | None = None  # where the parts were read from, if not from label files
    group: str | None = None  # the column of subjects, if the user named it
    seen: Seen | None = None  # format 1 has none
    start: Start | None = None
    experts: list[ExpertRecord] | None = None
    fallback: int | None = None  # the position of the expert that answers alone, if the mixture did worse
    weights: str | None = None  # once saved, the digests of the two tensor files
    shapes: str | None = None

    @classmethod
    def new(cls, model: str, preset: str | None, seed: int, recipe: Recipe, task: Task, data: Dataset) -> "Record":
        """The record of a run that is about to start."""
        digests = ([example.digest for example in part] for part in (data.train, data.validation, data.test))
        shapes = [" ".join(f"{number:.6f}" for number in example.shape_key) for example in data.train]
        groups = sorted({digest(example.group) for example in data.train if example.group})
        record = cls(model, config.preset(preset), int(seed), recipe, task, data.name, data.classes, Split(*digests))
        record.targets, record.group, record.seen = data.targets, data.group, Seen(shapes, groups)
        record.labels = None if data.labels == "files" else data.labels
        return record

    @classmethod
    def from_json(cls, text: str | bytes) -> "Record":
        """Raises a `ValueError`, `KeyError` or `TypeError` if the text is not a record."""
        fields = json.loads(text)
        if fields["format"] not in (1, FORMAT):
            raise MtutError(f"saved in format {fields['format']}, but this mtut reads up to {FORMAT}: upgrade it")
        if fields.pop("format") == 1:
            fields["task"] |= {"all_outwards": True, "keep_debris": fields["task"]["segment"]}  # which may be parts
            fields["classes"] = [compose(name) for name in fields["classes"]]
            for trained in (fields, *fields.get("experts", ())):
                trained["recipe"]["settings"] = _added_settings(trained) | trained["recipe"]["settings"]
        recipe_class = MixtureRecipe if fields["model"] == MIXTURE else Recipe
        fields["recipe"] = recipe_class(**fields["recipe"])
        fields["task"] = Task(**fields["task"])
        fields["split"] = Split(**fields["split"])
        if "seen" in fields:
            fields["seen"] = Seen(**fields["seen"])
        if "start" in fields:
            fields["start"] = Start(**fields["start"])
        if "experts" in fields:
            fields["experts"] = [ExpertRecord(e["model"], Recipe(**e["recipe"]), e["seed"]) for e in fields["experts"]]
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """The content of `run.json`, which leaves out the fields that are None."""
        return json.loads(json.dumps({name: value for name, value in asdict(self).items() if value is not None}))

    def differences(self, other: "Record") -> list[str]:
        """The fields in which two runs were set up differently. If there are none, they are the same run.

        This one test decides whether a checkpoint is resumed, and whether a finished fold or expert is reused.
        """
        ours, theirs = self.to_dict(), other.to_dict()
        return [name for name in ours | theirs if name not in INCIDENTAL and ours.get(name) != theirs.get(name)]

    def unseen(self, examples: Sequence[Example], context: Sequence[Example] = ()) -> np.ndarray:
        """Which examples may be scored: not a training mesh, a copy of one or of its group, nor a run's prediction.

        An example is also seen if it is the same mesh or subject as a seen one in the `context`.
        """
        known, listed = self.seen or Seen([], []), [*examples, *context]
        keys = [example.shape_key for example in progress(listed, "reading meshes")]
        keys += [np.array(key.split(), float) for key in known.shapes]
        cluster = clusters(keys, [example.group for example in listed] + [None] * len(known.shapes))
        digests, groups = set(self.split.train), set(known.groups)
        seen = [example.digest in digests or digest(example.group) in groups for example in listed]
        seen_clusters = cluster[np.array(seen + [True] * len(known.shapes), bool)]
        return ~np.isin(cluster[: len(examples)], seen_clusters) & np.array([not e.predicted for e in examples], bool)

    def only_unseen(self, examples: Sequence[Example]) -> list[Example]:
        return list(compress(examples, self.unseen(examples)))

    def add_seen(self, other: "Record") -> None:
        """Count the training meshes of another run, whose weights this one starts from, as this one's too."""
        ours = set(self.split.train)
        self.split.train += [name for name in other.split.train if name not in ours]
        if self.seen and other.seen:
            self.seen.shapes = list(dict.fromkeys(self.seen.shapes + other.seen.shapes))
            self.seen.groups = sorted({*self.seen.groups, *other.seen.groups})

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())


def _added_settings(trained: dict[str, Any]) -> dict[str, Any]:
    """The defaults of a network's or a gate's settings, at which those that were added since format 1 are off."""
    name = trained["recipe"].get("gate", trained["model"])
    return default_settings(MODELS[name]) if name in MODELS else {}
