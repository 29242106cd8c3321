"""The `mtut` command. Each subcommand is a thin call, and imports what it needs so that `--help` is quick."""

import gc
import inspect
import json
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
import typer.core

from mtut import ON_COMMAND_LINE, MtutError, config
from mtut.registry import MIXTURE, NETWORKS

app = typer.Typer(
    help="Deep learning on triangle meshes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
MODEL_NAMES = f"{', '.join(NETWORKS)} or {MIXTURE}"
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder, or shipped weights: hmc-shrec11.")]
Data = Annotated[str, typer.Option(help="A name such as toy, toy-parts, shrec11 or coseg-vases; a folder; or a CSV.")]
Labels = Annotated[str | None, typer.Option(help="Where parts are: files, properties, colours, groups or materials.")]
Group = Annotated[str | None, typer.Option(help="The CSV's column of subjects, if that is not plain, or none.")]
Preset = Annotated[str | None, typer.Option(help="smoke, laptop or paper. Default: MTUT_PRESET, else laptop.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="OBJ, OFF, PLY, STL or glTF files, or folders.")]
TEXTS = ("encoding", "features")  # settings for which "none" is a choice


@app.callback()
def around_every_command(context: typer.Context) -> None:
    context.with_resource(_as_a_command(resumes=context.invoked_subcommand in ("train", "reproduce")))


@contextmanager
def _as_a_command(resumes: bool) -> Iterator[None]:
    """Spell options as flags in messages, and end an interrupt with one line."""
    token = ON_COMMAND_LINE.set(True)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        advice = "interrupted; repeat the command to resume" if resumes else "interrupted"
        print(f"mtut: {str(interrupt) or advice}", file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        ON_COMMAND_LINE.reset(token)


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete it. It is remade as needed.")] = False) -> None:
    """Show the size of the cache of prepared meshes."""
    folder = config.data_folder() / "cache"
    ours = sorted(folder.glob("*-" + "[0-9a-f]" * 20))  # as `Cache` names them
    sizes = [file.stat().st_size for part in ours for file in part.glob("[!.]*")]
    for part in ours if clear else ():
        shutil.rmtree(part)
    print(f"{folder}: {'deleted ' if clear else ''}{sum(sizes) / 1e6:,.1f} MB in {len(sizes):,} entries")


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(help="Data set names.")]) -> None:
    """Download data sets ahead of time."""
    from mtut import datasets

    for name in names:
        print(f"{name}: {datasets.fetch(name)}")


@app.command()
def info(file: str, as_json: AsJson = False) -> None:
    """Count a mesh file's vertices, faces, pieces and defects, after welding."""
    from mtut import mesh

    facts = mesh.info(file)
    lines = (f"{name.replace('_', ' '):24} {value}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else "\n".join(lines))


class _TrainCommand(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read `--experts a b` as `--experts a --experts b`."""
        spread: list[str] = []
        for word in args:
            follows_an_expert = len(spread) >= 2 and spread[-2] == "--experts"
            if follows_an_expert and not word.startswith("-"):
                spread.append("--experts")
            spread.append(word)
        return super().parse_args(ctx, spread)


@app.command(cls=_TrainCommand)
def train(
    model: Annotated[str, typer.Argument(help=f"{MODEL_NAMES}. The data decides the task.")],
    data: Data,
    out: Annotated[str, typer.Option(help="The folder to save the run in.")],
    experts: Annotated[list[str] | None, typer.Option(help="For mme: models or runs. Default: our best three.")] = None,
    preset: Preset = None,
    seed: Annotated[int, typer.Option(help="Seeds the weights, and any split that is not official.")] = 0,
    epochs: Annotated[int | None, typer.Option(help="Default: the preset's.")] = None,
    validation: Annotated[float, typer.Option(help="A share of the training meshes to hold out.")] = 0.0,
    start: Annotated[str | None, typer.Option("--from", metavar="RUN", help="Fine-tune this run.")] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate: train once for each of so many folds.")] = None,
    labels: Labels = None,
    group: Group = None,
    aligned: Annotated[bool, typer.Option("--aligned", help="All meshes stand the same way.")] = False,
    keep_size: Annotated[bool, typer.Option("--keep-size", help="Let the model see each mesh's size.")] = False,
    handed: Annotated[bool | None, typer.Option(help="Tell left from right. Default: if the labels need it.")] = None,
    faces: Annotated[int | None, typer.Option(help="The working size. Default: from the data.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set", help="NAME=VALUE: change the recipe.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model and save the run. Repeat the command to resume after an interrupt."""
    from mtut import datasets, training
    from mtut.training.devices import is_main_process
    from mtut.training.report import describe

    changes = _read_settings(settings or [])
    for name in changes.keys() & {*inspect.signature(training.train).parameters, "folds", "experts"}:
        raise MtutError(f"{name!r} is not part of the recipe, so --set does not take it: see mtut train --help")
    changes |= {name: value for name, value in [("epochs", epochs), ("faces", faces)] if value is not None}
    if experts:
        if model != MIXTURE:
            raise MtutError(f"only mme takes --experts, not {model}")
        changes["experts"] = experts
    changes |= {"preset": preset, "seed": seed, "validation": validation, "aligned": aligned or None}
    changes |= {"start": start, "overwrite": overwrite, "keep_size": keep_size, "handed": handed}
    source = datasets.load_dataset(data, seed, labels, group) if labels or group else data
    if folds is not None:
        scores = training.cross_validate(model, source, out, folds=folds, **changes)
        lines = [describe(scores), "the folds: " + ", ".join(f"{fold['accuracy']:.2%}" for fold in scores["folds"])]
    else:
        run = training.train(model, source, out, **changes)
        lines = [textwrap.shorten(f"parts: {', '.join(run.classes)}", 240)] if run.model.task.segment else []
        if "validation" in run.history[-1]:
            lines.append(f"{run.history[-1]['validation']:.2%} on the validation curve's last epoch")
        lines.append(describe(run.metrics) if run.metrics else "no test mesh is new to the run, so it has no score")
    if is_main_process():
        print(*lines, f"saved in {out}", sep="\n")


@app.command()
def evaluate(
    run: RunName,
    data: Data,
    labels: Labels = None,
    group: Group = None,
    walks: Annotated[int | None, typer.Option(help="Walks a mesh, for a model that walks. Default: the run's.")] = None,
    seed: Annotated[int, typer.Option(help="Seeds the walks and samples, not the split.")] = 0,
    out: Annotated[str | None, typer.Option(help="A folder for the report's tables and pictures.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score a run on a data set's test split."""
    from mtut.training import load_run, report

    trained = load_run(run).resampled(walks, seed)
    metrics = trained.evaluate(trained.load_dataset(data, labels, group), out=out, overwrite=overwrite)
    print(json.dumps(metrics) if as_json else report.describe(metrics))


@app.command()
def predict(
    run: RunName,
    files: Files,
    out: Annotated[str | None, typer.Option(help="A folder for a coloured PLY, labels and a picture of each.")] = None,
    on: Annotated[str, typer.Option(help="What a segmenter labels: faces or vertices.")] = "faces",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Label mesh files. A bad file is reported, and the others go on."""
    from tqdm import tqdm

    from mtut.training import load_run

    results, failed = [], False
    trained = load_run(run)
    for result in trained.predict_each(files, out, overwrite, on):
        if "error" in result:
            tqdm.write(f"mtut: {result['error']}", sys.stderr)
            failed = True
        elif as_json:
            results.append(result)
        else:
            tqdm.write(f"{result['file']}: {trained.task_type.describe(result)}")
            for file in result.get("written", ()):
                tqdm.write(f"  wrote {file}")
    if as_json:
        print(json.dumps(results))
    raise typer.Exit(int(failed))


@app.command()
def embed(run: RunName, files: Files, out: Annotated[Path, typer.Option()], overwrite: Overwrite = False) -> None:
    """Write a CSV with a run's hidden features of each mesh file, to cluster or plot."""
    from mtut import storage, training

    if (out := out.expanduser()).suffix.lower() != ".csv" or (out.exists() and not overwrite):
        raise MtutError(f"{out}: --out must name a .csv file, and one that exists needs --overwrite")
    meshes = [mesh for file in files for mesh in training.preprocess.expand_folder(file, None)]
    vectors = training.descriptors(training.load_run(run), meshes).tolist()
    rows = [{"file": str(m)} | {f"x{i}": x for i, x in enumerate(v)} for m, v in zip(meshes, vectors, strict=True)]
    storage.write_bytes(out, storage.csv_bytes(rows))
    print(f"wrote {len(vectors[0])} features for each of {len(rows)} meshes to {out}")


@app.command()
def retrieve(
    run: RunName,
    data: Data,
    file: Annotated[str | None, typer.Argument(help="The query. Without one, score the test split.")] = None,
    top: Annotated[int, typer.Option(help="How many to list, up to 1,000.")] = 10,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Compare those, not hidden features.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the meshes of a data set that are most like a file, or give the run's mAP and NDCG."""
    from mtut import training

    trained = training.load_run(run)
    if file is None:
        scores = training.score_retrieval(trained, data, probabilities=probabilities)
        text = "mAP {map:.2%}, NDCG {ndcg:.2%} on {queries} {split} meshes of {data}".format(**scores)
        print(json.dumps(scores) if as_json else text)
        return
    found = training.retrieve(trained, file, data, top, probabilities)
    lines = ("{similarity:.3f}  {label}  {file}".format(**result) for result in found)
    print(json.dumps(found) if as_json else "\n".join(lines))


@app.command()
def reproduce(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all that we store.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Show published and stored figures; run nothing.")] = False,
    stale: Annotated[bool, typer.Option("--stale", help="Run only the rows that are stale or missing.")] = False,
    preset: Preset = None,
) -> None:
    """Rerun published experiments, and write data/results/ID.json."""
    from mtut.reproduce import runner
    from mtut.reproduce.experiments import EXPERIMENTS, experiment_of
    from mtut.reproduce.fingerprint import Fingerprints
    from mtut.reproduce.report import verdicts_table
    from mtut.reproduce.tables import summary

    names, failed = list(dict.fromkeys(ids or EXPERIMENTS)), False
    for name in names:
        experiment_of(name)  # a mistyped name should not wait for the experiments before it
    fingerprints = Fingerprints(preset)
    if listing and not ids:
        print(verdicts_table(preset))
    for name in names:
        try:
            if not listing:
                runner.reproduce(name, preset, stale)
        except MtutError as error:  # for example, its data is missing; the other experiments can still run
            print(f"mtut: {name} was not run: {error}", file=sys.stderr)
            failed = True
        else:
            print(summary(name, preset, fingerprints))
    raise typer.Exit(int(failed))


def _read_settings(texts: list[str]) -> dict[str, Any]:
    """Each NAME=VALUE, where a value is JSON, or else text."""
    settings = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not equals:
            raise MtutError(f"--set takes NAME=VALUE, such as width=32, not {name!r}")
        settings[name := name.strip().replace("-", "_")] = value.strip()
        with suppress(ValueError):
            settings[name] = json.loads(value.lower().replace("none", "null")) if name not in TEXTS else value
    return settings


def main() -> None:
    # Importing torch creates a million long-lived objects. Collecting garbage less often saves about a second.
    gc.set_threshold(200_000, 20, 20)
    try:
        app()
    except MtutError as error:
        sys.exit(f"mtut: {error}")
    except OSError as error:
        sys.exit(f"mtut: {error.filename}: {error.strerror}" if error.filename else f"mtut: {error}")
