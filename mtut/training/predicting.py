"""What a run says of a user's files, one at a time, so that a bad one costs only its own result."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtut import MtutError
from mtut.datasets import Example
from mtut.datasets.folders import visible_files
from mtut.mesh import SUFFIXES, Mesh
from mtut.progress import progress
from mtut.training.inputs import Source, opened, prepare_opened

if TYPE_CHECKING:
    from mtut.plot.export import Exporter
    from mtut.training.runs import Run

Folder = str | Path | None
Result = dict[str, Any]


def prediction(run: "Run", source: Source, exporter: "Exporter | None" = None) -> Result:
    """See `Run.predict`."""
    (mesh, file), segment = opened(source), run.model.task.segment
    confidence, label = run.infer([prepare_opened(run.model, mesh, file)]).softmax(dim=1).max(dim=1)
    strange = run.familiar and run.familiar.strangeness(mesh, 0 if segment else int(label)) > 1
    if segment:
        result: Result = {"file": file, "labels": label.tolist(), "parts": run.classes}
    else:
        result = {"file": file, "label": run.classes[int(label)], "confidence": 0.0 if strange else float(confidence)}
    result["unfamiliar"] = strange
    return result | {"written": exporter.write(result)} if exporter else result


def predictions(run: "Run", sources: Iterable[Source], out: Folder = None, overwrite: bool = False) -> Iterator[Result]:
    """A result, or {"file", "error"}, for each source. A folder stands for the meshes below it."""
    listed = [file for source in sources for file in _expanded(source, out)]
    exporter = exporter_for(run, listed, out, overwrite)
    for source in progress(listed, "predicting"):
        try:
            yield prediction(run, source, exporter)
        except MtutError as error:
            yield {"file": _file_of(source), "error": str(error)}
        except (OSError, RuntimeError, ValueError, MemoryError) as error:  # a full disk, or a geometry library's fault
            yield {"file": _file_of(source), "error": f"{_file_of(source)}: {error!r}"}


def exporter_for(run: "Run", sources: list[Source], out: Folder, overwrite: bool) -> "Exporter | None":
    if out is None:
        return None
    from mtut.plot.export import Exporter  # Matplotlib is slow to import

    if any(isinstance(source, Mesh) for source in sources):
        raise MtutError("`out` names its files after the inputs, so it needs files, not meshes")
    return Exporter(out, [Path(str(_file_of(source))).expanduser() for source in sources], run.classes, overwrite)


def _expanded(source: Source, out: Folder) -> list[Source]:
    """A folder's meshes, but for what an earlier call has written into `out`."""
    if not (isinstance(source, str | Path) and (folder := Path(source).expanduser()).is_dir()):
        return [source]
    written = Path(out).expanduser().resolve() if out else None
    files = [file for file in visible_files(folder) if file.suffix.lower() in SUFFIXES]
    return [f for f in files if "_predicted" not in f.stem or f.parent.resolve() != written] or [source]


def _file_of(source: Source) -> str | None:
    return None if isinstance(source, Mesh) else str(source.path if isinstance(source, Example) else source)
