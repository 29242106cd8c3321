"""What the training data asks of preprocessing: a working size, and whatever the labels depend on.

Preprocessing drops a mesh's size and its debris, and no network's own features tell left from right in every pose.
That is usually as it should be. So before training, simple classifiers test whether the labels need any of the three.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import bdtrc

from mtut import MtutError, option
from mtut.datasets import Dataset, Example, PartsExample
from mtut.mesh import Mesh, handedness, normalise, remove_debris
from mtut.mesh.remesh import is_soup
from mtut.model import Task
from mtut.progress import note, progress
from mtut.tasks import task_type

SOUP_SHARE = 0.25  # if more of the training meshes are polygon soup, every mesh is made watertight
MESHES, MIN_PER_CLASS = 60, 12  # how many the test of handedness looks at
SIGNIFICANT = 0.01


def check_training_set(data: Dataset) -> None:
    if not data.train:
        raise MtutError(f"{data.name}: there are no training meshes")
    if len(data.classes) < 2:
        raise MtutError(f"{data.name}: training needs at least two classes, each in a folder of its own, or two parts")
    # A rare part may lie on test meshes only, where it counts as a mistake. A class may not.
    if missing := sorted(set(data.classes) - task_type(data).classes_in(data.train)):
        raise MtutError(f"{data.name}: these classes have no training mesh: {', '.join(missing)}")


def task_of(
    data: Dataset, limits: tuple, keep_size: bool = False, handed: bool | None = None, start: Task | None = None
) -> Task:
    """The task that a data set poses. Its working size is the median face count, held within `limits`.

    To fine-tune, it also keeps whatever the task of the `start` kept, which a few new meshes may be too few to show.
    """
    start = start or Task(0)
    keep_size = keep_size or start.keep_size
    handed = True if handed is None and start.handed else handed
    whole = [example.mesh for example in progress(data.train, "reading meshes")]
    meshes = [remove_debris(mesh) for mesh in whole]
    if not data.named:
        _note_contradictions(data)
    soup = bool(np.mean([is_soup(mesh) for mesh in meshes]) > SOUP_SHARE)
    keep_debris = start.keep_debris and not start.all_outwards  # a run of format 1 never had the choice
    if not (keep_debris or data.named or soup) and _debris_matters(data, meshes):
        keep_debris = True
        note("tiny separate pieces tell the labels apart, so they are kept, where they would be dropped as debris")
    if handed is None and not data.named and (pair := _mirrored_labels(data, meshes)):
        problem = "differ in handedness, which the model's published features cannot see in every pose"
        note(f"{pair[0]!r} and {pair[1]!r} {problem}; adding inputs that tell left from right")
        handed = True
    sizes = [np.log(mesh.areas.sum()) for mesh in meshes]
    if not (data.named or data.segment or keep_size) and (accuracy := _predicts(sizes, data.train)):
        advice = f"if all the files have the same units, pass {option('keep_size')}"
        note(f"size alone predicts {accuracy:.0%} of the training labels, but the model will not see it; {advice}")
    faces = int(np.clip(np.median([len(mesh.faces) for mesh in (whole if keep_debris else meshes)]), *limits))
    return Task(len(data.classes), data.aligned, data.segment, faces, soup, keep_size, bool(handed), keep_debris)


def _note_contradictions(data: Dataset) -> None:
    """Say so if one mesh comes twice, in any format, under two labels."""
    first: dict[bytes, Example] = {}
    for example in data.examples:
        other = first.setdefault(np.sort(example.mesh.vertices.astype(np.float32), axis=0).tobytes(), example)
        if other.label != example.label:
            note(f"the same mesh has two labels, which no model can learn: {other.path} and {example.path}")
            return


def _debris_matters(data: Dataset, cleaned: list[Mesh]) -> bool:
    """Whether the number of tiny pieces predicts the class, or those pieces are parts of their own."""
    pairs = list(zip(data.train, cleaned, strict=True))
    if not data.segment:
        return bool(_predicts([np.log1p(e.mesh.sheets.max() - mesh.sheets.max()) for e, mesh in pairs], data.train))
    differs = []  # for each mesh with debris, whether most of it is labelled unlike the nearest face that is kept
    for example, mesh in pairs:
        if mesh is not example.mesh:
            labels, dropped = cast(PartsExample, example).truth.faces, np.setdiff1d(example.mesh.origin, mesh.origin)
            own, nearest = labels[dropped], labels[mesh.origin[mesh.stand_in[dropped]]]
            differs.append(2 * np.sum((own != nearest) & (own >= 0)) > len(dropped))
    return bool(sum(differs) > len(pairs) / 4)


def _mirrored_labels(data: Dataset, meshes: list[Mesh]) -> tuple[str, str] | None:
    """Two labels that features of `handedness` tell apart, and that features which ignore a mirror do not."""
    by_name = {name.casefold(): name for name in data.classes}
    for name in by_name:
        if "left" in name and name.replace("left", "right") in by_name:  # then there is no need to test
            return by_name[name], by_name[name.replace("left", "right")]
    blind, signed = defaultdict(list), defaultdict(list)  # for each label, a row for each mesh that has it
    counts: dict[str, int] = defaultdict(int)
    for example, mesh in progress(list(zip(data.train, meshes, strict=True)), "looking for left and right"):
        counts[example.label] += 1
        if counts[example.label] > max(MIN_PER_CLASS, MESHES // (2 if data.segment else len(data.classes))):
            continue
        mesh = normalise(mesh)
        vectors = handedness.directions(mesh)
        if not isinstance(example, PartsExample):
            blind[example.label].append((vectors @ vectors.T).ravel())
            signed[example.label].append(handedness.of_mesh(vectors))
            continue
        labels = example.truth.faces[mesh.origin]
        for part in np.unique(labels[(labels >= 0) & (mesh.areas > 0)]):
            areas = mesh.areas * (labels == part)
            middle = areas @ mesh.centres / areas.sum()
            blind[data.classes[part]].append(np.r_[vectors @ middle, middle @ middle, areas.sum()])
            signed[data.classes[part]].append(handedness.of_points(vectors, middle))

    names = [name for name in blind if len(blind[name]) > 2]
    if len(names) < 2:
        return None
    means = np.array([np.mean(blind[name], axis=0) for name in names])
    means /= means.std(axis=0) + 1e-12
    distances = cdist(means, means) + np.diag(np.full(len(names), np.inf))  # test each label against the most alike
    for name, nearest in zip(names, distances.argmin(axis=1), strict=True):
        other = names[nearest]
        y = np.repeat([0, 1], [len(blind[name]), len(blind[other])])
        accuracy = _nearest_mean_accuracy(np.array(signed[name] + signed[other]), y)
        if accuracy >= 0.8 and accuracy >= _nearest_mean_accuracy(np.array(blind[name] + blind[other]), y) + 0.2:
            return min(name, other), max(name, other)
    return None


def _predicts(values: Sequence[float], examples: Sequence[Example]) -> float:
    """How well one number for each mesh predicts the classes; 0 unless that is clearly better than chance."""
    y = np.unique([example.label for example in examples], return_inverse=True)[1]
    accuracy, chance = _nearest_mean_accuracy(np.array(values)[:, None], y), 1 / (y.max() + 1)
    return accuracy if accuracy >= chance + 0.15 else 0.0


def _nearest_mean_accuracy(x: np.ndarray, y: np.ndarray) -> float:
    """The balanced leave-one-out accuracy of the nearest class mean on `x` (N, d); 0 if it could well be chance."""
    x, counts, rows = x / (x.std(axis=0) + 1e-6), np.bincount(y), np.arange(len(y))
    means = np.array([x[y == label].mean(axis=0) for label in range(len(counts))])
    distances = cdist(x, means)
    distances[rows, y] *= counts[y] / (counts[y] - 1).clip(1)  # to the mean of its class without itself
    right = (distances.argmin(axis=1) == y) & (counts[y] > 1)
    accuracy = float(np.mean(np.bincount(y, right) / counts))
    trials = int(len(counts) ** 2 / np.sum(1 / counts))  # a balanced set of this size would be as informative
    return accuracy if bdtrc(round(accuracy * trials) - 1, trials, 1 / len(counts)) < SIGNIFICANT else 0.0
