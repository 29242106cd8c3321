"""The named data sets. `data/README.md` says what they hold and whom to credit."""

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

    archive: Archive | None
    inside: str = ""
    aligned: bool = False
    part_names: tuple[str, ...] | None = None
    fragile: bool = False


SHREC11 = Archive("shrec_16", "https://www.dropbox.com/s/w16st84r6wc57u7/shrec_16.tar.gz?dl=1", 600)
CUBES = Archive("cubes", "https://www.dropbox.com/s/2bxs5f9g60wa0wr/cubes.tar.gz?dl=1", 4381)
COSEG = Archive("coseg", "https://www.dropbox.com/s/34vy4o5fthhz77d/coseg.tar.gz?dl=1", 892)
HUMAN = Archive("human_seg", "https://www.dropbox.com/s/s3n05sw0zg27fz3/human_seg.tar.gz?dl=1", 399)
PSB = Archive("labeledDb", "https://people.cs.umass.edu/~kalo/papers/LabelMeshes/labeledDb.7z", 380)
MODELNET10 = Archive("ModelNet10", "http://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip", 4899)
MODELNET40 = Archive("ModelNet40", "http://modelnet.cs.princeton.edu/ModelNet40.zip", 12311)
HUMAN_PARTS = ("head", "hand", "lower arm", "upper arm", "torso", "upper leg", "lower leg", "foot")
PSB_CATEGORIES = (
    "Airplane Ant Armadillo Bearing Bird Bust Chair Cup Fish FourLeg Glasses Hand Human Mech Octopus Plier "
    "Table Teddy Vase"
)

CATALOGUE = {
    "toy": Entry(None),
    "toy-parts": Entry(None, aligned=True),
    "shrec11": Entry(SHREC11),
    "shrec11-10": Entry(SHREC11),
    "cubes": Entry(CUBES, fragile=True),
    **{f"coseg-{kind}": Entry(COSEG, f"coseg_{kind}", aligned=True) for kind in ("aliens", "chairs", "vases")},
    "human": Entry(HUMAN, part_names=HUMAN_PARTS),
    **{f"psb-{category.lower()}": Entry(PSB, category) for category in PSB_CATEGORIES.split()},
    "modelnet10": Entry(MODELNET10, aligned=True),
    "modelnet40": Entry(MODELNET40, aligned=True),
    "mixed": Entry(None, aligned=True),
}
NAMES = tuple(CATALOGUE)


def fetch(name: str) -> Path:
    """Download or generate a named set if it is not here yet, and return its folder."""
    check_choice("data set", name, NAMES)
    if name == "mixed":
        return mixed_folder(SHREC11, MODELNET10)
    entry = CATALOGUE[name]
    return ensure_unpacked(entry.archive) / entry.inside if entry.archive else toy_folder(name)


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
    data = read_folder(fetch(name), seed, entry.part_names)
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
