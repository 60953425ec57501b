"""Regenerate reports/benchmark.md: ``python -m pipelines.benchmark``, on an otherwise idle machine."""

import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import torch
import typer
from joblib import cpu_count
from llvmlite.binding import get_host_cpu_name

from neurosru.design.matrices import make_design
from neurosru.design.relabellings import Relabellings
from neurosru.files import write_text
from neurosru.geometry.alignment import align
from neurosru.model.centring import ANCHOR
from neurosru.model.cohort import PooledModel
from neurosru.model.training import GROUP_RATE, GROUP_STEPS
from neurosru.model.weights import state_dict
from neurosru.nn.spdsru import SPDSRU
from neurosru.parallel import Executor
from neurosru.stats.model_distance import ModelTest
from neurosru.stats.permutation import permute
from pipelines import benchmark_extraction
from pipelines.markdown import markdown
from pipelines.simulator import Scenario, simulate, write_study

PAPER = Scenario(shift=0.05, width=0.08)
_ASSEMBLY = """
import numpy as np
from neurosru.model import training
from neurosru.model.kernel import batch as kernel
from neurosru.model.kernel import sweep
training.Task.from_logs(np.full((2, 3, 3, 3), 0.1)).kernel().gradients(training.initial_weights())
print(*kernel.sweep.inspect_asm().values())
"""


def _seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one run that warms caches and workers."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def _squared_distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (((a + b) / 2).logdet() - (a.logdet() + b.logdet()) / 2).mean()


def retrain_in_torch(pooled: PooledModel, first: np.ndarray) -> float:
    """One relabelling with the torch module, whose means use ``eigh``, and torch's own Adam."""
    x, outputs = torch.tensor(pooled.task.sequences, dtype=torch.float32), []
    for group in (x[first], x[~first]):
        model = SPDSRU(3)
        model.load_state_dict({k: torch.tensor(v) for k, v in state_dict(pooled.weights, ANCHOR).items()})
        optimizer = torch.optim.Adam(model.parameters(), GROUP_RATE)
        for _ in range(GROUP_STEPS):
            optimizer.zero_grad()
            _squared_distance(model(group[:, :-1]), group[:, 1:]).backward()
            optimizer.step()
        with torch.no_grad():
            outputs.append(model(x[:, :-1]))
    return float(_squared_distance(*outputs))


def relabelling() -> pd.DataFrame:
    cohort, cores = simulate(PAPER, 0), cpu_count()
    design = make_design(np.arange(sum(PAPER.sizes)) < PAPER.sizes[0])
    test = ModelTest(align(np.concatenate([cohort.x, cohort.y])), design, "full")

    def ours(jobs: int) -> float:
        rows = Relabellings(design, 100 * jobs - 1, 0)
        return _seconds(lambda: permute(test.retraining, rows, Executor(jobs), chunk=50), 3) / len(rows)

    seconds = {
        f"PyTorch, {torch.get_num_threads()} threads": _seconds(
            lambda: retrain_in_torch(test.model, design.first), 2
        ),
        "Kernel, 1 worker": ours(1),
        f"Kernel, {cores} workers": ours(cores),
    }
    times = pd.Series(seconds).rename_axis("Implementation")
    return pd.DataFrame({"ms per relabelling": 1000 * times, "Times faster": times.iloc[0] / times})


def vector_share(scratch: Path) -> str:
    """What the freshly compiled kernel's floating-point arithmetic consists of, on x86."""
    environment = psutil.Process().environ() | {"NUMBA_CACHE_DIR": str(scratch)}
    assembly = subprocess.check_output([sys.executable, "-c", _ASSEMBLY], env=environment, text=True)
    kinds = re.findall(r"\bv?(?:add|sub|mul|div|sqrt|fn?m(?:add|sub)\d+)([ps])[sd]\b", assembly)
    return (
        f"{kinds.count('p'):,} of its {len(kinds):,} floating-point instructions are x86 vector instructions"
    )


def command(scratch: Path, tracts: dict[str, Scenario], *options: object) -> dict[str, float]:
    """Wall time, and peak memory summed over all processes, of `neurosru test` in a new folder."""
    with TemporaryDirectory(dir=scratch) as folder:
        cohorts = {name: simulate(scenario, seed) for seed, (name, scenario) in enumerate(tracts.items())}
        tensors, subjects = write_study(Path(folder), cohorts)
        arguments = [
            "-m",
            "neurosru",
            "test",
            tensors,
            "--subjects",
            subjects,
            "--out",
            f"{folder}/out",
            *options,
        ]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=sys.stderr)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
                )
            time.sleep(0.1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return {"Seconds": time.perf_counter() - start, "Peak MB": round(peak / 1e6)}


def commands(scratch: Path) -> pd.DataFrame:
    def pair(scenario: Scenario) -> dict[str, Scenario]:
        return dict.fromkeys(("LM1", "RM1"), scenario)

    recipe = Path(__file__).with_name("paper_m1.toml")
    rows = {
        "The paper's size": command(scratch, pair(PAPER)),
        "940 subjects": command(scratch, pair(replace(PAPER, sizes=(500, 440)))),
        "330 nodes": command(scratch, pair(replace(PAPER, nodes=330))),
        "100,000 relabellings": command(scratch, pair(PAPER), "--permutations", 100_000),
        "20 tracts": command(scratch, {f"Tract {k}": PAPER for k in range(20)}),
        "The paper's protocol, paper_m1.toml": command(
            scratch, {"LM1": PAPER, "RM1": replace(PAPER, nodes=34)}, "--config", recipe
        ),
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Run")


def main(out: Path = Path("reports")) -> None:
    with TemporaryDirectory() as scratch:
        extraction = pd.Series(benchmark_extraction.measure(), name="Value").rename_axis("Measure").to_frame()
        text = f"""# Speed and memory

Written by `python -m pipelines.benchmark` on {cpu_count()} cores ({platform.machine()},
{get_host_cpu_name()}), with the kernel already compiled. The paper's data are private, so the cohorts are
simulated at its size.

## One full-refit relabelling

Both groups' models are retrained for {GROUP_STEPS} steps and compared: 94 subjects, 33 nodes, 3 layers,
float32. The PyTorch row trains `neurosru.SPDSRU`, whose means use `eigh`.

{markdown(relabelling(), 1)}

In the kernel's assembly, forward and backward passes together, {vector_share(Path(scratch))}.

## `neurosru test`, from table to report

The paper's size is 94 subjects, 2 tracts of 33 nodes and 10,000 relabellings; the next four rows each
multiply one of these by ten. Memory is summed over the command and its workers.

{markdown(commands(Path(scratch)), 1)}

## Extraction

Two tracts from one subject's 112×112×60×65 .nii.gz, on one core, beside nibabel reading that file. The
peak includes this benchmark's own imports, torch among them.

{markdown(extraction, 2)}
"""
    write_text(out / "benchmark.md", text)


if __name__ == "__main__":
    typer.run(main)
