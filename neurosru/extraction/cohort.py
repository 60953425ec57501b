"""From a cohort's image files to its tensor sequences."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from neurosru.dti.anatomy import background, tract_points
from neurosru.dti.axis import choose_axes, survey
from neurosru.dti.cloud import Cloud, EmptyTract, TractFile, load_cloud
from neurosru.dti.nodes import node_centres
from neurosru.dti.sections import ScanTract, measure_scan
from neurosru.errors import InputError
from neurosru.extraction.checks import check_measurements
from neurosru.extraction.methods import describe
from neurosru.extraction.nodes import Measured, TractNodes, cut_nodes
from neurosru.extraction.options import Inputs
from neurosru.extraction.preflight import plan_cohort
from neurosru.extraction.problems import ProblemLog
from neurosru.extraction.scan_files import ScanFiles
from neurosru.extraction.shells import Separators
from neurosru.files import Arrays, content_key, file_hash
from neurosru.images.grid import Grid
from neurosru.images.volumes import reading
from neurosru.parallel import Executor
from neurosru.profiles import Profiles
from neurosru.tables.subjects import Subjects

_CLOUD_FIELDS = ("points", "weights", "cell", "order")


@dataclass(frozen=True)
class Extraction:
    """What a cohort's images gave.

    Attributes
    ----------
    anatomy : dict
        For the k-th tract ``centres_k`` (nodes, 3), ``points_k`` (n, 3) and ``labels_k`` (n,), in the world
        millimetres of the template or of one subject; and that subject's brain as ``background``, with
        ``background_affine``.
    hashes : dict
        SHA-256 of each input file, by path.
    methods : list of str
        Sentences that say what ran.
    """

    sequences: Profiles
    anatomy: dict[str, np.ndarray]
    hashes: dict[str, str]
    methods: list[str]


def check_images(
    subjects: Subjects, inputs: Inputs, *, separators: Separators = None
) -> tuple[list[str], list[str]]:
    """The problems and notes that headers and gradient tables show.

    ``separators`` gives, for each block or covariate of the design, its value in each row.
    """
    _, findings = plan_cohort(subjects, inputs, separators)
    return findings.problems, findings.notes


def inspect_cohort(
    subjects: Subjects, inputs: Inputs, executor: Executor, *, separators: Separators = None
) -> tuple[list[str], list[str]]:
    """Every problem, in headers and in voxels, and notes that include the coming exclusions."""
    jobs, findings = plan_cohort(subjects, inputs, separators)
    cohort = _Cohort(jobs, inputs, replace(executor, cache=None), findings)
    for tract, nodes in cohort.measure().items():
        for row in nodes.qc:
            if not row["included"] and not findings.has_problem(row["subject"]):
                findings.note(f"will be left out of {tract}: {row['reason']}.", row["subject"])
    return findings.problems, findings.notes


def extract(
    subjects: Subjects, inputs: Inputs, executor: Executor, *, separators: Separators = None
) -> Extraction:
    """Each subject's sequence along each tract. Raises one InputError with all that is wrong."""
    jobs, findings = plan_cohort(subjects, inputs, separators)
    if findings.problems:
        raise InputError(*findings.problems)
    cohort = _Cohort(jobs, inputs, executor, findings)
    nodes = cohort.measure()
    if findings.problems:
        raise InputError(*findings.problems)
    kept = {name: each for name, each in nodes.items() if each.tract.subjects}
    qc = pd.DataFrame([row for each in nodes.values() for row in each.qc])
    sequences = Profiles({name: each.tract for name, each in kept.items()}, qc, notes=tuple(findings.notes))
    methods = describe(jobs, cohort.results, kept, inputs)
    return Extraction(sequences, cohort.anatomy(kept), cohort.hashes(), methods)


def _reporting(task: Callable[[], Arrays]) -> Arrays:
    """One subject's fault as a result, so that the others' are found too."""
    try:
        return task()
    except InputError as error:
        return {"problems": np.array(error.problems)}
    except EmptyTract as reason:
        return {"empty": np.array(str(reason))}


def _survey_file(file: TractFile, grid: Grid, keep_cloud: bool) -> Arrays:
    cloud = load_cloud(file, grid)
    return survey(cloud) | {name: getattr(cloud, name) for name in _CLOUD_FIELDS if keep_cloud}


def _hash(path: Path) -> str:
    with reading(path, "a file"):
        return file_hash(path)


class _Cohort:
    """The stages of one extraction: survey the tracts, read the images, cut the nodes."""

    def __init__(
        self, jobs: dict[str, ScanFiles], inputs: Inputs, executor: Executor, findings: ProblemLog
    ) -> None:
        self.jobs, self.inputs, self.executor, self.findings = jobs, inputs, executor, findings
        self.hash = cache(_hash)
        self.cuts: dict[str, dict[str, ScanTract]] = {name: {} for name in jobs}
        self.empty: dict[str, dict[str, str]] = defaultdict(dict)
        self.shared: set[str] = set()
        self.results: dict[str, Arrays] = {}

    def measure(self) -> dict[str, TractNodes]:
        self._survey()
        tasks = {
            name: partial(measure_scan, job.scan, [*self.cuts[name].values()])
            for name, job in self.jobs.items()
        }
        results = self._run("Fitting tensors", [*tasks.values()], lambda: [*map(self._scan_key, self.jobs)])
        self.results = {
            name: each for name, each in zip(tasks, results, strict=True) if self._sound(each, name)
        }
        measured: dict[str, dict[str, Measured]] = {tract: {} for tract in self.inputs.tract}
        for name, result in self.results.items():
            for k, (tract, cut) in enumerate(self.cuts[name].items()):
                sections = {key.partition("/")[2]: result[key] for key in result if key.startswith(f"{k}/")}
                measured[tract][name] = Measured(cut, sections)
        check_measurements(self.jobs, self.results, measured, self.shared, self.inputs, self.findings)
        nodes = {
            tract: cut_nodes(
                tract, [*self.jobs], each, self.empty[tract], self._posed(tract), self.inputs.nodes_of(tract)
            )
            for tract, each in measured.items()
        }
        for tract, each in nodes.items():
            if each.length_share < 0.9:
                self.findings.note(
                    f"The nodes of {tract} span {each.length_share:.0%} of its typical length: the part "
                    "that the subjects' maps and images have in common."
                )
        if not self.findings.problems and not any(each.tract.subjects for each in nodes.values()):
            for tract, each in nodes.items():
                for row in each.qc:
                    self.findings.problem(
                        f"no sequence along {tract} ({self.inputs.tract[tract]}): {row['reason']}. No "
                        "subject has any, so check the maps, the transform and the gradient tables.",
                        row["subject"],
                    )
        return nodes

    def anatomy(self, nodes: dict[str, TractNodes]) -> Arrays:
        """From the subject with the most tracts, so that they share a space."""
        shown = max(self.jobs, key=lambda name: sum(name in each.spans for each in nodes.values()))
        anatomy, around = {}, []
        in_template = next(
            self.cuts[shown][tract].in_template for tract in nodes if shown in nodes[tract].spans
        )
        for k, (tract, each) in enumerate(nodes.items()):
            name = shown if shown in each.spans else each.tract.subjects[0]
            cut, span, count = self.cuts[name][tract], each.spans[name], self.inputs.nodes_of(tract)
            anatomy[f"centres_{k}"] = node_centres(each.measured[name].sections, span, count, each.window)
            grid = self.jobs[name].scan.images[0].grid
            anatomy[f"points_{k}"], anatomy[f"labels_{k}"] = tract_points(cut, grid, span, count)
            around.append(anatomy[f"centres_{k}"])
        task = partial(background, self.jobs[shown].scan, in_template, around)
        (picture,) = self.executor.run(
            "Drawing the brain", [task], [content_key(self._scan_key(shown), *around)]
        )
        return anatomy | picture

    def hashes(self) -> dict[str, str]:
        paths = [path for job in self.jobs.values() for path in (*_scan_files(job), *_tract_files(job))]
        return {str(path): self.hash(path) for path in paths}

    def _posed(self, tract: str) -> bool:
        """Whether the subjects' copies of a tract lie in spaces of their own."""
        if tract in self.shared:
            return False
        placed = [job.tracts[tract] for job in self.jobs.values() if tract in job.tracts]
        # Tracts from each subject's own structural image come through a transform too, but not from one grid.
        spaces = [each.space for each in placed if each.in_template and each.space]
        return not any(each.in_template for each in placed) or not all(
            each.same_view(spaces[0]) for each in spaces
        )

    def _survey(self) -> None:
        """Decide how each tract is cut, reading each distinct file once."""
        keys: dict[str, dict[str, str]] = {tract: {} for tract in self.inputs.tract}
        tasks = {}
        for tract, key_of in keys.items():
            for name, job in self.jobs.items():
                if tract in job.tracts:
                    with self.findings.about(name):
                        key_of[name] = self._tract_key(job.tracts[tract].file, job.scan.images[0].grid)
            if len(set(key_of.values())) == 1:
                self.shared.add(tract)
            for name, key in key_of.items():
                job, keep = self.jobs[name], tract in self.shared
                key_of[name] = f"{key}{keep}"
                tasks[key_of[name]] = partial(
                    _survey_file, job.tracts[tract].file, job.scan.images[0].grid, keep
                )
        surveys = dict(
            zip(tasks, self._run("Reading tracts", [*tasks.values()], lambda: [*tasks]), strict=True)
        )
        for tract, key_of in keys.items():
            found = {name: surveys[key] for name, key in key_of.items() if self._sound(surveys[key], name)}
            self.empty[tract] = {name: str(each["empty"]) for name, each in found.items() if "empty" in each}
            found = {name: each for name, each in found.items() if "empty" not in each}
            courses = choose_axes([*found.values()], posed=self._posed(tract)) if found else []
            for (name, each), course in zip(found.items(), courses, strict=True):
                cloud = Cloud(*(each[field] for field in _CLOUD_FIELDS)) if "points" in each else None
                placed = self.jobs[name].tracts[tract]
                self.cuts[name][tract] = ScanTract(placed.file, course, placed.in_template, cloud)

    def _run(self, label: str, tasks: list[partial[Arrays]], keys: Callable[[], list[str]]) -> list[Arrays]:
        reporting = [partial(_reporting, task) for task in tasks]
        # A fault may pass, such as a disk that a worker could not reach, so it is not cached.
        return self.executor.run(
            label, reporting, keys() if self.executor.cache else (), keep=lambda each: "problems" not in each
        )

    def _sound(self, result: Arrays, name: str) -> bool:
        for text in result.get("problems", ()):
            self.findings.problem(str(text), name)
        return "problems" not in result

    def _tract_key(self, file: TractFile, grid: Grid) -> str:
        content = self.hash(file.path) if file.waytotal != 0 else ""
        return content_key("tract", content, file, None if file.positioned else grid)

    def _scan_key(self, name: str) -> str:
        job = self.jobs[name]
        scan, scheme = job.scan, job.scan.scheme
        parts: list[object] = [
            *map(self.hash, _scan_files(job)),
            scan.tensor_format,
            scan.transform,
            scan.axes,
        ]
        parts += [scan.mask is None, *((scheme.volumes, scheme.bvals, scheme.bvecs) if scheme else ())]
        for cut in self.cuts[name].values():
            parts += [self._tract_key(cut.file, scan.images[0].grid), cut.in_template]
            parts += [cut.course.direction, cut.course.line]
        return content_key("scan", *parts)


def _scan_files(job: ScanFiles) -> list[Path]:
    scan = job.scan
    images = [*scan.images, *([scan.mask] if scan.mask else [])]
    transforms = scan.transform.paths if scan.transform else ()
    return [*(path for image in images for path in image.files), *job.gradient_files, *transforms]


def _tract_files(job: ScanFiles) -> list[Path]:
    return [each.file.path for each in job.tracts.values() if each.file.waytotal != 0]
