"""Open a mesh file of any supported format, or say in one line why not."""

import re
from pathlib import Path

import numpy as np

from mtut import MtutError, prefix_errors
from mtut.mesh.core import Mesh
from mtut.mesh.io.formats import read_obj, read_stl
from mtut.mesh.io.off import read_off
from mtut.mesh.io.ply import read_ply
from mtut.mesh.repair import close_seams, drop_repeated_faces, repair, weld
from mtut.mesh.winding import orient

READERS = {".obj": read_obj, ".off": read_off, ".ply": read_ply, ".stl": read_stl}
SUFFIXES = (*READERS, ".glb", ".gltf")
MAX_BYTES = 500_000_000
MAX_FACES = 2_000_000  # of a model's input


def read(path: str | Path, max_faces: int | None = None) -> Mesh:
    """The file's own vertices and faces, with polygons cut into triangles and nothing repaired."""
    path = Path(path).expanduser()
    with prefix_errors(path):
        size = path.stat().st_size
        if path.is_dir():
            raise MtutError("this is a folder, not a mesh file")
        if path.suffix.lower() not in SUFFIXES:
            raise MtutError(f"not a mesh format that mtut reads ({', '.join(SUFFIXES)})")
        if not size:
            raise MtutError("the file is empty")
        if size > MAX_BYTES:
            raise MtutError(f"{size / 1e6:.0f} MB is over the limit of {MAX_BYTES / 1e6:.0f} MB")
        content = path.read_bytes()
        try:
            if max_faces:  # before the slow part, and again once polygons are triangles
                check_size(_least_faces(content, path.suffix.lower()), max_faces)
            if path.suffix.lower() in READERS:
                mesh = READERS[path.suffix.lower()](content)
            else:
                from mtut.mesh.io.gltf import read_gltf  # slow to import

                mesh = read_gltf(content, path.parent)
            check_size(len(mesh.faces), max_faces)
            return mesh
        except (MtutError, OSError):
            raise
        except Exception as error:  # a damaged file can fail a parser in any number of ways
            raise MtutError(f"not valid {path.suffix[1:].upper()} ({error!r})") from error


def check_size(faces: int, max_faces: int | None) -> None:
    if max_faces and faces > max_faces:
        raise MtutError(f"{faces:,} faces is over the limit of {max_faces:,}: simplify it first")


def _least_faces(content: bytes, suffix: str) -> int:
    """How many faces a file has at least, without parsing it."""
    if suffix == ".stl" and (count := int.from_bytes(content[80:84], "little")) == (len(content) - 84) // 50:
        return count
    if suffix in (".obj", ".stl"):
        return content.count(b"\nf " if suffix == ".obj" else b"endfacet")
    declared = re.search(rb"(?m)^(?:element face|\w*OFF\s*\d+)\s+(\d+)", content[:10_000])
    return int(declared[1]) if declared else 0


def load(path: str | Path, max_faces: int | None = None) -> Mesh:
    """Read a file and repair it. Positions and units stay as they are."""
    mesh = read(path, max_faces)
    with prefix_errors(path):
        mesh = repair(mesh)
        if not mesh.areas.any():
            raise MtutError("every face has zero area")
    return mesh


def info(path: str | Path) -> dict[str, int | float | bool | str]:
    """Count what a file holds after exact welding, and what the rest of `repair` changes."""
    raw = read(path)
    with prefix_errors(path):
        mesh = weld(raw)
    single = drop_repeated_faces(mesh)
    sealed = drop_repeated_faces(close_seams(single))
    return {
        "file": str(path),
        "vertices": len(mesh.vertices),
        "faces": len(mesh.faces),
        "components": int(mesh.components.max()) + 1,
        "edges": len(mesh.edges),
        "boundary_edges": int((mesh.edge_degrees == 1).sum()),
        "non_manifold_edges": int((mesh.edge_degrees > 2).sum()),
        "zero_area_faces": int((mesh.areas == 0).sum()),
        "area": float(single.areas.sum()),
        "file_vertices": len(raw.vertices),
        "file_faces": len(raw.stand_in),
        "repeated_faces": len(mesh.faces) - len(single.faces),
        "seam_vertices": len(single.vertices) - len(sealed.vertices),
        "flipped_faces": int((orient(sealed).faces != sealed.faces).any(axis=1).sum()),
        "watertight_after_repair": bool((sealed.edge_degrees == 2).all()),
    }


def write_obj(path: str | Path, mesh: Mesh) -> None:
    """Save a mesh as OBJ, without loss."""
    with open(path, "w") as file:
        np.savetxt(file, mesh.vertices, fmt="v %.17g %.17g %.17g")
        np.savetxt(file, mesh.faces + 1, fmt="f %d %d %d")
