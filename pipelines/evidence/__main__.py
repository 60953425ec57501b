"""Regenerate reports/evidence.md and reports/evidence.svg."""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from joblib import Parallel, delayed, parallel_config
from matplotlib import rc_context
from matplotlib.figure import Figure

from neurosru.files import write_text
from pipelines.evidence.rivals import REFIT_RESAMPLES, RESAMPLES, Tests, all_tests, both_refits
from pipelines.markdown import markdown
from pipelines.simulator import PLANARITY, RADIAL, SIZE, Scenario, simulate

EFFECTS = {
    "Narrow FA lesion": Scenario(shift=0.05, width=0.03),
    "Broad RD lesion": Scenario(shift=0.045, direction=RADIAL, centre=0.65, width=0.12),
    "Diffuse FA": Scenario(shift=0.03),
    "Diffuse MD": Scenario(shift=0.016, direction=SIZE),
    "Planarity": Scenario(shift=0.03, direction=PLANARITY, width=0.15),
    "Local twist": Scenario(twist=2.5, width=0.08),
    "Rougher profile": Scenario(smoothness=0.85),
    "FA lesion, 12 v 12": Scenario((12, 12), shift=0.08, width=0.08),
    "FA lesion, 8 pairs": Scenario((8, 8), shift=0.06, width=0.06, paired=True),
}
NULLS = {
    "No difference": Scenario(),
    "Head pose": Scenario(pose=6),
    "Age gap": Scenario(age_gap=10),
    "Unequal sites": Scenario(sites=True),
    "Pairs, 12 v 12": Scenario((12, 12), paired=True),
}
EQUAL_MEANS = {
    "Noisier patients": Scenario(noise=1.5),
    "Wider spread, 14 v 80": Scenario((14, 80), spread=1.5),
    "Wider spread, 6 v 24": Scenario((6, 24), spread=1.5),
}
REFITS = {
    "No difference": Scenario((16, 16)),
    "Age gap and sites": Scenario((16, 16), age_gap=10, sites=True),
    "Rougher profile": Scenario((16, 16), smoothness=0.65),
}


def _one(tests: Tests, scenario: Scenario, key: list[int]) -> dict[str, float]:
    rng = np.random.default_rng(key)
    return tests(simulate(scenario, rng), int(rng.integers(2**32)))


def rates(tests: Tests, scenarios: dict[str, Scenario], cohorts: int, seed: int, jobs: int) -> pd.DataFrame:
    """The share of cohorts with p at most 0.05, by scenario and test."""
    rows = {}
    with parallel_config("loky", inner_max_num_threads=1), Parallel(jobs) as parallel:
        for name, scenario in scenarios.items():
            typer.echo(name, err=True)
            found = parallel(
                delayed(_one)(tests, scenario, [seed, k, *name.encode()]) for k in range(cohorts)
            )
            rows[name] = (pd.DataFrame(found) <= 0.05).mean()
    return pd.DataFrame(rows).T.rename_axis("Scenario")


def draw(path: Path, power: pd.DataFrame, errors: pd.DataFrame) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    colours = ["#d55e00", "#e69f00", "#cc79a7", "#999999", "#0072b2", "#56b4e9", "#009e73", "#000000"]
    for axes, table, title in zip(
        figure.subplots(1, 2), (power, errors), ("Power", "False positives"), strict=True
    ):
        for k, (name, marker, colour) in enumerate(zip(table, "oDsx^v<+", colours, strict=True)):
            axes.plot(
                table[name], np.arange(len(table)) + 0.09 * (k - 3.5), marker, color=colour, ms=5, label=name
            )
        for row in range(0, len(table), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.95", lw=0)
        axes.axvline(0.05, color="0.4", lw=0.8, ls="--")
        axes.set_yticks(range(len(table)), table.index)
        axes.set(
            title=title,
            xlabel="Share of cohorts with p ≤ 0.05",
            ylim=(len(table) - 0.5, -0.5),
            xlim=(0, None),
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "evidence"}):
        figure.savefig(path, metadata={"Date": None})


def main(out: Path = Path("reports"), cohorts: int = 400, seed: int = 0, jobs: int = -1) -> None:
    power, nulls, equal = (
        rates(all_tests, each, cohorts, seed, jobs) for each in (EFFECTS, NULLS, EQUAL_MEANS)
    )
    refits = rates(both_refits, REFITS, cohorts, seed, jobs)
    power.loc["Mean"] = power.mean()
    usual = power.iloc[:-1, 4:]
    beaten = [
        f"{name} ({usual.loc[name].idxmax()}, by {gap:.2f})"
        for name, gap in (usual.max(axis=1) - power["SPD-SRU, any"]).items()
        if gap > 0
    ]
    text = f"""# Power and false positives

Written by `python -m pipelines.evidence --cohorts {cohorts} --seed {seed}`.

Each cell is the share of {cohorts} cohorts from [the simulator](../pipelines/simulator.py) with p ≤ 0.05,
under {RESAMPLES} relabellings. Its standard error is {np.sqrt(0.05 * 0.95 / cohorts):.3f} at 0.05, and at
most {np.sqrt(0.25 / cohorts):.3f}. Cohorts are 50 against 44, with 33 nodes, unless the row says otherwise.

- **SPD-SRU, any** and **mean** are `pvalue` and `pvalue_mean`.
- **Without the model** keeps only the contrasts of mean profiles: no innovations, weights or roughness.
- **Uncentred** reads the paper literally: raw tensors, and a distance between the weights alone.
- The **node-wise** tests are max-t over FA, or over FA, MD, AD and RD. Every test gets aligned tensors and
  the same design.

![Power and false positives by scenario](evidence.svg)

## Power

{markdown(power, 2)}

A usual test beats ours in: {"; ".join(beaten) or "no scenario"}.

## False positives

{markdown(nulls, 3)}

## Equal means, unequal variability

These groups do differ, so "any" is right to reject. The test of means should not.

{markdown(equal, 3)}

## Full refit beside the Newton step

Cohorts of 16 against 16, under {REFIT_RESAMPLES} relabellings.

{markdown(refits, 3)}
"""
    write_text(out / "evidence.md", text)
    errors = pd.concat([nulls, equal.assign(**dict.fromkeys(["SPD-SRU, any", "Uncentred"], np.nan))])
    draw(out / "evidence.svg", power, errors)


if __name__ == "__main__":
    typer.run(main)
