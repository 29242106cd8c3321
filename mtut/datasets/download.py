"""Get an archive and unpack it. A data set's folder appears whole and checked, or not at all."""

import lzma
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mtut import MtutError, config
from mtut.datasets.folders import mesh_files
from mtut.progress import progress
from mtut.storage import atomic_path

SUFFIXES = (".tar.xz", ".tar.gz", ".zip", ".tgz", ".tar.bz2", ".tar", ".7z")
DAMAGED = tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError


class Unavailable(MtutError):
    """A data set is not on this machine, and could not be downloaded."""


@dataclass(frozen=True)
class Archive:
    """`name` is the archive's name without its suffix. It is checked by its count of meshes."""

    name: str
    url: str
    meshes: int

    @property
    def folder(self) -> Path:
        return config.data_folder() / self.name


def ensure_unpacked(archive: Archive) -> Path:
    """The archive's folder, downloading it first if need be."""
    if archive.folder.exists():
        if (found := len(mesh_files(archive.folder))) != archive.meshes:
            advice = "move this folder away, and it will be fetched again"
            raise MtutError(f"{archive.folder}: {found} meshes where {archive.meshes} belong; {advice}")
        return archive.folder
    by_hand = f"To get it by hand, download {archive.url} into {config.data_folder()} and try again."
    try:
        with atomic_path(archive.folder) as draft:
            scratch = draft.with_name("contents")
            _unpack(_obtain(archive, draft.with_name("the download")), scratch)
            top = [path for path in scratch.glob("[!.]*") if path.name != "__MACOSX"]
            (top[0] if len(top) == 1 and top[0].is_dir() else scratch).rename(draft)
            if (found := len(mesh_files(draft))) != archive.meshes:
                raise MtutError(f"the archive holds {found} meshes where {archive.meshes} belong")
    except (MtutError, OSError) as error:
        raise Unavailable(f"cannot get {archive.name}: {error}. {by_hand}") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"the download of {archive.name} was interrupted. {by_hand}") from None
    return archive.folder


def _obtain(archive: Archive, download: Path) -> Path:
    """The archive from the data folder, else the mirror, else (only with no mirror) its official address."""
    names, mirror = [archive.name + suffix for suffix in SUFFIXES], config.mirror()
    online = mirror is not None and urlparse(mirror).scheme in ("http", "https")
    folders = [config.data_folder()]
    if mirror and not online:
        folders.append(Path(url2pathname(urlparse(mirror).path) if mirror.startswith("file:") else mirror))
    for path in (folder.expanduser() / name for folder in folders for name in names):
        if path.is_file():
            return path
    if mirror and not online:
        raise MtutError(f"MTUT_MIRROR ({mirror}) holds no archive of that name")
    _download([f"{mirror.rstrip('/')}/{name}" for name in names] if mirror else [archive.url], download)
    return download


def _download(urls: list[str], target: Path) -> None:
    """Save the first of `urls` that the server has."""
    import pooch  # slow to import, and needed only here
    import requests

    for url in urls:
        try:
            name = Path(urlparse(url).path).name
            with progress(None, f"downloading {name}", total=1, unit="B", unit_scale=True) as bar:
                return pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16)(url, target, None)
        except requests.HTTPError as error:
            status = error.response.status_code  # type: ignore[union-attr]
            if url == urls[-1] or status not in (403, 404):
                raise MtutError(f"{urlparse(url).hostname} answered {status}") from error
        except requests.RequestException as error:
            cause = type(error).__name__
            raise MtutError(f"the connection to {urlparse(url).hostname} failed or broke off ({cause})") from error


def _unpack(file: Path, folder: Path) -> None:
    """Tell the format from the content. No member can land outside `folder`."""
    import py7zr  # slow to import, and needed only here

    folder.mkdir()
    try:
        if tarfile.is_tarfile(file):
            with tarfile.open(file) as tar:
                tar.extractall(folder, progress(iter(tar), "unpacking", unit=" files"), filter="data")
        elif py7zr.is_7zfile(file):
            with py7zr.SevenZipFile(file) as seven:  # it refuses paths and links that lead outside
                seven.extractall(folder)
        elif zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:  # zipfile itself drops ".." and leading slashes
                archive.extractall(folder, progress(archive.namelist(), "unpacking", unit=" files"))
        else:
            raise MtutError(f"{file.name} is not an archive (it may be a web page, or cut off)")
    except tarfile.FilterError as error:
        raise MtutError(f"{file.name} tries to write outside its folder") from error
    except (*DAMAGED, py7zr.exceptions.ArchiveError) as error:
        raise MtutError(f"{file.name} is cut off or damaged") from error
