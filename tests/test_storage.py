import csv
import signal
import subprocess
import sys

import pytest

from mtut.storage import csv_bytes

WRITER = """
import os, pathlib, signal, sys
from mtut import storage
write = pathlib.Path.write_bytes
def half(path, content):
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[2] == "die":
    pathlib.Path.write_bytes = half
for _ in range(300):
    storage.write_bytes(pathlib.Path(sys.argv[1]), sys.argv[2].encode() * 100_000)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_cache_entry_is_whole_while_two_processes_write_it_and_a_third_is_killed(tmp_path):
    entry = tmp_path / "entry"
    entry.write_bytes(b"a" * 100_000)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, entry, word]) for word in ("a", "b", "die")]
    while True:
        done = all(writer.poll() is not None for writer in writers)
        assert entry.read_bytes() in (b"a" * 100_000, b"b" * 100_000)
        if done:
            break
    assert [writer.returncode for writer in writers] == [0, 0, -signal.SIGKILL]


def test_text_stays_text_in_a_spreadsheet():
    risky = ["=1+1", " +a", "-x", "@SUM(A1)", "\tx", "007", "1-2", "3/4", "1e5", "1.10", "12345678901234567"]
    plain = ["molar", "12", "0", "1K73_B.off", 'a "b", c', "Zähne"]
    content = csv_bytes([{"text": text, "=n": -1.5} for text in risky + plain])
    heading, *rows = csv.reader(content.decode("utf-8-sig").splitlines())
    assert content.startswith(b"\xef\xbb\xbf") and heading == ["text", "'=n"]
    assert rows == [[text, "-1.5"] for text in [*(f"'{text}" for text in risky), *plain]]
