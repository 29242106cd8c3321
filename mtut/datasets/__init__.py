"""Data sets by name or by folder."""

from mtut.datasets.catalogue import NAMES, fetch, load_dataset
from mtut.datasets.dataset import Dataset, DataSource, Example, check_seed, clusters_of, split
from mtut.datasets.download import Unavailable
from mtut.datasets.parts import PartsExample, Truth
