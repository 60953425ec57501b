"""Track both M1 tracts of a cohort with FSL's probtrackx2: ``python -m pipelines.extract_m1 --help``."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock
from joblib import Parallel, delayed

from neurosru.errors import InputError
from neurosru.extraction.layouts import Finder
from neurosru.extraction.problems import ProblemLog
from neurosru.files import content_key, write_text
from neurosru.images.volumes import open_image, stem
from neurosru.tables.subjects import Subjects, read_subjects

TRACTS = ("LM1", "RM1")

_RESULTS = ("fdt_paths.nii.gz", "waytotal")
_FIXED = (
    *("--samples=bedpostX/merged", "--mask=bedpostX/nodif_brain_mask", "--seed=seed", "--seedref=seed"),
    *("--xfm=bedpostX/xfms/standard2diff_warp", "--invxfm=bedpostX/xfms/diff2standard_warp"),
    *("--waypoints=waypoints.txt", "--waycond=AND", "--loopcheck", "--opd", "--forcedir", "--dir=."),
)

app = typer.Typer(add_completion=False)


@dataclass(frozen=True)
class Tracking:
    """One run of probtrackx2.

    It runs in a folder of links with fixed names, because FSL splits paths at spaces and passes some to
    a shell.

    Attributes
    ----------
    masks : dict
        By the name of its link.
    """

    bedpostx: Path
    masks: dict[str, Path]
    out: Path

    def arguments(self, samples: int, seed: int) -> list[str]:
        names = {stem(Path(link)) for link in self.masks}
        optional = {"exclude": "--avoid=exclude", "stop": "--stop=stop"}
        chosen = [option for name, option in optional.items() if name in names]
        return [*_FIXED, *chosen, f"--nsamples={samples}", f"--rseed={seed}"]

    def run(self, program: str, samples: int, seed: int) -> str:
        """What went wrong, if anything. A result made from the same files and settings is kept."""
        arguments = self.arguments(samples, seed)
        inputs = [*self.masks.values(), *self.bedpostx.glob("merged_*"), *self.bedpostx.glob("xfms/*_warp.*")]
        stamps = sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in inputs)
        record = f"{Path(program).name} {' '.join(arguments)}\n# inputs {content_key(stamps)}\n"
        self.out.mkdir(parents=True, exist_ok=True)
        done, results = self.out / "command.txt", [self.out / name for name in _RESULTS]
        with FileLock(self.out / ".lock"):
            if all(path.exists() for path in (done, *results)) and done.read_text() == record:
                return ""
            for path in (done, *results):
                path.unlink(missing_ok=True)
            status = self._track([program, *arguments])
            if status or not results[-1].exists():
                return f"{program} failed with status {status}: see {self.out / 'probtrackx.log'}."
            write_text(done, record)
        return ""

    def _track(self, command: list[str]) -> int:
        with (
            tempfile.TemporaryDirectory(dir=self.out) as name,
            (self.out / "probtrackx.log").open("w") as log,
        ):
            folder = Path(name)
            for link, path in {"bedpostX": self.bedpostx, **self.masks}.items():
                (folder / link).symlink_to(path.absolute())
            targets = [stem(Path(link)) for link in self.masks if link.startswith("target")]
            write_text(folder / "waypoints.txt", "".join(f"{target}\n" for target in targets))
            environment = os.environ | {"FSLOUTPUTTYPE": "NIFTI_GZ"}
            status = subprocess.call(command, cwd=folder, env=environment, stdout=log, stderr=log)
            for result in _RESULTS:
                if not status and (folder / result).exists():
                    (folder / result).replace(self.out / result)
        return status


def read_protocol(folder: Path) -> dict[str, Path]:
    """A tract's masks, as XTRACT lays them out, by the name of their link."""
    images = sorted([*folder.glob("*.nii"), *folder.glob("*.nii.gz")])
    named = {stem(path): path for path in images if stem(path) in ("seed", "exclude", "stop")}
    targets = [path for path in images if path.name.startswith("target")]
    if "seed" not in named or not targets:
        raise InputError(f"{folder} needs seed.nii.gz and at least one waypoint, target*.nii.gz. Add them.")
    named |= {f"target{number}": path for number, path in enumerate(targets, 1)}
    grid = open_image(named["seed"]).grid
    for path in named.values():
        if not (own := open_image(path).grid).same_voxels(grid):
            raise InputError(
                f"{path} ({own.size} voxels) is not on the grid of the seed ({grid.size}). Resample it."
            )
    return {name + path.name.removeprefix(stem(path)): path for name, path in named.items()}


def plan(subjects: Subjects, bedpostx: str, protocols: Path, out: Path) -> list[Tracking]:
    """Every run, or one InputError with all that is missing."""
    findings, masks, runs = ProblemLog(), {}, []
    for tract in TRACTS:
        with findings.about():
            masks[tract] = read_protocol(protocols / tract)
    for name, cells in subjects.table.iterrows():
        finder = Finder(subjects.folder, cells["subject"], cells.get("session", ""))
        with findings.about(str(name)):
            if Path(str(name)).name != name or name == "..":
                raise InputError("the ID cannot be a folder's name. Rename the subject.")
            folder = finder.option("bedpostx", f"{bedpostx}/merged_th1samples").parent
            for needed in ("nodif_brain_mask", "xfms/standard2diff_warp", "xfms/diff2standard_warp"):
                finder.cell("bedpostx", str(folder / needed))
            runs += [Tracking(folder, each, out / str(name) / tract) for tract, each in masks.items()]
    if findings.problems:
        raise InputError(*findings.problems)
    return runs


@app.command()
def main(
    subjects: Annotated[Path, typer.Argument(help="A manifest or participants.tsv.")],
    protocols: Annotated[Path, typer.Option(help="Holds LM1/ and RM1/, each with its masks in MNI space.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets SUBJECT/LM1/ and SUBJECT/RM1/.")],
    bedpostx: Annotated[str, typer.Option(help="Each subject's bedpostx folder.")] = "{subject}.bedpostX",
    samples: Annotated[int, typer.Option(min=1, help="Streamlines from each seed voxel.")] = 5000,
    seed: Annotated[int, typer.Option(min=1, help="Of the random numbers.")] = 1,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once.")] = 1,
    program: Annotated[str, typer.Option(help="Such as probtrackx2_gpu.")] = "probtrackx2",
) -> None:
    """Track the left and right M1 tracts in MNI space. A second run does only what is missing or changed."""
    try:
        runs = plan(read_subjects(subjects), bedpostx, protocols, out)
        if not (found := shutil.which(program)):
            raise InputError(f"{program} is not on the PATH. Install FSL, or give its path with --program.")
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    tasks = [delayed(run.run)(str(Path(found).absolute()), samples, seed) for run in runs]
    faults = Parallel(jobs, prefer="threads", return_as="generator")(tasks)
    failed = False
    for run, fault in zip(runs, faults, strict=True):
        typer.echo(f"{run.out}: {fault or 'done'}", err=bool(fault))
        failed |= bool(fault)
    raise typer.Exit(int(failed))


if __name__ == "__main__":
    app()
