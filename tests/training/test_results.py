from dataclasses import replace

import pytest

from mtut import config
from mtut.training import load_run, report, reproduce
from mtut.training.claims import CLAIMS, Claim
from mtut.training.experiments import EXPERIMENTS, experiment_of
from mtut.training.rows import Experiment, Row
from mtut.training.runs import SHIPPED
from mtut.training.tables import summary


def test_reproduce_resumes_stores_and_notices_a_changed_recipe(tmp_path, monkeypatch):
    row = Row("tiny", "hmc", "toy", {"epochs": 1}, published=50.0, seeds=(0, 1))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [row], disturbed=True))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    assert "not run" in summary("tiny")

    seeds, train = [], reproduce.train

    def train_or_stop(*args, seed, **options):
        seeds.append(seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return train(*args, seed=seed, **options)

    monkeypatch.setattr(reproduce, "train", train_or_stop)
    with pytest.raises(KeyboardInterrupt):
        reproduce.reproduce("tiny")
    (result,) = reproduce.reproduce("tiny")["rows"]
    assert seeds == [0, 1, 1]
    assert result["accuracy"] == sum(run["correct"] for run in result["runs"]) / 48
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["tiny.smoke.json"]
    assert "STALE" not in summary("tiny")
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [replace(row, changes={"epochs": 2})]))
    assert "STALE" in summary("tiny")
    for _ in range(2):  # the second time, nothing is stale
        reproduce.reproduce("tiny", stale=True)
    assert seeds[3:] == [0, 1] and "STALE" not in summary("tiny")


def test_verdicts_by_hand(monkeypatch):
    def verdict(ours, published, full=None):
        scores = {"NGD-PE, N_n=64, alpha=1, K=4": [0.9, 0.5], "K=8": ours}
        monkeypatch.setattr(
            report, "runs_of", lambda _, label, __: [{"accuracy": x, "seconds": 1} for x in scores[label]]
        )
        return report.verdict(Claim("", "", published, ("ngd-ablation",), "K=8", full=full))["verdict"]

    assert [verdict([0.8, 0.9], figure) for figure in (70, 85.9, 86.1)] == [*["reproduced"] * 2, "not reproduced"]
    # Ours loses 2 points on the same seed of the full method. The paper loses 3, 5, or nothing.
    assert [verdict([0.88], figure, 50) for figure in (47, 45, 50)] == ["reproduced", *["not reproduced"] * 2]
    assert verdict([], 50) == "not run"


def test_every_claim_has_a_figure_or_a_reason_and_a_row_to_run():
    for claim in CLAIMS:
        assert ("ours" in report.verdict(claim)) != bool(claim.lacking), claim
        rows = [[row.label for row in experiment_of(name).rows] for name in claim.experiments]
        assert claim.command or (rows and all(claim.label in labels for labels in rows)), claim


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_shipped_weights_score_what_they_say(real, name):
    run = load_run(name)
    accuracy = run.evaluate(real(run.record["data"]))["accuracy"]
    assert accuracy == pytest.approx(run.metrics["accuracy"], abs=0.007)
    assert accuracy >= (0.89 if "human" in name else 0.95 if run.model.task.segment else 0.98)


def test_shipped_weights_fit_in_15_mb():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*")) < 15e6
