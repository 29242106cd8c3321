"""NGD-Transformer: geodesic patches as tokens, placed by their distances to navigation vertices."""

from mtut.ngd.network import NGDTransformer
