"""Pictures of meshes, for notebooks and for exported predictions."""

from mtut.plot.viewer import label_colours, panels, show
