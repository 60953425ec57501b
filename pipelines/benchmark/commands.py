"""The small commands, and reading a large table."""

from functools import partial

import pandas as pd

import neurosru
from pipelines.benchmark.cohorts import PAPER, study
from pipelines.benchmark.timing import WORKERS, Setting, command, python, table, timed
from pipelines.simulator import simulate, write_study


def section(setting: Setting) -> str:
    return f"{_commands(setting)}\n{_reading(setting)}"


def _commands(setting: Setting) -> str:
    folder = setting.scratch
    tensors, subjects = write_study(folder, {"LM1": simulate(PAPER, 0), "RM1": simulate(PAPER, 1)})
    options = [tensors, "--subjects", subjects, "--permutations", setting.resamples, "--jobs", WORKERS]
    costs = {
        "Python alone": python("-c", "pass"),
        "Python importing pandas and Matplotlib": python("-c", "import pandas, matplotlib.figure"),
        "`neurosru --help`": command("--help"),
        "`neurosru test`": command("test", *options, "--out", folder / "test"),
        "`neurosru baseline`": command("baseline", *options, "--out", folder / "baseline"),
        "`neurosru report`": command("report", folder / "test"),
    }
    rows = [(name, cost.seconds, cost.cpu_seconds) for name, cost in costs.items()]
    return f"""At the paper's size: {sum(PAPER.sizes)} subjects, and 2 tracts of {PAPER.nodes} nodes.

{table(["Command", "Seconds", "CPU seconds"], rows)}
"""


def _reading(setting: Setting) -> str:
    rows = []
    for tracts, subjects, nodes in setting.size([(2, 50, 100), (20, 500, 100)], [(2, 20, 10)]):
        path = write_study(setting.scratch, study(tracts, subjects, nodes))[0]
        ours, peer = partial(neurosru.read_profiles, path), partial(pd.read_csv, path, sep="\t")
        rows.append((f"{tracts * subjects * nodes:,}", timed(ours, 2).seconds, timed(peer, 2).seconds))
    return f"""Reading a table of tensors. `read_profiles` also checks it and lays it out by tract.

{table(["Rows", "`read_profiles`, seconds", "`pandas.read_csv`, seconds"], rows, 3)}
"""
