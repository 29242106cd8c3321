from mtut.reproduce import report
from mtut.reproduce.claims import CLAIMS, Claim
from mtut.reproduce.experiments import experiment_of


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
