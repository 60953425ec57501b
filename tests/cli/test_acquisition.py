"""Cohorts whose groups differ in acquisition and in nothing else, from their images to results.tsv."""

import numpy as np
import pandas as pd
import phantoms as ph

QUICK = ["--permutations", 499, "--jobs", 1]


def write_cohort(folder, noise, zooms):
    """Patients are the odd rows. Returns the arguments that name the images."""
    rng, (bvals, bvecs) = np.random.default_rng(0), ph.scheme(directions=12)
    names = [f"s{k:02}" for k in range(len(noise))]
    for name, level, zoom in zip(names, noise, zooms, strict=True):
        shape, affine = ph.grid("LAS", (8, 8, 14), zoom)
        tensor = ph.fibre(np.array([0, 0, 1.0])) * rng.lognormal(0, 0.015)
        errors = rng.normal(0, 1000 * level, (2, *shape, len(bvals)))
        signal = np.hypot(ph.signal(tensor, bvals, bvecs) + errors[0], errors[1])
        ph.write_dwi(folder, signal, affine, bvals, bvecs, name)
    shape, affine = ph.grid("LAS", (8, 8, 14))
    tract = ph.save(folder / "tract.nii", (np.abs(ph.world(shape, affine)) < [6, 6, 12]).all(axis=-1), affine)
    ph.manifest(folder, names, group=np.resize(["control", "PD"], len(names)))
    return [folder / "manifest.csv", "--dwi", "{subject}.nii.gz", f"--tract=T={tract}", "--nodes", 6]


def means_row(folder):
    return pd.read_csv(folder / "results.tsv", sep="\t").set_index("test").loc["spdsru_mean"]


def test_noise_in_most_patients_is_a_finding_only_without_allowing_for_it(cli, tmp_path):
    noisy = np.tile([False, True], 12) & (np.arange(24) >= 6)
    cohort = write_cohort(tmp_path, np.where(noisy, 0.09, 0.02), [2.0] * 24)
    cli("run", *cohort, "--out", tmp_path / "run", *QUICK)
    row = means_row(tmp_path / "run")
    assert row["allowed_for"] == "noise"
    assert row["p_unadjusted"] < 0.01 and row["p"] > 0.05

    cli("test", tmp_path / "run/tensors.tsv", "--subjects", cohort[0], "--out", tmp_path / "test", *QUICK)
    pd.testing.assert_series_equal(means_row(tmp_path / "test"), row)


def test_voxel_sizes_that_follow_the_groups_are_refused_before_any_work(cli, tmp_path):
    cohort = write_cohort(tmp_path, [0.02] * 8, [2.0, 2.5] * 4)
    refused = cli("run", *cohort, "--out", tmp_path / "out", *QUICK, status=2)
    assert "voxel size (PD: 2.5; control: 2)" in " ".join(refused.err.split())
    assert not (tmp_path / "out").exists()
