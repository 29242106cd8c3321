"""Triangle meshes in NumPy: the `Mesh` type, files, repair and a few analytic shapes."""

from mtut.mesh.core import NEXT, PREVIOUS, Mesh, connected, sum_rows
from mtut.mesh.io.files import MAX_FACES, SUFFIXES, info, load, read, write_obj
from mtut.mesh.pose import normalise, perturbed_pose, random_rotation
from mtut.mesh.repair import remove_debris, repair, weld
from mtut.mesh.winding import orient
