"""The commands, and their exit status."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neurosru.cli import terminal
from neurosru.cli.options import with_settings
from neurosru.errors import InputError
from neurosru.extraction.options import Inputs
from neurosru.report.page import write_report
from neurosru.study import commands as study
from neurosru.study.settings import Comparison, Settings, Testing, Workers
from neurosru.version import __version__

_IMAGES = ("manifest", *Inputs.model_fields, *Workers.model_fields)
_DESIGN = (*Comparison.model_fields, *Testing.model_fields)
_TABLES = ("tensors", "subjects", "out", *_DESIGN, *Workers.model_fields)
_RESUME = "The same command carries on from the work that was finished."

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        terminal.say([f"neurosru {__version__}"])
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Test whether two groups differ along white-matter tracts, where, and by how much.

    Example: neurosru demo --out demo
    """


@app.command()
@with_settings(("out", *Workers.model_fields))
def demo(settings: Settings) -> None:
    """Generate a small cohort with a lesion in one tract, and analyse it from images to report.

    Example: neurosru demo --out demo
    """
    from neurosru.study import imaging

    settings = settings.model_copy(update={"out": settings.out or Path("neurosru-demo")})
    with terminal.progress_bar() as progress:
        results = imaging.demo(settings, progress)
    terminal.show_results(results, settings.path("out"))


@app.command()
@with_settings((*_IMAGES, *Comparison.model_fields))
def check(settings: Settings) -> None:
    """List every problem of a cohort at once, and the balance of its groups. Nothing is written.

    Example: neurosru check cohort.tsv --tract 'LM1={subject}/LM1/fdt_paths.nii.gz' --blocks site
    """
    from neurosru.study import imaging

    with terminal.progress_bar() as progress:
        found = imaging.check(settings, progress)
    if found.sample is not None and found.balance is not None:
        first = found.sample.first
        rows: list[tuple] = [("subjects", "", first.sum(), (~first).sum(), "")]
        rows += [(*row[:4], f"{row[4]:+.2f}") for row in found.balance.itertuples(index=False)]
        terminal.show_table(["Variable", "Level", *found.sample.levels, "Standardised difference"], rows)
    terminal.say(f"Note: {note}" for note in found.notes)
    if found.problems:
        raise InputError(*found.problems)
    terminal.say(["No problem found."])


@app.command()
@with_settings((*_IMAGES, "out", *_DESIGN))
def run(settings: Settings) -> None:
    """Check a cohort, extract its tensors, test them and write the report.

    Example: neurosru run cohort.tsv --tract 'LM1={subject}/LM1.nii.gz' --covariates age,sex --out m1
    """
    from neurosru.study import imaging

    with terminal.progress_bar() as progress:
        results = imaging.run(settings, progress)
    terminal.show_results(results, settings.path("out"))


@app.command()
@with_settings((*_IMAGES, "out"))
def extract(settings: Settings) -> None:
    """Write each subject's tensors along each tract to tensors.tsv.

    Example: neurosru extract ids.tsv --dwi '{subject}/data.nii.gz' --tract 'LM1={subject}/LM1.tck' --out m1
    """
    from neurosru.study import imaging

    with terminal.progress_bar() as progress:
        sequences = imaging.extract_only(settings, progress).sequences
    terminal.show_extraction(sequences.qc, sequences.notes, settings.path("out"))


def _compare(command: str, settings: Settings) -> None:
    with terminal.progress_bar() as progress:
        results = study.compare(command, settings, progress)
    terminal.show_results(results, settings.path("out"))


@app.command()
@with_settings(_TABLES)
def test(settings: Settings) -> None:
    """Test a table of tensors with the SPD-SRU and the Cramér baseline, and write the report.

    Example: neurosru test m1/tensors.tsv --subjects cohort.tsv --compare PD,control --blocks site --out m1
    """
    _compare("test", settings)


@app.command()
@with_settings([name for name in _TABLES if name != "refit"])
def baseline(settings: Settings) -> None:
    """Run the Cramér test alone, with no model, and write the report.

    Example: neurosru baseline nodes.csv --subjects subjects.csv --group class --out baseline
    """
    _compare("baseline", settings)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's --out.")]) -> None:
    """Redraw the report from saved results, without recomputing.

    Example: neurosru report m1
    """
    terminal.say([f"Report: {write_report(folder.absolute())}"])


def main() -> None:
    """Exit 0 when done, 2 for bad input or usage, and 1 for anything else."""
    terminal.set_up()
    try:
        app(prog_name="neurosru")
    except InputError as error:
        terminal.say((f"Error: {problem}" for problem in error.problems), terminal.err)
        sys.exit(2)
    except OSError as error:
        terminal.say([f"Error: {error}. {_RESUME}"], terminal.err)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code != 130:
            raise
        terminal.say([f"Interrupted. {_RESUME}"], terminal.err)
        sys.exit(1)
