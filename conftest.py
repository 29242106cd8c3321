"""Settings for the tests and, through the environment, for the notebooks' kernels."""

import gc
import os
import tempfile

import pytest

from mtut import MtutError
from mtut.training import choose_device


def pytest_configure(config):
    try:
        choose_device()
    except MtutError as error:
        raise pytest.UsageError(str(error)) from None
    if hasattr(config, "workerinput"):  # xdist's workers inherit these settings, and so share the data and its cache
        return
    scratch = tempfile.TemporaryDirectory(prefix="mtut-")
    config.add_cleanup(scratch.cleanup)
    os.environ["MTUT_DATA"] = os.path.join(scratch.name, "data")
    os.environ["MTUT_MIRROR"] = os.environ.get("MTUT_MIRROR") or scratch.name  # an empty mirror means offline
    os.environ["MTUT_PRESET"] = "smoke"
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # the tests already fill the cores


def pytest_collection_finish():
    gc.freeze()  # torch's million objects need not be searched for garbage again and again


def pytest_unconfigure():
    gc.unfreeze()  # or triton reports them as leaks on exit
