"""A data set is lists of labelled mesh files; splits are seeded and stratified."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from mtut import MtutError
from mtut.mesh import Mesh, load, normalise
from mtut.mesh.core import connected
from mtut.mesh.io.files import MAX_FACES
from mtut.progress import progress
from mtut.storage import digest

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation"], "validation")
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Example:
    """One mesh file, the name of its class and, if it has one, of its subclass.

    Meshes of one `group`, such as scans of one subject, are never split apart.
    """

    path: Path
    label: str
    subclass: str | None = field(default=None, kw_only=True)
    group: str | None = field(default=None, kw_only=True)

    @cached_property
    def mesh(self) -> Mesh:
        """The repaired mesh, read on first use."""
        return load(self.path, MAX_FACES)

    @property
    def target(self) -> str:
        """Text that changes whenever the labels do."""
        return self.label


@dataclass(frozen=True)
class Dataset:
    """Labelled meshes. With `segment`, `classes` names parts, and the examples are `PartsExample`s.

    `drawn` says that a seed, not a folder, chose the test meshes. `fragile` says that remeshing would erase what
    tells the classes apart, so that training makes no remeshed copies. `labels` is where the parts came from.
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

    def __repr__(self) -> str:
        sizes = {"train": self.train, "validation": self.validation, "test": self.test}
        listed = ", ".join(f"{len(examples)} {split}" for split, examples in sizes.items() if examples)
        return f"Dataset({self.name!r}: {len(self.classes)} {'parts' if self.segment else 'classes'}, {listed})"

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


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise MtutError(f"the seed must be from 0 to {2**32 - 1}, not {seed}")


def from_splits(name: str, found: dict[str | None, list[Example]], classes: list[str], seed: int) -> Dataset:
    """A set from the examples of each split, or of None. With no test meshes, the seed holds some out."""
    train, test = found.get(None) or found.get("train", []), found.get("test", [])
    drawn = not test
    if drawn:
        train, test = split(train, TEST_SHARE, seed)
    return Dataset(name, classes, train, test, found.get("validation", []), drawn=drawn)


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
    for example, number in zip(examples, _cluster_numbers(examples), strict=True):
        together[number].append(example)
    by_class = defaultdict(list)
    for group in together.values():
        spans_classes = len({example.label for example in group if example.group}) > 1
        by_class["" if spans_classes else group[0].label].append(group)
    return [groups for _, groups in sorted(by_class.items())]


def _cluster_numbers(examples: list[Example]) -> list[int]:
    """A number for each mesh, shared by its group and its copies in other formats, units, poses or numberings."""
    invariants = []
    for mesh in (normalise(example.mesh) for example in progress(examples, "reading meshes")):
        spread = np.linalg.norm(mesh.centres, axis=1)
        sizes = [mesh.areas @ mesh.areas, mesh.areas @ spread, mesh.areas @ spread**4]
        invariants.append([len(mesh.vertices), len(mesh.faces), *np.log(np.add(sizes, 1e-12))])
    distinct, which = np.unique(np.reshape(invariants, (-1, 5)), axis=0, return_inverse=True)
    alike = KDTree(distinct).query_pairs(1e-4, p=np.inf, output_type="ndarray")
    first: dict[str, int] = {}
    grouped = [(first.setdefault(e.group, i), i) for e, i in zip(examples, which, strict=True) if e.group]
    return connected(len(distinct), *np.array([*alike, *grouped], int).reshape(-1, 2).T)[which].tolist()
