"""MME: a gate on random walks picks an expert for each mesh, and an agent balances the losses that train them."""

from mtut.mme.gate import WalkGate
from mtut.mme.mixture import Mixture
