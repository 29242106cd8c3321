from collections import Counter

import pytest
from scipy.stats import ttest_rel

from mtut.reproduce import report
from mtut.reproduce.claims import BEST_EXPERT, CLAIMS, Claim
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.results import Estimate, gain_on_best_expert


@pytest.mark.parametrize(
    ("published", "rival", "ours", "expected"),
    [
        (90, None, (89.6, 0.5), "reproduced"),
        (90, None, (89.6, 0.7), "inconclusive"),
        (90, None, (88.0, 0.9), "not reproduced"),
        (90, None, (99.0, float("nan")), "inconclusive"),
        (3, "x", (2.0, 1.0), "reproduced"),
        (3, "x", (2.0, 2.5), "inconclusive"),
        (3, "x", (0.5, 0.2), "not reproduced"),  # real, but far smaller than was claimed
        (0.9, "x", (0.0, 0.1), "not reproduced"),  # no tolerance swallows a small gain
        (0.1, "x", (-0.3, 0.5), "inconclusive"),  # and the wrong sign never passes
        (-0.1, "x", (0.2, 0.5), "reproduced"),
        (0, "x", (0.2, 1.0), "inconclusive"),
        (0, "x", (-2.0, 0.5), "not reproduced"),
    ],
)
def test_the_rule_by_hand(published, rival, ours, expected):
    assert report.judge(Claim("", "", published, rival=rival), Estimate(*ours)) == expected


def test_a_gain_has_the_paired_interval_and_other_meshes_get_no_verdict(monkeypatch):
    scores = {"full": [90, 80, 85], "rival": [87, 78, 82], "absent": []}
    monkeypatch.setattr(report, "runs_of", lambda _, label, __: [{"accuracy": x / 100} for x in scores[label]])

    def verdict(rival, **fields):
        return report.verdict(Claim("", "", 3.0, ("ngd-ablation",), "full", rival, **fields))

    row, (low, high) = verdict("rival"), ttest_rel(scores["full"], scores["rival"]).confidence_interval()
    assert (row["ours"] - row["margin"], row["ours"] + row["margin"]) == pytest.approx((low, high))
    assert row["verdict"] == "reproduced"
    assert verdict("rival", not_comparable="other meshes")["verdict"] == "not comparable"
    assert verdict("absent")["verdict"] == "not run"


def test_a_mixture_is_judged_by_its_gates_choice_against_its_best_expert_before_mixing():
    methods = {
        "1: a": (0.8, 0.02),
        "2: b": (0.9, 0.01),
        "2: b, in the mixture": (0.95, 0),
        "the gate's choice": (0.92, 0),
    }
    comparison = {name: {"accuracy": {"score": score, "error": error}} for name, (score, error) in methods.items()}
    assert gain_on_best_expert([{"accuracy": 1.0, "comparison": comparison}], "accuracy") == pytest.approx((2, 1.96))


def test_no_stored_run_is_counted_twice():
    counted = [claim for claim in CLAIMS if report.verdict(claim)["verdict"] != "not run"]
    runs = Counter((name, claim.rival or claim.label) for claim in counted for name in claim.experiments)
    assert max(runs.values()) == 1


def test_every_claim_has_a_figure_or_a_reason_and_a_row_to_run():
    for claim in CLAIMS:
        assert (report.verdict(claim)["verdict"] == "not run") == bool(claim.not_run), claim
        assert claim.command or claim.experiments, claim
        for name in () if claim.command else claim.experiments:
            assert {claim.label, claim.rival} <= {row.label for row in experiment_of(name).rows} | {None, BEST_EXPERT}
