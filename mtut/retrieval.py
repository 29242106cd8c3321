"""Rank shapes by their descriptors, and score the rankings as the SHREC 2017 contest did."""

from collections.abc import Sequence

import numpy as np

from mtut import MtutError

TOP = 1000  # a ranking is cut here


def cosine_similarity(queries: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """(Q, N) from descriptors (Q, d) and (N, d)."""
    return _unit(queries) @ _unit(gallery).T


def rank(similarity: np.ndarray, top: int = TOP) -> np.ndarray:
    """The numbers of the `top` most similar of N shapes, best first, from `similarity` (N,)."""
    return np.argsort(-similarity, kind="stable")[:top]


def average_precision(hits: np.ndarray, relevant: int) -> float:
    """AP = (sum of P(k) over the ranks k that are `hits`) / min(R, 1000).

    P(k) is the share of hits among the first k results, and R the number of `relevant` shapes in the gallery.
    """
    ranks = np.flatnonzero(hits) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / min(relevant, TOP))


def ndcg(gains: np.ndarray, all_gains: np.ndarray) -> float:
    """DCG = g_1 + sum over k = 2..N of g_k / log2(k), with N = min(R, 1000), over the DCG of the best ranking.

    `gains` are the results' in order, and `all_gains` the whole gallery's.
    """
    best = -np.sort(-all_gains[all_gains > 0])[:TOP]
    discount = 1 / np.log2(np.arange(1, len(best) + 1).clip(2))
    return float(gains[: len(best)] @ discount / (best @ discount))


def retrieval_scores(
    descriptors: np.ndarray, labels: Sequence[object], subclasses: Sequence[str | None] | None = None
) -> dict[str, float]:
    """{"map", "ndcg", "queries"}: the means of `scores_per_query`."""
    scores = scores_per_query(descriptors, labels, subclasses)
    mean_ap, mean_ndcg = scores.mean(axis=0).tolist()
    return {"map": mean_ap, "ndcg": mean_ndcg, "queries": len(scores)}


def scores_per_query(
    descriptors: np.ndarray, labels: Sequence[object], subclasses: Sequence[str | None] | None = None
) -> np.ndarray:
    """(queries, 2) AP and NDCG for each shape as a query among the others.

    A result is relevant if it has the query's class. Its gain is then 3 for the same subclass, 2 if it has no
    subclass, and 1 for another. A shape that is alone in its class is no query.
    """
    units, label = _unit(descriptors), np.unique(np.array(labels), return_inverse=True)[1]
    subclass, scores = np.array([name or "" for name in subclasses or [""] * len(label)]), []
    for query in np.flatnonzero(np.bincount(label)[label] > 1):
        gains = (label == label[query]) * np.where(subclass == subclass[query], 3, np.where(subclass == "", 2, 1))
        gains = np.delete(gains, query)
        results = gains[rank(np.delete(units @ units[query], query))]
        scores.append((average_precision(results > 0, int((gains > 0).sum())), ndcg(results, gains)))
    if not scores:
        raise MtutError("retrieval cannot be scored: no class has two meshes")
    return np.array(scores)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows, np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
