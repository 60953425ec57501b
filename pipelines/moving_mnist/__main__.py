"""Command line: ``python -m pipelines.moving_mnist --help``."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import torch
import typer

from neurosru.errors import InputError
from neurosru.files import write_text
from pipelines.moving_mnist.clips import Task, read_folder
from pipelines.moving_mnist.digits import load_digits, make_task
from pipelines.moving_mnist.models import BACKS
from pipelines.moving_mnist.training import accuracy, fit

PAPER_ANGLES = ((30, 60), (10, 15), (10, 15, 20))

app = typer.Typer(add_completion=False)


def _tasks(clips: Path | None, per_class: int, seed: int) -> Iterator[Task]:
    if clips is not None:
        yield read_folder(clips, np.random.default_rng(seed))
        return
    digits = load_digits()
    for angles in PAPER_ANGLES:
        yield make_task(digits, angles, per_class, np.random.default_rng(seed))


def _result(task: Task, back: str, window: int, epochs: int, seed: int) -> dict[str, object]:
    fitted = fit(task, back, window=window, epochs=epochs, seed=seed)
    return {
        "task": task.name,
        "model": back,
        "window": window,
        "seed": seed,
        "parameters": sum(parameter.numel() for parameter in fitted.model.parameters()),
        "epoch": fitted.epoch,
        "cpu_seconds_per_epoch": round(fitted.cpu_seconds_per_epoch, 1),
        "validation_accuracy": round(fitted.validation_accuracy, 4),
        "test_accuracy": round(accuracy(fitted.model, task.test), 4),
        "test_clips": len(task.test),
    }


@app.command()
def main(
    out: Annotated[Path, typer.Option(dir_okay=False, help="The table to write.")] = Path("out/clips.tsv"),
    clips: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder of CLASS/CLIP.npy, in place of digits."),
    ] = None,
    models: Annotated[str, typer.Option(help="Comma-separated.")] = ",".join(BACKS),
    window: Annotated[int, typer.Option(min=1, help="Frames the convolution sees at once.")] = 5,
    epochs: Annotated[int, typer.Option(min=1)] = 6,
    per_class: Annotated[int, typer.Option(min=3, help="Clips of digits per direction.")] = 1000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    threads: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Train the SPD-SRU and its comparison models on Moving MNIST, or on a folder of labelled clips."""
    backs = models.split(",")
    if not set(backs) <= set(BACKS):
        raise typer.BadParameter(f"choose from {', '.join(BACKS)}; got {models!r}", param_hint="--models")
    torch.set_num_threads(threads)
    rows = []
    try:
        for task in _tasks(clips, per_class, seed):
            for back in backs:
                rows.append(_result(task, back, window, epochs, seed))
                write_text(out, pd.DataFrame(rows).to_csv(sep="\t", index=False))
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    typer.echo(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    app()
