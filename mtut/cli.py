"""The `mtut` command. Each subcommand is a thin call, and imports what it needs so that `--help` is quick."""

import atexit
import gc
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
import typer.core

from mtut import MtutError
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
Labels = Annotated[
    str | None,
    typer.Option(help="Where your parts are, if that is not plain: files, properties, colours, groups or materials."),
]
Group = Annotated[str | None, typer.Option(help="The CSV's column of subjects, if that is not plain, or none.")]
Preset = Annotated[str | None, typer.Option(help="smoke, laptop or paper. Default: MTUT_PRESET, else laptop.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def fetch(names: Annotated[list[str], typer.Argument(help="Data set names.")]) -> None:
    """Download data sets ahead of time."""
    from mtut import datasets

    for name in names:
        with _interruptible():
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
    experts: Annotated[
        list[str] | None, typer.Option(help="For mme: model names or saved runs. Default: our best three.")
    ] = None,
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
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in the folder.")] = False,
) -> None:
    """Train a model and save the run. Repeat the command to resume after an interrupt."""
    with _interruptible("interrupted; repeat the command to resume"):
        from mtut import datasets, training
        from mtut.training.devices import is_main_process

        changes: dict[str, Any] = {} if epochs is None else {"epochs": epochs}
        if experts:
            if model != MIXTURE:
                raise MtutError(f"only mme takes --experts, not {model}")
            changes["experts"] = experts
        changes |= {"preset": preset, "seed": seed, "validation": validation, "aligned": aligned or None}
        changes |= {"start": start, "overwrite": overwrite, "keep_size": keep_size, "handed": handed}
        source = datasets.load_dataset(data, seed, labels, group) if labels or group else data
        if folds is not None:
            scores = training.cross_validate(model, source, out, folds=folds, **changes)
            lines = [
                _describe_metrics(scores),
                "the folds: " + ", ".join(f"{fold['accuracy']:.2%}" for fold in scores["folds"]),
            ]
        else:
            run = training.train(model, source, out, **changes)
            lines = [f"parts: {', '.join(run.classes)}"] if run.model.task.segment else []
            if "validation" in run.history[-1]:
                lines.append(f"{run.history[-1]['validation']:.2%} on the validation curve's last epoch")
            lines.append(
                _describe_metrics(run.metrics) if run.metrics else "no test mesh is new to the run, so it has no score"
            )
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
    as_json: AsJson = False,
) -> None:
    """Score a run on a data set's test split."""
    from mtut.training import load_run

    with _interruptible():
        trained = load_run(run).resampled(walks, seed)
        metrics = trained.evaluate(trained.load_dataset(data, labels, group))
    print(json.dumps(metrics) if as_json else _describe_metrics(metrics))


@app.command()
def predict(
    run: RunName,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="OBJ, OFF, PLY, STL or glTF files, or folders.")
    ],
    out: Annotated[str | None, typer.Option(help="A folder for a coloured PLY, labels and a picture of each.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier predictions in it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Label mesh files. A bad file is reported, and the others go on."""
    from tqdm import tqdm

    from mtut.training import load_run

    results, failed = [], False
    with _interruptible():
        trained = load_run(run)
        for result in trained.predict_each(files, out, overwrite):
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
def retrieve(
    run: RunName,
    data: Data,
    file: Annotated[str | None, typer.Argument(help="The query. Without one, score the test split.")] = None,
    top: Annotated[int, typer.Option(help="How many to list, up to 1,000.")] = 10,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Compare class probabilities, not hidden features.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the meshes of a data set that are most like a file, or give the run's mAP and NDCG."""
    from mtut import training

    with _interruptible():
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
    listing: Annotated[
        bool, typer.Option("--list", help="Show each published figure and stored result; run nothing.")
    ] = False,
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
                with _interruptible("interrupted; repeat the command to resume"):
                    runner.reproduce(name, preset, stale)
        except MtutError as error:  # for example, its data is missing; the other experiments can still run
            print(f"mtut: {name} was not run: {error}", file=sys.stderr)
            failed = True
        else:
            print(summary(name, preset, fingerprints))
    raise typer.Exit(int(failed))


def _describe_metrics(metrics: dict[str, Any]) -> str:
    text = "{accuracy:.2%} {metric} on {meshes} {split} meshes of {data}".format(**metrics)
    if "walks" in metrics:
        text += f", with {metrics['walks']} walks a mesh"
    if metrics["left_out"]:
        text += f" ({metrics['left_out']} more were left out, as not new to the run)"
    return text


@contextmanager
def _interruptible(advice: str = "interrupted") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print(f"mtut: {str(interrupt) or advice}", file=sys.stderr)
        raise typer.Exit(130) from None


def main() -> None:
    # Importing torch creates a million long-lived objects. Collecting garbage less often saves about a second.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        app()
    except MtutError as error:
        sys.exit(f"mtut: {error}")
    except OSError as error:
        sys.exit(f"mtut: {error.filename}: {error.strerror}" if error.filename else f"mtut: {error}")
