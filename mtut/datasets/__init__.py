"""Data sets by name or by folder."""

from mtut.datasets.catalogue import NAMES, fetch, load_dataset
from mtut.datasets.dataset import Dataset, Example
from mtut.datasets.download import Unavailable
