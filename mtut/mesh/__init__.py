"""Triangle meshes in NumPy: the `Mesh` type, files, repair and a few analytic shapes."""

from mtut.mesh.core import Mesh
from mtut.mesh.io.files import SUFFIXES, info, load, read, write_obj
from mtut.mesh.pose import normalise, random_rotation
from mtut.mesh.repair import repair, weld
from mtut.mesh.winding import orient
