import pytest

from mtut.training import load_run
from mtut.training.run import SHIPPED


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_shipped_weights_score_what_they_say(real, name):
    run = load_run(name)
    accuracy = run.evaluate(real(run.record.data))["accuracy"]
    assert accuracy == pytest.approx(run.metrics["accuracy"], abs=0.007)
    assert accuracy >= (0.89 if "human" in name else 0.95 if run.model.task.segment else 0.98)


def test_shipped_weights_fit_in_15_mb():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*")) < 15e6
