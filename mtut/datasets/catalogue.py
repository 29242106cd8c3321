"""Load a data set: one that `catalogue.toml` names, a folder or a CSV."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from mtut import MtutError, check_choice
from mtut.datasets.dataset import Dataset, Example, check_seed, split
from mtut.datasets.download import Archive, ensure_unpacked
from mtut.datasets.folders import read_folder
from mtut.datasets.listing import read_listing
from mtut.datasets.mixed import mixed_folder
from mtut.datasets.toy import toy_folder


@dataclass(frozen=True)
class Entry:
    """Where a named set is. With no archive, it is generated or built from others."""

    archive: str = ""
    inside: str = ""
    aligned: bool = False
    part_names: tuple[str, ...] = ()
    fragile: bool = False


TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
ARCHIVES = {name: Archive(name, **fields) for name, fields in TABLES["archives"].items()}
CATALOGUE = {name: Entry(**fields) for name, fields in TABLES["sets"].items()}
NAMES = tuple(CATALOGUE)


def fetch(name: str) -> Path:
    """Download or generate a named set if it is not here yet, and return its folder."""
    check_choice("data set", name, NAMES)
    if name == "mixed":
        return mixed_folder(ARCHIVES["shrec_16"], ARCHIVES["ModelNet10"])
    entry = CATALOGUE[name]
    return ensure_unpacked(ARCHIVES[entry.archive]) / entry.inside if entry.archive else toy_folder(name)


def load_dataset(source: str | Path, seed: int = 0, labels: str | None = None, group: str | None = None) -> Dataset:
    """A named set, a folder or a CSV. `seed` draws the split where there is no official one.

    `labels` says where your meshes' parts are, if that is not plain: one of `labels.SOURCES`.
    `group` names a CSV's column of subjects, or is "none".
    A string that is a set's name always means that set: write `./toy` for a folder called `toy`.
    """
    check_seed(seed)
    if group not in (None, "none") and (source in NAMES or Path(source).expanduser().is_dir()):
        raise MtutError(f"{source}: only a CSV has a column {group!r} to group by")
    if source not in NAMES:
        path = Path(source).expanduser()
        if not path.exists():
            raise MtutError(f"{source}: no such folder or CSV, and not one of the data sets ({', '.join(NAMES)})")
        return read_folder(path, seed, labels=labels) if path.is_dir() else read_listing(path, seed, labels, group)
    if labels not in (None, "files"):
        raise MtutError(f"{source}: a named set has its own labels, and none in {labels}")
    name = str(source)
    entry = CATALOGUE[name]
    data = read_folder(fetch(name), seed, tuple(entry.part_names))
    data = replace(data, name=name, named=True, aligned=entry.aligned, fragile=entry.fragile)
    if name == "cubes":
        data = replace(data, train=[replace(example, group=_silhouette(example)) for example in data.train])
    if name == "shrec11-10":
        train, test = split(data.train + data.test, 0.5, seed)
        data = replace(data, train=train, test=test, drawn=True)
    return data


def _silhouette(cube: Example) -> str:
    """Each silhouette is engraved on ten cubes, in files such as bat_50.obj to bat_59.obj."""
    number = int(cube.path.stem.split("_")[-1])
    return f"{cube.label}/{number // 10}"
