"""The named data sets. `data/README.md` says what they hold and whom to credit."""

from dataclasses import replace
from pathlib import Path

from mtut import MtutError
from mtut.datasets.dataset import Dataset, split
from mtut.datasets.download import Archive, unpacked
from mtut.datasets.folders import read_folder
from mtut.datasets.toy import toy_folder

SHREC11 = Archive("shrec_16", "https://www.dropbox.com/s/w16st84r6wc57u7/shrec_16.tar.gz?dl=1", 600)
ARCHIVES = {
    "shrec11": SHREC11,
    "shrec11-10": SHREC11,
    "cubes": Archive("cubes", "https://www.dropbox.com/s/2bxs5f9g60wa0wr/cubes.tar.gz?dl=1", 4381),
}
NAMES = ("toy", *ARCHIVES)


def fetch(name: str) -> Path:
    """Download or generate a named set if it is not here yet, and return its folder."""
    if name not in NAMES:
        raise MtutError(f"unknown data set {name!r}: choose from {', '.join(NAMES)}")
    return toy_folder() if name == "toy" else unpacked(ARCHIVES[name])


def load_dataset(source: str | Path, seed: int = 0) -> Dataset:
    """A named set or a folder. `seed` draws the split where there is no official one.

    A string that is a set's name always means that set: write `./toy` for a folder called `toy`.
    """
    if source not in NAMES:
        folder = Path(source).expanduser()
        if not folder.is_dir():
            raise MtutError(f"{source}: no such folder, and not one of the data sets ({', '.join(NAMES)})")
        return read_folder(folder, seed)
    data = replace(read_folder(fetch(str(source))), name=str(source))
    if source == "shrec11-10":
        train, test = split(data.train + data.test, 0.5, seed)
        data = replace(data, train=train, test=test, drawn=True)
    return data
