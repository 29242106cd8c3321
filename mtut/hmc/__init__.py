"""HMC: higher-order attention on a mesh's combinatorial complex (Hajij et al. 2023)."""

from mtut.hmc.attention import CrossRankAttention, SameRankAttention
from mtut.hmc.complex import NEIGHBOURHOODS, Complex, lift
from mtut.hmc.layer import HMCLayer
from mtut.hmc.network import HMC
from mtut.mesh.features import cell_features, log_scaled
