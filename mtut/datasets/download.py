"""Get an archive and unpack it. A data set's folder appears whole and checked, or not at all."""

import lzma
import tarfile
import time
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mtut import MtutError, config
from mtut.datasets.folders import mesh_files
from mtut.progress import progress
from mtut.storage import atomic_path, digest

SUFFIXES = (".tar.xz", ".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar", ".7z")
PAUSES = (1, 3, 9)  # seconds
DAMAGED = tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError


class Unavailable(MtutError):
    """A data set is not on this machine, and could not be downloaded."""


@dataclass(frozen=True)
class Archive:
    """`name` is the archive's name without its suffix. It is checked by its count of meshes, and their `hash_of`."""

    name: str
    urls: Sequence[str]
    meshes: int
    hash: str | None = None  # None where we have no whole copy

    @property
    def folder(self) -> Path:
        return config.data_folder() / self.name


def ensure_unpacked(archive: Archive) -> Path:
    """The archive's folder. If need be it is made, from the first of the `_sources` that gives the right meshes."""
    if archive.folder.exists():
        if (found := len(mesh_files(archive.folder))) != archive.meshes:
            advice = "move this folder away, and it will be fetched again"
            raise MtutError(f"{archive.folder}: {found} meshes where {archive.meshes} belong; {advice}")
        return archive.folder
    by_hand = f"To get it by hand, download {' or '.join(archive.urls)} into {config.data_folder()} and try again."
    causes = []
    for source in _sources(archive):
        try:
            with atomic_path(archive.folder) as draft:
                scratch = draft.with_name("contents")
                _unpack(source if isinstance(source, Path) else _download(source, draft.with_name("download")), scratch)
                top = [path for path in scratch.glob("[!.]*") if path.name != "__MACOSX"]
                (top[0] if len(top) == 1 and top[0].is_dir() else scratch).rename(draft)
                if (found := len(mesh_files(draft))) != archive.meshes:
                    raise MtutError(f"the archive holds {found} meshes where {archive.meshes} belong")
                if archive.hash and hash_of(draft) != archive.hash:
                    raise MtutError(f"its meshes are not the known ones (to use them, unpack it as {archive.folder})")
            return archive.folder
        except (MtutError, OSError) as error:
            causes.append(str(error))
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"the download of {archive.name} was interrupted. {by_hand}") from None
    cause = "; ".join(dict.fromkeys(causes)) or f"MTUT_MIRROR ({config.mirror()}) holds no archive of that name"
    raise Unavailable(f"cannot get {archive.name}: {cause}. {by_hand}")


def hash_of(folder: Path) -> str:
    """A hash of the paths and contents of the meshes below a folder, whatever their line endings."""
    files = {file.relative_to(folder).as_posix(): file for file in mesh_files(folder)}
    return digest({name: digest(file.read_bytes().replace(b"\r", b"")) for name, file in files.items()})


def _sources(archive: Archive) -> list[Path | str]:
    """Archives in the data folder; then those of the mirror or, only with no mirror, the official addresses."""
    names, mirror = [archive.name + suffix for suffix in SUFFIXES], config.mirror() or ""
    folders, urls = [config.data_folder()], [] if mirror else list(archive.urls)
    if urlparse(mirror).scheme in ("http", "https"):
        urls = [f"{mirror.rstrip('/')}/{name}" for name in names]
    elif mirror:
        folders.append(Path(url2pathname(urlparse(mirror).path) if mirror.startswith("file:") else mirror).expanduser())
    return [*(folder / name for folder in folders for name in names if (folder / name).is_file()), *urls]


def _download(url: str, target: Path, attempt: int = 0) -> Path:
    """Save a file. If the server is busy or the connection breaks, try again after each of the `PAUSES`."""
    import requests  # slow to import, and needed only here

    address = urlparse(url)
    try:
        with requests.get(url, stream=True, timeout=30) as response, target.open("wb") as file:
            response.raise_for_status()
            size = int(response.headers.get("content-length", 0))
            with progress(None, f"downloading {Path(address.path).name}", total=size, unit="B", unit_scale=True) as bar:
                for chunk in response.iter_content(1 << 16):
                    bar.update(file.write(chunk))
        return target
    except requests.RequestException as error:
        status = getattr(error.response, "status_code", None)
        if attempt == len(PAUSES) or status not in (None, 408, 429, 500, 502, 503, 504):
            cause = f"answered {status}" if status else f"could not be reached, or broke off ({type(error).__name__})"
            raise MtutError(f"{address.hostname} {cause}") from error
    time.sleep(PAUSES[attempt])
    return _download(url, target, attempt + 1)


def _unpack(file: Path, folder: Path) -> None:
    """Tell the format from the content. No member can land outside `folder`."""
    import py7zr  # slow to import, and needed only here

    try:
        if tarfile.is_tarfile(file):
            with tarfile.open(file) as tar:
                tar.extractall(folder, progress(iter(tar), "unpacking", unit=" files"), filter="data")
        else:
            with (py7zr.SevenZipFile if py7zr.is_7zfile(file) else zipfile.ZipFile)(file) as archive:
                archive.extractall(folder)
    except tarfile.FilterError as error:
        raise MtutError(f"{file.name} tries to write outside its folder") from error
    except (*DAMAGED, py7zr.exceptions.ArchiveError) as error:
        raise MtutError(f"{file.name} is cut off or damaged, or is a web page") from error
