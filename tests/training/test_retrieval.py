import numpy as np
import pytest

from mtut import MtutError
from mtut.retrieval import retrieval_scores
from mtut.training import descriptors, load_run, retrieve, score_retrieval, train


@pytest.mark.parametrize("name", ["hmc", "ngd", "meshcnn", "meshwalker", "attwalk", "meshnet", "pdmeshnet"])
def test_every_classifier_retrieves(name, folder):
    run, query = train(name, folder, epochs=20), folder / "ring" / "0.obj"
    found = retrieve(run, query, folder, top=20)
    assert len(found) == 9
    assert str(query) not in [result["file"] for result in found]
    assert [result["label"] for result in found] == ["ring"] * 4 + ["ball"] * 5
    assert np.all(np.diff([result["similarity"] for result in found]) <= 0)


def test_scores_come_from_unseen_meshes_alone(toy_run, toy):
    run = load_run(toy_run)
    for probabilities in (False, True):
        expected = retrieval_scores(descriptors(run, toy.test, probabilities), [e.label for e in toy.test])
        assert score_retrieval(run, "toy", probabilities=probabilities) == expected | {"data": "toy", "split": "test"}


def test_a_segmenter_and_a_silly_count_are_refused(toy_run, toy):
    with pytest.raises(MtutError, match="this one segments"):
        score_retrieval(load_run("ngd-toy-parts"), "toy-parts")
    with pytest.raises(MtutError, match="top must be from 1 to 1,000"):
        retrieve(load_run(toy_run), toy.test[0], toy, top=0)
