import io
import tarfile
import threading
import zipfile
from contextlib import nullcontext
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import py7zr
import pytest
from tqdm import tqdm

from mtut import MtutError
from mtut.datasets import Unavailable
from mtut.datasets.download import Archive, ensure_unpacked, hash_of

FILES = {f"pets/{name}/a.obj": np.random.default_rng(0).bytes(100_000) for name in ("cat", "dog")}


def tar(files=FILES, mode="w:gz", link=None):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        if link:
            member = tarfile.TarInfo("pets/link")
            member.type, member.linkname = tarfile.SYMTYPE, link
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zipped(files=FILES):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def seven_zipped():
    with py7zr.SevenZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in FILES.items():
            archive.writestr(content, name)
    return buffer.getvalue()


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("MTUT_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("MTUT_MIRROR")
    monkeypatch.setattr("mtut.datasets.download.PAUSES", (0, 0, 0))
    return tmp_path / "data"


@pytest.fixture
def server(home):
    """A loopback server of `server.pages`. `server.pets` is an archive whose official address is on it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            if self.path not in host.pages:
                return self.send_error(404)
            mishap = host.mishaps.pop(0) if host.mishaps else None
            if isinstance(mishap, int):
                return self.send_error(mishap)
            self.send_response(200)
            self.send_header("Content-Length", str(len(host.pages[self.path]) + host.missing))
            self.end_headers()
            self.wfile.write(host.pages[self.path][: 1000 if mishap == "cut" else None])

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        host.pages, host.asked, host.missing, host.url = {}, [], 0, f"http://127.0.0.1:{host.server_port}"
        host.mishaps = []  # a status or "cut" for each of the next requests
        host.pets = Archive("pets", [f"{host.url}/official"], meshes=2)
        threading.Thread(target=host.serve_forever, args=[0.01]).start()
        yield host
        host.shutdown()


@pytest.mark.parametrize(
    "content",
    [tar(), tar(mode="w:xz"), seven_zipped(), zipped(FILES | {"__MACOSX/._a.obj": b""})],
    ids=["gz", "xz", "7z", "zip"],
)
def test_downloads_once(server, home, content):
    server.pages["/official"] = content
    assert (ensure_unpacked(server.pets) / "cat/a.obj").read_bytes() == FILES["pets/cat/a.obj"]
    assert ensure_unpacked(server.pets) == home / "pets"
    assert server.asked == ["/official"]
    assert [path.name for path in home.iterdir()] == ["pets"]


def test_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr(
        "mtut.progress.tqdm", lambda *a, **options: tqdm(*a, **options | {"delay": 0, "disable": False})
    )
    server.pages["/official"] = tar()
    ensure_unpacked(server.pets)
    assert "downloading official" in capsys.readouterr().err


FAILURES = {
    "answered 404": (None, 0),
    "web page": (b"<html>Please sign in</html>", 0),
    "broke off": (tar()[:100_000], 100_000),
    "cut off or damaged": (tar()[:150_000], 0),
    "cut off": (zipped()[:150_000], 0),
    "is cut off or": (seven_zipped()[:50_000], 0),
    "holds 1 meshes where 2": (tar({"pets/cat/a.obj": b""}), 0),
    "outside its folder": (tar(FILES | {"../../../escaped": b""}), 0),
    "write outside": (tar(FILES | {"pets/link/escaped": b""}, link="../../../.."), 0),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_tells_the_manual_route_and_leaves_nothing(server, home, cause):
    content, server.missing = FAILURES[cause]
    server.pages = {"/official": content} if content else {}
    with pytest.raises(Unavailable, match=f"{cause}.*by hand, download {server.url}/official into"):
        ensure_unpacked(server.pets)
    assert list(home.parent.rglob("*")) == [home]
    server.pages, server.missing = {"/official": tar()}, 0
    assert ensure_unpacked(server.pets).is_dir()


def test_a_zip_cannot_write_outside(server, home):
    server.pages["/official"] = zipped(FILES | {"../../../escaped": b""})
    folder = ensure_unpacked(server.pets)
    assert list(home.parent.rglob("escaped")) == [folder / "escaped"]


def test_an_interrupt_leaves_nothing(server, home, monkeypatch):
    def interrupt(bar, amount):
        raise KeyboardInterrupt

    monkeypatch.setattr(tqdm, "update", interrupt)
    server.pages["/official"] = tar()
    with pytest.raises(KeyboardInterrupt, match="interrupted.*by hand"):
        ensure_unpacked(server.pets)
    assert not list(home.iterdir())


def test_the_manual_route_works(server, home):
    (home / "pets.tar.gz").write_bytes(tar())
    assert (ensure_unpacked(server.pets) / "dog").is_dir()
    assert not server.asked


def test_a_mirror_url_replaces_the_official_address(server, monkeypatch):
    monkeypatch.setenv("MTUT_MIRROR", f"{server.url}/mirror/")
    server.pages = {"/official": tar()}
    with pytest.raises(Unavailable, match="404"):
        ensure_unpacked(server.pets)
    server.pages["/mirror/pets.zip"] = zipped()
    assert (ensure_unpacked(server.pets) / "dog").is_dir()
    assert "/official" not in server.asked


def test_an_empty_mirror_folder_means_offline(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MTUT_MIRROR", str(tmp_path))
    with pytest.raises(Unavailable, match="holds no archive"):
        ensure_unpacked(server.pets)
    (tmp_path / "pets.tar.bz2").write_bytes(tar(mode="w:bz2"))
    assert (ensure_unpacked(server.pets) / "dog").is_dir()
    assert not server.asked


def test_a_folder_that_lost_a_mesh_is_noticed(server):
    server.pages["/official"] = tar()
    (ensure_unpacked(server.pets) / "cat/a.obj").unlink()
    with pytest.raises(MtutError, match="1 meshes where 2"):
        ensure_unpacked(server.pets)


@pytest.mark.parametrize("mishaps", [[503], ["cut"], [429, "cut", 502]])
def test_a_passing_failure_is_tried_again(server, mishaps):
    server.pages["/official"], server.mishaps = tar(), list(mishaps)
    assert (ensure_unpacked(server.pets) / "cat/a.obj").read_bytes() == FILES["pets/cat/a.obj"]
    assert len(server.asked) == len(mishaps) + 1


@pytest.mark.parametrize(("status", "requests"), [(503, 4), (403, 1)])
def test_a_lasting_failure_ends(server, status, requests):
    server.pages["/official"], server.mishaps = tar(), [status] * 9
    with pytest.raises(Unavailable, match=f"answered {status}"):
        ensure_unpacked(server.pets)
    assert len(server.asked) == requests


def test_each_address_is_tried_in_turn_and_all_are_named(server):
    paths = ["/gone", "/page", "/moved"]
    pets = replace(server.pets, urls=[server.url + path for path in paths])
    server.pages["/page"] = b"<html>This has moved</html>"
    with pytest.raises(Unavailable, match="404.*web page.*download .*/gone or .*/page or .*/moved into"):
        ensure_unpacked(pets)
    server.pages["/moved"] = tar()
    assert (ensure_unpacked(pets) / "dog").is_dir()
    assert server.asked == 2 * paths


@pytest.mark.parametrize(
    ("cat", "dog", "is_right"),
    [(b"v 1\r\n", b"v 2\r\n", True), (b"v 1\n", b"v 3\n", False), (b"v 2\n", b"v 1\n", False)],
)
def test_the_hash_sees_a_changed_or_swapped_mesh_but_not_line_endings(server, home, tmp_path, cat, dog, is_right):
    for name, content in {"cat": b"v 1\n", "dog": b"v 2\n"}.items():
        (tmp_path / "known" / name).mkdir(parents=True)
        (tmp_path / "known" / name / "a.obj").write_bytes(content)
    pets = replace(server.pets, hash=hash_of(tmp_path / "known"))
    server.pages["/official"] = zipped({"x/cat/a.obj": cat, "x/dog/a.obj": dog, "x/README": b"hello"})
    with nullcontext() if is_right else pytest.raises(Unavailable, match="not the known ones"):
        ensure_unpacked(pets)
    assert (home / "pets").exists() == is_right
