import numpy as np
import pytest
from dipy.reconst import dti
from scipy import stats

from neurosru.design.matrices import make_design
from neurosru.stats.nodewise import compare_nodes
from pipelines.simulator import Scenario, simulate


def compared(scenario):
    cohort = simulate(scenario, 0)
    tensors = np.concatenate([cohort.x, cohort.y])
    first = np.arange(len(tensors)) < len(cohort.x)
    values = np.linalg.eigvalsh(tensors)[..., ::-1]
    functions = dti.fractional_anisotropy, dti.mean_diffusivity, dti.axial_diffusivity, dti.radial_diffusivity
    measures = np.stack([function(values) for function in functions], axis=-1).reshape(len(tensors), -1)
    table, _ = compare_nodes(tensors, np.arange(scenario.nodes), make_design(first, **cohort.design))
    return table, measures, first, cohort.design


@pytest.mark.parametrize("scenario", [Scenario((7, 20), 4, spread=2), Scenario((9, 9), 4, paired=True)])
def test_t_and_intervals_are_welchs_or_the_paired_ones(scenario):
    table, measures, first, _ = compared(scenario)
    a, b = measures[first], measures[~first]
    theirs = stats.ttest_rel(a, b) if scenario.paired else stats.ttest_ind(a, b, equal_var=False)
    np.testing.assert_allclose(table["t"], theirs.statistic)
    np.testing.assert_allclose(table[["difference_low", "difference_high"]].T, theirs.confidence_interval())
    np.testing.assert_allclose(
        table[["mean_b_low", "mean_b_high"]].T, stats.ttest_1samp(b, 0).confidence_interval()
    )
    cohens_d = stats.ttest_ind(a, b).statistic * np.sqrt(1 / len(a) + 1 / len(b))
    np.testing.assert_allclose(table["effect"], cohens_d)


def test_with_covariates_t_is_the_hc2_sandwichs():
    table, y, first, design = compared(Scenario((12, 15), 3, age_gap=8, sites=True))
    x = np.column_stack([first, np.ones(27), design["covariates"], design["blocks"]])
    solve = np.linalg.pinv(x)
    errors = (y - x @ solve @ y) ** 2 / (1 - np.diag(x @ solve))[:, None]
    np.testing.assert_allclose(table["difference"], solve[0] @ y)
    np.testing.assert_allclose(table["t"], solve[0] @ y / np.sqrt(solve[0] ** 2 @ errors))
