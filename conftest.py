"""Settings for the tests and, through the environment, for the notebooks' kernels."""

import os
import tempfile
from importlib.util import find_spec

import pytest

from mtut import MtutError
from mtut.training import choose_device


def pytest_configure(config):
    try:
        choose_device()
    except MtutError as error:
        raise pytest.UsageError(str(error)) from None
    scratch = tempfile.TemporaryDirectory(prefix="mtut-")
    config.add_cleanup(scratch.cleanup)
    os.environ["MTUT_DATA"] = os.path.join(scratch.name, "data")
    os.environ["MTUT_MIRROR"] = os.environ.get("MTUT_MIRROR") or scratch.name  # an empty mirror means offline
    os.environ["MTUT_PRESET"] = "smoke"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that makes a mesh watertight, on a system for which point-cloud-utils has no wheel."""
    try:
        return (yield)
    except MtutError as error:
        if "point-cloud-utils" in str(error) and not find_spec("point_cloud_utils"):
            pytest.skip("needs point-cloud-utils")
        raise
