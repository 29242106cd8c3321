"""A data set is lists of labelled mesh files; splits are seeded and stratified."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mtut import MtutError
from mtut.datasets.identity import clusters, shape_key
from mtut.mesh import MAX_FACES, Mesh, load, orient, remove_debris
from mtut.progress import note, progress
from mtut.storage import digest

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation"], "validation")
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Example:
    """One mesh file, the name of its class and, if it has one, of its subclass.

    Meshes of one `group`, such as scans of one subject, are never split apart. A `predicted` example is a run's own
    output that nobody has changed, so it is never scored.
    """

    path: Path
    label: str
    subclass: str | None = field(default=None, kw_only=True)
    group: str | None = field(default=None, kw_only=True)
    predicted: bool = field(default=False, kw_only=True)

    @cached_property
    def mesh(self) -> Mesh:
        """The repaired mesh, read on first use."""
        return load(self.path, MAX_FACES)

    @cached_property
    def digest(self) -> str:
        """A hash of the mesh, by which a run's record names it."""
        is_solid = (self.mesh.edge_degrees == 2).all() and not self.mesh.sheets.any()  # and so outwards already
        return (self.mesh if is_solid else orient(self.mesh, all_outwards=True)).digest

    @cached_property
    def shape_key(self) -> np.ndarray:
        return shape_key(remove_debris(self.mesh))

    @property
    def target(self) -> str:
        """Text that changes whenever the labels do."""
        return self.label


@dataclass(frozen=True)
class Dataset:
    """Labelled meshes. With `segment`, `classes` names parts, and the examples are `PartsExample`s.

    `drawn` says that a seed, not a folder, chose the test meshes. `fragile` says that remeshing would erase what
    tells the classes apart, so that training makes no remeshed copies. `labels` is where the parts came from, and
    `group` the column of subjects that the user named. A `named` set is one of `NAMES`, whose needs are known.
    """

    name: str
    classes: list[str]
    train: list[Example]
    test: list[Example]
    validation: list[Example] = field(default_factory=list)
    aligned: bool = False
    drawn: bool = False
    segment: bool = False
    fragile: bool = False
    labels: str | None = None
    group: str | None = None
    named: bool = False

    def __repr__(self) -> str:
        sizes = {"train": self.train, "validation": self.validation, "test": self.test}
        listed = ", ".join(f"{len(examples)} {split}" for split, examples in sizes.items() if examples)
        return f"Dataset({self.name!r}: {len(self.classes)} {'parts' if self.segment else 'classes'}, {listed})"

    @property
    def examples(self) -> list[Example]:
        return self.train + self.validation + self.test

    @property
    def targets(self) -> str:
        """A hash of the training labels."""
        return digest([example.target for example in progress(self.train, "reading labels")])

    def with_validation(self, share: float, seed: int) -> "Dataset":
        """Move a share of each class's training meshes to `validation`."""
        if not 0 < share < 1:
            raise MtutError(f"the validation share must be between 0 and 1, not {share}")
        train, validation = split(self.train, share, seed)
        return replace(self, train=train, validation=self.validation + validation)

    def folds(self, count: int, seed: int) -> list["Dataset"]:
        """Versions of the set in which each fold in turn is the test split. A test split that was given stays out."""
        examples = self.train + self.validation + (self.test if self.drawn else [])
        examples.sort(key=lambda example: example.path.parts)
        rng = np.random.default_rng(seed)
        units = [groups[i] for groups in _strata(examples) for i in rng.permutation(len(groups))]
        if not 2 <= count <= len(units):
            raise MtutError(f"{self.name}: folds must be from 2 to its {len(units)} distinct meshes or groups")
        fold_of = {example: i % count for i, unit in enumerate(units) for example in unit}
        versions = []
        for fold in range(count):
            train = [example for example in examples if fold_of[example] != fold]
            test = [example for example in examples if fold_of[example] == fold]
            versions.append(replace(self, train=train, test=test, validation=[], drawn=True))
        return versions


DataSource = Dataset | str | Path  # a data set, its name, a folder or a CSV


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise MtutError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")


def from_splits(name: str, found: dict[str | None, list[Example]], classes: list[str], seed: int) -> Dataset:
    """A set from the examples of each split, or of None. With no test meshes, the seed holds some out."""
    train, test = found.get(None) or found.get("train", []), found.get("test", [])
    _check_numeric_labels(name, classes, sum(map(len, found.values())))
    drawn = not test
    if drawn:
        _, test = split([example for example in train if not example.predicted], TEST_SHARE, seed)
        held_out = set(test)
        train = [example for example in train if example not in held_out]
    return Dataset(name, classes, train, test, found.get("validation", []), drawn=drawn)


def _check_numeric_labels(name: str, classes: list[str], meshes: int) -> None:
    """A measurement is no class. But a few numbers that many meshes share may be, such as grades."""
    if not classes or not all(re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", label, re.IGNORECASE) for label in classes):
        return
    fractions = [label for label in classes if not re.fullmatch(r"[-+]?\d+", label)]
    problem = f"{name}: labels such as {(fractions or classes)[0]} are numbers, and mtut does not do regression"
    if len(classes) > meshes / 2 and (fractions or len(classes) > 10):
        raise MtutError(f"{problem}; group the values into a few classes")
    if fractions:
        note(f"{problem}; it takes them as {len(classes)} classes in no order")


def split(examples: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Hold out `share` of each class: at least one mesh, but never its last. Copies and groups stay together."""
    rng, left = np.random.default_rng(seed), Counter(example.label for example in examples)
    held: set[Example] = set()
    for groups in _strata(examples):
        wanted = min(max(1, round(share * len(groups))), len(groups) - 1)
        for i in rng.permutation(len(groups)):
            taken = Counter(example.label for example in groups[i])
            if wanted and all(left[label] > count for label, count in taken.items()):
                held.update(groups[i])
                left, wanted = left - taken, wanted - 1
    return [e for e in examples if e not in held], [e for e in examples if e in held]


def _strata(examples: list[Example]) -> list[list[list[Example]]]:
    """For each class, its sets of meshes that must stay together. Groups that span classes count as one more class."""
    together: dict[int, list[Example]] = defaultdict(list)
    for example, number in zip(examples, clusters_of(examples), strict=True):
        together[number].append(example)
    by_class = defaultdict(list)
    for group in together.values():
        spans_classes = len({example.label for example in group if example.group}) > 1
        by_class["" if spans_classes else group[0].label].append(group)
    return [groups for _, groups in sorted(by_class.items())]


def clusters_of(examples: Sequence[Example]) -> np.ndarray:
    """A number for each example, which it shares with its copies and its group: see `identity.py`."""
    return clusters([e.shape_key for e in progress(examples, "reading meshes")], [e.group for e in examples])
