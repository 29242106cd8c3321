import numpy as np
import pytest

from mtut import MtutError, retrieval
from mtut.retrieval import average_precision, ndcg, retrieval_scores


def on_a_circle(degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)


def test_average_precision_and_ndcg_by_hand():
    assert average_precision(np.array([1, 0, 1, 0]), relevant=3) == pytest.approx((1 + 2 / 3) / 3)
    gains = np.array([1, 0, 3, 3])
    assert ndcg(gains, gains) == pytest.approx((1 + 0 + 3 / np.log2(3)) / (3 + 3 + 1 / np.log2(3)))


def test_the_query_is_left_out_and_a_lone_shape_asks_nothing():
    # The first "a" finds b, then a. The second finds b, then a. With itself it would score at least 5/6.
    assert retrieval_scores(on_a_circle([0, 10, 30]), ["a", "b", "a"]) == {"map": 0.5, "ndcg": 0.0, "queries": 2}
    with pytest.raises(MtutError, match="no class has two"):
        retrieval_scores(np.eye(2), ["a", "b"])


def test_subclasses_grade_ndcg_but_not_map():
    points, best = on_a_circle([0, 10, 25, 45]), 3 + 1 + 1 / np.log2(3)
    assert retrieval_scores(points, ["a", "a", "a", "a"]) == {"map": 1, "ndcg": 1, "queries": 4}
    graded = retrieval_scores(points, ["a", "a", "a", "a"], ["x", "y", "y", "x"])
    assert graded["map"] == 1
    assert graded["ndcg"] == pytest.approx((1 + (1 + 1 + 3 / np.log2(3)) / best) / 2)


def test_rankings_stop_at_a_thousand():
    assert len(retrieval.rank(np.zeros(1500))) == 1000
    assert retrieval_scores(np.ones((1100, 2)), [0] * 1100) == {"map": 1, "ndcg": 1, "queries": 1100}


def test_random_descriptors_score_at_chance():
    scores = retrieval_scores(np.random.default_rng(0).normal(size=(600, 8)), np.repeat(np.arange(4), 150).tolist())
    assert scores["map"] == pytest.approx(0.25, abs=0.02)
