"""Tables as spreadsheets save them."""

import csv
import io
import re
from pathlib import Path

import charset_normalizer

from mtut import MtutError
from mtut.mesh.files import blaming

MAX_BYTES = 100_000_000
Columns = dict[str, tuple[str, ...]]  # each column's name, and its other names


def text_of(file: Path) -> str:
    if file.stat().st_size > MAX_BYTES:
        raise MtutError(f"it is over the limit of {MAX_BYTES / 1e6:.0f} MB")
    encodings = ["utf_8", "utf_16", "cp1252"]
    if (text := charset_normalizer.from_path(file, cp_isolation=encodings, threshold=1).best()) is None:
        raise MtutError("it is not text: save it as UTF-8")
    return str(text)


def read_sheet(file: Path, columns: Columns, needed: int) -> dict[int, dict[str, str]]:
    """The rows below the header, by line number. The header is the first row with the first `needed` columns.

    Cells may be divided by commas, semicolons or tabs. Other columns, and empty rows, are passed over.
    """
    with blaming(file):
        if file.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise MtutError("this is neither a folder nor a CSV; save a spreadsheet as CSV")
        text = text_of(file)
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
            try:
                for cells in reader:
                    header = _header(cells, columns)
                    if all(name in header for name in list(columns)[:needed]):
                        rows = [(reader.line_num, _row(cells, header, reader.line_num)) for cells in reader]
                        return {line: row for line, row in rows if any(row.values())}
            except csv.Error as error:
                raise MtutError(f"line {reader.line_num}: {error}") from error
        raise MtutError(f"there is no header row; it must name the columns {' and '.join(list(columns)[:2])}")


def _header(cells: list[str], columns: Columns) -> list[str]:
    """Each cell's column, or "". A column's own name goes before its other names."""
    words, header = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells], [""] * len(cells)
    for name, others in columns.items():
        if word := next((word for word in (name, *others) if word in words), None):
            if words.count(word) > 1:
                raise MtutError(f"two columns are called {word}")
            header[words.index(word)] = name
    return header


def _row(cells: list[str], header: list[str], line: int) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise MtutError(f"line {line} has more cells than the header; put quotes round a name that holds a comma")
    cells = [cell.strip() for cell in cells] + [""] * len(header)
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}
