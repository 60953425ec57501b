"""Which differences in acquisition a design allows for, judged by statsmodels' regressions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from neurosru.design.acquisition import allow_for
from neurosru.design.matrices import Design, Exchange
from neurosru.design.terms import Contrast, Term, two_groups
from neurosru.errors import InputError


def design_of(term, tested, groups=None, *, blocks=None, clusters=None, nuisance=None):
    n = len(tested)
    exchange = Exchange(
        np.zeros(n, int) if blocks is None else blocks, np.arange(n) if clusters is None else clusters
    )
    nuisance = np.empty((n, 0)) if nuisance is None else nuisance.reshape(n, -1)
    return Design(term, tested.reshape(n, -1).astype(float), nuisance, exchange, groups).checked()


def patients(n, **options):
    patient = np.arange(n) % 2
    return patient, design_of(two_groups("group", "PD", "control"), patient, 1 - patient, **options)


def slope(predictor, **options):
    term = Term("age", "slope", (Contrast("age", (1.0,), span=predictor.std()),), predictor="age")
    return design_of(term, predictor, **options)


def allowed(design, **columns):
    return allow_for(design, pd.DataFrame(columns))


def regression(design, values):
    """Its first coefficient is the tested one."""
    return sm.OLS(values, np.column_stack([design.tested, design.nuisance, np.ones(design.n)])).fit()


def noise_of(rng, levels):
    return levels * rng.lognormal(0, 0.2, len(levels))


def test_an_unknown_or_uniform_acquisition_changes_nothing():
    _, design = patients(20)
    assert allow_for(design, pd.DataFrame())[0] is design
    assert allowed(design, noise=[np.nan] * 20, voxel_size=2.0, fitted_by="fsl")[0] is design


@pytest.mark.parametrize("n", [6, 40, 20_000])
def test_trivial_differences_are_ignored_even_where_they_follow_the_groups(n):
    patient, design = patients(n)
    found = allowed(
        design, voxel_size=2 + 0.04 * patient, directions=30.0 - patient, b_value=1000.0 - 5 * patient
    )
    assert found[0] is design


@pytest.mark.parametrize("n", [10, 40])
def test_noise_that_varies_by_chance_is_seldom_allowed_for_and_never_refused(n):
    rng, (_, design) = np.random.default_rng(0), patients(n)
    names = [allowed(design, noise=noise_of(rng, np.full(n, 0.05)))[1] for _ in range(200)]
    assert np.mean([bool(each) for each in names]) < 0.17


@pytest.mark.parametrize(
    ("column", "control", "other", "words"),
    [
        ("noise", 0.04, 0.1, r"noise \(PD: 0.1; control: 0.04\)"),
        ("voxel_size", 2.0, 2.5, r"voxel size \(PD: 2.5; control: 2\).*Resample"),
        ("directions", 64.0, 12.0, "number of directions"),
        ("b_value", 1000.0, 1500.0, "b-value"),
        ("fitted_by", "fsl", "mrtrix", r"fitting program \(PD: mrtrix; control: fsl\).*one program"),
        ("map_kind", "graded", "mask", "kind of tract map"),
    ],
)
def test_a_difference_is_allowed_for_where_groups_overlap_and_refused_where_not(
    column, control, other, words
):
    patient, design = patients(40)
    with pytest.raises(InputError, match=words):
        allowed(design, **{column: np.where(patient, other, control)})
    changed = patient * (np.arange(40) >= 10)
    adjusted, names = allowed(design, **{column: np.where(changed, other, control)})
    assert len(names) == 1
    assert regression(adjusted, 7 * changed + 2 * patient).params[0] == pytest.approx(2)


def test_blocks_or_a_covariate_that_hold_the_protocol_leave_nothing_to_allow_for():
    site = (np.arange(40) < np.tile([8, 32], 20)).astype(int)
    columns = {"voxel_size": 2.0 + site, "fitted_by": np.where(site, "fsl", "mrtrix")}
    assert allowed(patients(40)[1], **columns)[1]
    assert allowed(patients(40, blocks=site)[1], **columns)[1] == ()
    assert allowed(patients(40, nuisance=site * 1.0)[1], **columns)[1] == ()


@pytest.mark.parametrize(("n", "ratio"), [(40, 1.6), (2000, 1.6), (2000, 1.1)])
def test_a_bias_that_levels_off_gives_no_more_findings_than_chance(n, ratio):
    rng, (patient, design) = np.random.default_rng(1), patients(n)
    rejected = []
    for _ in range(200):
        noise = noise_of(rng, 0.05 * ratio**patient)
        values = 0.05 * np.tanh((noise / 0.09) ** 2) + rng.normal(0, 0.03, n)
        designs = design, allowed(design, noise=noise)[0]
        rejected.append([regression(each, values).pvalues[0] < 0.05 for each in designs])
    unadjusted, adjusted = np.mean(rejected, axis=0)
    assert unadjusted > 0.3
    assert adjusted < 0.095


def test_noise_without_overlap_is_refused():
    patient, design = patients(40)
    with pytest.raises(InputError, match="noise"):
        allowed(design, noise=noise_of(np.random.default_rng(2), 0.03 * 4.0**patient))


def test_a_slope_allows_for_noise_that_rises_with_its_predictor():
    age = np.linspace(20, 80, 60)
    noise = noise_of(np.random.default_rng(3), age / 1000)
    adjusted, names = allowed(slope(age), noise=noise)
    assert names == ("noise",)
    assert regression(adjusted, noise**2 + age).params[0] == pytest.approx(1, abs=1e-9)


def test_one_of_three_groups_on_its_own_protocol_is_refused():
    groups = np.arange(30) % 3
    weights = {"a - b": (1.0, -1.0), "a - c": (1.0, 0.0), "b - c": (0.0, 1.0)}
    term = Term("group", "groups", tuple(Contrast(*each) for each in weights.items()), "group", tuple("abc"))
    with pytest.raises(InputError, match="a: 2; b: 3; c: 2"):
        allowed(design_of(term, np.eye(3)[groups, :2], groups), voxel_size=2.0 + (groups == 1))


def test_with_repeated_scans_only_what_follows_the_tested_term_counts():
    person, visit = np.divmod(np.arange(60), 3)
    upgraded = 2.0 + (visit > 1)
    between = design_of(two_groups("group", "PD", "control"), person % 2, 1 - person % 2, clusters=person)
    within = slope(visit * 1.0, blocks=person, clusters=person)
    assert allowed(between, voxel_size=upgraded)[1] == ()
    assert allowed(within, voxel_size=2.0 + person % 2)[1] == ()
    assert allowed(within, voxel_size=upgraded)[1] == ("voxel size",)
    with pytest.raises(InputError, match="voxel size"):
        allowed(between, voxel_size=2.0 + person % 2)
    with pytest.raises(InputError, match="voxel size"):
        allowed(
            patients(20, blocks=np.arange(20) // 2, clusters=np.arange(20) // 2)[1], voxel_size=[2, 3] * 10
        )


def test_what_is_not_known_of_some_scans_is_no_reason_to_refuse():
    patient, design = patients(20)
    noise, program = np.where(patient, np.nan, np.linspace(0.03, 0.05, 20)), [None, "fsl", "dipy", "fsl"] * 5
    assert allowed(design, noise=noise, fitted_by=program)[0] is design
