"""The body of a PLY or OFF file: tables of known length, whose rows hold numbers and counted lists."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mtut import MtutError

Tables = dict[str, dict]  # each element's columns. A list column is its items end to end, and each row's length


@dataclass
class Element:
    """A table that the header declares. A property has one type, or a list's count type and item type."""

    name: str
    rows: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)


def read_lines(text: str, elements: list[Element], parse: Callable[[list[str]], Tables]) -> Tables:
    """Text that has a row on each line, which `parse` reads quickly; failing that, text with free line breaks."""
    lines = list(filter(str.strip, text.split("\n")))
    try:
        if len(lines) != (promised := sum(element.rows for element in elements)):
            numbers = sum(element.rows * (4 if element.name == "face" else 3) for element in elements)  # at least
            cause = "cut off" if len(lines) < promised or len(text.split()) < numbers else "longer than its header says"
            raise MtutError(f"the file is {cause}: {len(lines)} lines for {promised} rows")
        return parse(lines)
    except (ValueError, IndexError):
        with suppress(ValueError):
            return read_words(text, elements)
        raise


def read_words(text: str, elements: list[Element]) -> Tables:
    """Text with line breaks anywhere. Once parsed, it is a binary body in which every number is a double."""
    body = np.fromstring(text, sep=" ").tobytes()
    doubles = [Element(element.name, element.rows) for element in elements]
    for element, double in zip(elements, doubles, strict=True):
        double.properties = {name: [np.dtype(float)] * len(types) for name, types in element.properties.items()}
    return read_binary(body, doubles, exact=True)


def read_binary(body: bytes, elements: list[Element], exact: bool = False) -> Tables:
    """Packed rows. If `exact`, nothing may follow the last."""
    tables: Tables = {}
    offset = 0
    for element in elements:
        runs, left, reach = [], element.rows, element.rows
        while left:  # read rows in runs whose lists are as long as those of the run's first row
            layout = _row_layout(body, offset, element)
            run = np.frombuffer(body, layout, min(left, reach, (len(body) - offset) // layout.itemsize), offset)
            for count in (f"{name} count" for name, types in element.properties.items() if len(types) == 2):
                run = run[: np.append(run[count] == run[count][0], False).argmin()]
            runs.append(run)
            offset, left, reach = offset + run.nbytes, left - len(run), 2 * len(run)
        for name, types in element.properties.items() if runs else ():
            column = np.concatenate([run[name].ravel() for run in runs])
            sizes = np.concatenate([run[f"{name} count"] for run in runs]) if len(types) == 2 else None
            tables.setdefault(element.name, {})[name] = column if sizes is None else (column, sizes)
    if exact and offset < len(body):
        raise MtutError("the file is longer than its header says")
    return tables


def _row_layout(body: bytes, offset: int, element: Element) -> np.dtype:
    """The record type of the row that starts at `offset`."""
    fields: list[tuple] = []
    for name, types in element.properties.items():
        shape = []
        if len(types) == 2 and offset + types[0].itemsize <= len(body):
            shape = [int(np.frombuffer(body, types[0], 1, offset)[0])]
            fields.append((f"{name} count", types[0]))
            offset += types[0].itemsize
        elif len(types) == 2:
            raise MtutError("the file is cut off")
        fields.append((name, types[-1], tuple(shape)))
        offset += types[-1].itemsize * (shape[0] if shape else 1)
    if offset > len(body):
        raise MtutError("the file is cut off")
    return np.dtype(fields)
