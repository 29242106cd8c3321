"""mtut: deep learning on triangle meshes, written to be read.

Shapes in docstrings use one legend: V vertices, E edges, F faces, P neighbour pairs, B meshes in a batch,
C classes and d channels.
"""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__version__ = "0.1.0"
ON_COMMAND_LINE = ContextVar("on the command line", default=False)
warnings.filterwarnings("ignore", "`torch.jit.script` is")  # torch-geometric calls it on import; mtut never does


class MtutError(ValueError):
    """A fault in the user's input. Its message is one line that names the file or setting, and the cause."""


def option(name: str, value: object = True) -> str:
    """An option as the user would type it, for a message: `--keep-size` in a shell, and `keep_size=True` in Python."""
    if ON_COMMAND_LINE.get():
        return f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")
    return f"load_dataset(..., {name}={value!r})" if name in ("labels", "group") else f"{name}={value!r}"


def check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if value not in tuple(choices):
        raise MtutError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Put the name of a file, or other source, in front of any `MtutError` or `OSError` that the block raises."""
    try:
        yield
    except MtutError as error:
        raise MtutError(f"{source}: {error}") from error
    except OSError as error:
        raise MtutError(f"{source}: {error.strerror or error}") from error
