from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neurosru import read_results, spdsru_test
from neurosru.design.arrays import two_group_design
from neurosru.geometry.tensors import scalar_measures
from neurosru.study.imaging import inputs_of
from neurosru.study.recipes import load_settings
from pipelines.evidence.rivals import ANY, MEANS, RESAMPLES, all_tests
from pipelines.simulator import RADIAL, Scenario, simulate

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.mark.parametrize("recipe", sorted(PIPELINES.glob("*.toml")), ids=lambda path: path.name)
def test_recipes_are_valid(recipe):
    assert load_settings({}, recipe).permutations == 10_000


def test_the_papers_recipe_is_its_protocol():
    settings = load_settings({"tract": ["LM1=a", "RM1=b"]}, PIPELINES / "paper_m1.toml")
    assert (settings.refit, *map(inputs_of(settings).nodes_of, settings.tracts)) == ("full", 33, 34)


def test_the_simulator_plants_what_it_says():
    scenario = Scenario((5, 5), 21, shift=0.1, direction=RADIAL, centre=0.5, width=0.05)
    planted, plain = simulate(scenario, 0), simulate(Scenario((5, 5), 21), 0)
    ratio = scalar_measures(planted.x) / scalar_measures(plain.x)
    np.testing.assert_allclose(ratio[:, 10, 2:], [[1, np.exp(0.1)]] * 5)
    np.testing.assert_allclose(ratio[:, 0], 1)
    np.testing.assert_array_equal(planted.y, plain.y)


def test_the_evidence_measures_the_shipped_test():
    cohort = simulate(Scenario((12, 12), 10, age_gap=5), 0)
    found = all_tests(
        np.concatenate([cohort.x, cohort.y]), two_group_design(np.arange(24) < 12, **cohort.design), 3
    )
    ours = spdsru_test(cohort.x, cohort.y, n_resamples=RESAMPLES, rng=3, **cohort.design)
    assert (found[ANY], found[MEANS]) == (ours.pvalue, ours.pvalue_mean)


@pytest.mark.parametrize(
    ("recipe", "cohort", "kind"),
    [("alsfrs", "als_sarica2017", "slope"), ("lifespan", "lifespan_yeatman2014", "curve")],
)
def test_the_real_cohorts_recipes_reach_a_report(recipe, cohort, kind, data, cli, tmp_path):
    subjects = pd.read_csv(data / cohort / "subjects.csv", index_col=0)
    subjects[subjects.get("class", subjects["subjectID"]) != "CTRL"].to_csv(
        tmp_path / "subjects.csv", index=False
    )
    inputs = [data / cohort / "nodes.csv", "--subjects", tmp_path / "subjects.csv", "--out", tmp_path / "out"]
    quick = ["--tracts", "Left Corticospinal", "--permutations", 99]
    cli("test", *inputs, *quick, "--config", PIPELINES / f"{recipe}.toml")
    assert read_results(tmp_path / "out").record.term.kind == kind
    assert "Left Corticospinal" in (tmp_path / "out" / "report.html").read_text("utf-8")
