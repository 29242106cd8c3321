"""A data set is lists of labelled mesh files; splits are seeded and stratified."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from mtut import MtutError
from mtut.mesh import Mesh, load, normalise
from mtut.mesh.core import connected
from mtut.progress import progress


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
        return load(self.path)


@dataclass(frozen=True)
class Dataset:
    """Labelled meshes. With `segment`, `classes` names parts, and the examples are `PartsExample`s.

    `drawn` says that a seed, not a folder, chose the test meshes. `fragile` says that remeshing would erase what
    tells the classes apart, so that training makes no remeshed copies.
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

    def __repr__(self) -> str:
        sizes = {"train": self.train, "validation": self.validation, "test": self.test}
        listed = ", ".join(f"{len(examples)} {split}" for split, examples in sizes.items() if examples)
        return f"Dataset({self.name!r}: {len(self.classes)} {'parts' if self.segment else 'classes'}, {listed})"

    def with_validation(self, share: float, seed: int) -> "Dataset":
        """Move a share of each class's training meshes to `validation`."""
        if not 0 < share < 1:
            raise MtutError(f"the validation share must be between 0 and 1, not {share}")
        train, validation = split(self.train, share, seed)
        return replace(self, train=train, validation=self.validation + validation)


def split(examples: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Hold out `share` of each class: at least one mesh, but never its last. Copies and groups stay together."""
    copies: dict[int, list[Example]] = defaultdict(list)
    for example, shape in zip(examples, _kin(examples), strict=True):
        copies[shape].append(example)
    by_class = defaultdict(list)
    for group in copies.values():
        by_class[group[0].label].append(group)
    rng = np.random.default_rng(seed)
    held: set[Example] = set()
    for _, groups in sorted(by_class.items()):
        count = min(max(1, round(share * len(groups))), len(groups) - 1)
        held.update(example for at in rng.permutation(len(groups))[:count] for example in groups[at])
    return [e for e in examples if e not in held], [e for e in examples if e in held]


def _kin(examples: list[Example]) -> list[int]:
    """A number for each mesh, shared by its group and its copies in other formats, units, poses or numberings."""
    marks = []
    for mesh in (normalise(example.mesh) for example in progress(examples, "reading meshes")):
        spread = np.linalg.norm(mesh.centres, axis=1)
        sizes = [mesh.areas @ mesh.areas, mesh.areas @ spread, mesh.areas @ spread**4]
        marks.append([len(mesh.vertices), len(mesh.faces), *np.log(np.add(sizes, 1e-12))])
    distinct, which = np.unique(np.reshape(marks, (-1, 5)), axis=0, return_inverse=True)
    alike = KDTree(distinct).query_pairs(1e-4, p=np.inf, output_type="ndarray")
    first: dict[str, int] = {}
    grouped = [(first.setdefault(e.group, at), at) for e, at in zip(examples, which, strict=True) if e.group]
    return connected(len(distinct), *np.array([*alike, *grouped], int).reshape(-1, 2).T)[which].tolist()
