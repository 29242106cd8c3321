"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mtut import MtutError, prefix_errors

MAX_BYTES, TITLE_ROWS, DELIMITERS = 100_000_000, 50, ",;\t"
Columns = dict[str, tuple[str, ...]]  # each column's name, and its other names


def read_text(file: Path) -> str:
    """A text file in UTF-8, UTF-16 or a Western code page."""
    import ftfy  # slow to import

    if file.stat().st_size > MAX_BYTES:
        raise MtutError(f"it is over the limit of {MAX_BYTES / 1e6:.0f} MB")
    try:
        return ftfy.guess_bytes(file.read_bytes())[0].removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise MtutError(f"its text is cut off or damaged ({error.reason})") from error


def read_table(file: Path, columns: Columns, needed: int) -> tuple[dict[int, dict[str, str]], dict[str, str]]:
    """The rows below the header, by line number and heading; and the heading of each of the `columns` that it has.

    The header is the row that names most of the `columns`, and it must name the first `needed`. Cells may be divided
    by commas, semicolons or tabs. A row with nothing in any of the `columns` is skipped.
    """
    with prefix_errors(file):
        if file.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise MtutError("this is neither a folder nor a CSV; save a spreadsheet as CSV")
        text = read_text(file)
        delimiter, start, header = _find_header(text, columns, needed)
        headings = _match_columns(header, columns)
        rows = {line: _row(cells, header, line) for line, cells in _lines(text, delimiter) if line > start}
        return {line: row for line, row in rows.items() if any(row[name] for name in headings.values())}, headings


def simplified(heading: str) -> str:
    """In lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def _find_header(text: str, columns: Columns, needed: int) -> tuple[str, int, list[str]]:
    """The delimiter, the line and the cells of the best header. Of equally good ones, the first is best."""
    candidates = []
    for delimiter in DELIMITERS:
        for line, cells in islice(_lines(text, delimiter), TITLE_ROWS):
            header = [cell.strip() for cell in cells]
            found = _match_columns(header, columns)
            if found.keys() >= set(list(columns)[:needed]):
                candidates.append(((len(found), -line, len(header)), (delimiter, line, header)))
    if not candidates:
        raise MtutError(f"there is no header row; it must name the columns {' and '.join(list(columns)[:2])}")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise MtutError(f"line {reader.line_num}: {error}") from error


def _match_columns(header: list[str], columns: Columns) -> dict[str, str]:
    """The heading of each column that the header has. A column's own name is preferred to its other names."""
    words, headings = [simplified(cell) for cell in header], {}
    for name, others in columns.items():
        if word := next((word for word in (name, *others) if word in words), None):
            if words.count(word) > 1:
                raise MtutError(f"two columns are called {word}")
            headings[name] = header[words.index(word)]
    return headings


def _row(cells: list[str], header: list[str], line: int) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise MtutError(f"line {line} has more cells than the header; put quotes round a name that holds a comma")
    cells = [cell.strip() for cell in cells] + [""] * len(header)
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}
