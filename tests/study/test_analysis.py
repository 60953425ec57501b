from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from neurosru import InputError, align, cramer_test, read_sequences, spdsru_test
from neurosru.design.sample import Sample
from neurosru.parallel import Executor
from neurosru.profiles import Profiles, Tract
from neurosru.study.analysis import analyse, tabulate
from neurosru.study.plan import copies, make_plan
from pipelines.simulator import RADIAL, Scenario, simulate


def planned(cohorts, missing=(), permutations=199, seed=0, **changes):
    """``missing`` gives, for the first tracts, the rows that they lack."""
    n_a, n = len(cohorts[0].x), len(cohorts[0].x) + len(cohorts[0].y)
    ids, tracts, qc = np.array([f"s{i:02}" for i in range(n)], dtype=object), {}, []
    for k, cohort in enumerate(cohorts):
        here = ~np.isin(np.arange(n), missing[k] if k < len(missing) else [])
        tensors = np.concatenate([cohort.x, cohort.y])[here]
        tracts[f"t{k}"] = Tract(tuple(ids[here]), tensors, np.arange(tensors.shape[1]))
        qc += [(i, f"t{k}", kept, "" if kept else "empty map") for i, kept in zip(ids, here, strict=True)]
    left_out = pd.DataFrame(columns=["subject", "group", "reason"])
    sample = Sample(tuple(ids), ("A", "B"), np.arange(n) < n_a, pd.DataFrame(index=ids), None, None, left_out)
    sequences = Profiles(tracts, pd.DataFrame(qc, columns=["subject", "tract", "included", "reason"]))
    return make_plan(sequences, replace(sample, **changes), {i: i for i in ids}, permutations, seed)


def tables(plan, refit="newton"):
    return tabulate(plan, analyse(plan, refit, Executor()))[0]


def test_one_tract_gives_the_python_functions_p_values():
    cohort = simulate(Scenario((12, 10), 12, age_gap=5, sites=True), 0)
    design = {
        "covariates": pd.DataFrame({"age": cohort.design["covariates"]}),
        "blocks": cohort.design["blocks"],
    }
    results = tables(planned([cohort], **design))["results"]
    model = spdsru_test(cohort.x, cohort.y, n_resamples=199, rng=0, **design)
    aligned = align(np.concatenate([cohort.x, cohort.y]))
    baseline = cramer_test(aligned[:12], aligned[12:], n_resamples=199, rng=0, **design)
    assert list(results["p"]) == list(results["p_fwer"]) == [model.pvalue, model.pvalue_mean, baseline.pvalue]


def test_family_wise_error_holds_over_null_tracts_with_missing_subjects():
    raw, corrected = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        cohorts = [simulate(Scenario((8, 8), 5), rng) for _ in range(8)]
        found = tables(planned(cohorts, [rng.choice(16, 2) for _ in range(5)], 399, seed))
        by_test = found["results"].groupby("test")
        raw.append(by_test["p"].min())
        corrected.append(
            [*by_test["p_fwer"].min(), *(found[name]["p_fwer"].min() for name in ("parts", "nodes"))]
        )
    assert np.mean(np.less_equal(raw, 0.05)) > 0.2
    # More than 6 of 40 has a chance of 0.3% at a true rate of 0.05.
    assert np.less_equal(corrected, 0.05).sum(axis=0).max() <= 6


def test_a_lesion_is_flagged_at_its_own_nodes_only():
    lesion = Scenario((30, 30), shift=0.25, direction=RADIAL, centre=0.25, width=0.04)
    strays = 0
    for seed in range(10):
        cohorts = [simulate(lesion, seed), simulate(Scenario((30, 30)), 100 + seed)]
        nodes = tables(planned(cohorts, seed=seed), refit=None)["nodes"]
        flagged = nodes[nodes["p_fwer"] <= 0.05]
        peak = flagged.query("tract == 't0' and node == 8").set_index("measure")["effect"]
        assert peak["fa"] < -1 and peak["rd"] > 1
        strays += not flagged.eval("tract == 't0' and 5 <= node <= 11").all()
    assert strays <= 2


def test_calling_the_other_group_a_changes_signs_only():
    cohorts = [simulate(Scenario((11, 9), 8), seed) for seed in range(2)]
    one, other = (
        tables(planned(cohorts, [[0]], first=(np.arange(20) < 11) == side)) for side in (True, False)
    )
    pd.testing.assert_frame_equal(one["results"][["p", "p_fwer"]], other["results"][["p", "p_fwer"]])
    np.testing.assert_allclose(one["nodes"]["effect"], -other["nodes"]["effect"])


def test_a_small_tract_is_enumerated_and_a_hopeless_one_skipped_with_the_reason():
    cohorts = [simulate(Scenario((10, 10), 6, shift=0.5), seed) for seed in range(3)]
    plan = planned(cohorts, [range(4, 17), range(1, 10)], 999)
    assert list(plan.skipped) == ["t1"] and "at least 2" in plan.skipped["t1"]
    results = tables(plan)["results"].query("test == 'spdsru'").set_index("tract")
    assert list(results.loc["t0", ["n", "exact", "p", "p_min"]]) == [7, True, 1 / 35, 1 / 35]
    assert not results.loc["t2", "exact"] and (results["p_fwer"] >= results["p"]).all()


def test_a_scan_without_its_pair_is_left_out_of_that_tract_only():
    cohorts = [simulate(Scenario((6, 6), 6, paired=True), seed) for seed in range(2)]
    plan = planned(cohorts, [[2]], pairs=cohorts[0].design["pairs"])
    assert [tract.design.n for tract in plan.tracts] == [10, 12]
    assert plan.qc[~plan.qc["included"]][["subject", "tract", "group", "reason"]].to_numpy().tolist() == [
        ["s02", "t0", "A", "empty map"],
        ["s08", "t0", "B", "the other scan of the pair is missing"],
    ]


def test_one_scan_under_two_ids_is_pointed_out():
    cohort = simulate(Scenario((4, 4), 3), 0)
    assert copies(planned([cohort])) == []
    cohort.y[1] = cohort.x[2]
    assert "(s02 = s05)" in copies(planned([cohort, cohort]))[0]


def test_too_many_relabellings_are_refused():
    with pytest.raises(InputError, match="exceeds the limits"):
        planned([simulate(Scenario((3, 3), 2), 0)] * 11, permutations=10**6)


def test_als_shows_the_published_stretch_after_adjusting_for_age_and_sex(data, cli, tmp_path):
    folder, tract = data / "als_sarica2017", "Right Corticospinal"
    design = ["--group", "class", "--covariates", "age,gender", "--tracts", tract, "--permutations", 1999]
    printed = cli(
        "test", folder / "nodes.csv", "--subjects", folder / "subjects.csv", "--out", tmp_path, *design
    )
    assert "no orientation" in printed.out and "FA is lower in ALS" in printed.out
    nodes = pd.read_csv(tmp_path / "nodes.tsv", sep="\t").query("p_fwer <= 0.05")
    for measure, sign in (("fa", -1), ("rd", 1)):
        flagged = nodes[nodes["measure"] == measure]
        assert set(flagged["node"]) >= set(range(33, 42))
        assert (np.sign(flagged["effect"]) == sign).all()
    assert not read_sequences(folder / "nodes.csv", [tract]).oriented
