"""Retrieval with a trained classifier: its descriptors, the nearest shapes, and the scores of its rankings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import Dataset, DataSource, load_dataset
from mtut.progress import progress
from mtut.retrieval import TOP, cosine_similarity, rank, retrieval_scores
from mtut.training.devices import cpu_threads
from mtut.training.preprocess import Source, mesh_of, prepare
from mtut.training.run import Run


@torch.no_grad()
def descriptors(run: Run, sources: Sequence[Source], probabilities: bool = False) -> np.ndarray:
    """(meshes, d) the model's `embed`, or with `probabilities` its class probabilities, as a mean over any faces."""
    if probabilities:
        return np.array([rows.mean(axis=0) for rows in run.probabilities(sources)])
    model, prepared = run.model.eval(), progress(prepare(run.model, sources), "describing")
    with cpu_threads(run.record.recipe.threads):
        return np.array([model.embed(collate(model, [data])).mean(dim=0).numpy(force=True) for data in prepared])


def retrieve(
    run: Run, query: Source, data: DataSource, top: int = 10, probabilities: bool = False
) -> list[dict[str, Any]]:
    """{"file", "label", "similarity"} for the `top` meshes of `data`, in any split, that are most like `query`.

    The query itself is left out. Similarity is the cosine between descriptors.
    """
    if not 1 <= top <= TOP:
        raise MtutError(f"top must be from 1 to {TOP:,}, not {top}")
    query_descriptor, mesh = descriptors(run, [query], probabilities), mesh_of(query)
    data = data if isinstance(data, Dataset) else load_dataset(data, run.record.seed, group="none")
    gallery = [example for example in progress(data.examples, "reading meshes") if example.mesh.digest != mesh.digest]
    if not gallery:
        raise MtutError(f"{data.name}: it holds no mesh but the query")
    similarity = cosine_similarity(query_descriptor, descriptors(run, gallery, probabilities))[0]
    found = [(gallery[i], float(similarity[i])) for i in rank(similarity, top)]
    return [{"file": str(example.path), "label": example.label, "similarity": cosine} for example, cosine in found]


def score_retrieval(run: Run, data: DataSource, split: str = "test", probabilities: bool = False) -> dict[str, Any]:
    """{"map", "ndcg", "queries", "data", "split"}: each mesh of the split queries the others.

    Meshes that the run trained on are left out. The classes need not be those that it was trained on.
    """
    if run.model.task.segment:
        raise MtutError("scoring retrieval needs a run that classifies, and this one segments")
    data, examples, unseen = run.held_out(data, split)
    examples = [example for example, new in zip(examples, unseen, strict=True) if new]
    labels, subclasses = [e.label for e in examples], [e.subclass for e in examples]
    scores = retrieval_scores(descriptors(run, examples, probabilities), labels, subclasses)
    return {**scores, "data": data.name, "split": split}
