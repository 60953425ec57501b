"""`demo`, `check`, `extract` and `run`."""

import pandas as pd

from neurosru import read_results
from neurosru.datasets.demo import LESION_CENTRE


def test_the_demo_finds_its_lesion_and_the_steps_apart_give_the_same(cli, tmp_path):
    cli("demo", "--out", tmp_path, "--jobs", 1)
    demo = read_results(tmp_path)
    p = demo.results.set_index(["tract", "test"])["p_fwer"]
    assert p["LM1", "spdsru_mean"] < 0.005 and p["RM1"].min() > 0.05
    flagged = demo.nodes.query("p_fwer <= 0.05")
    assert set(flagged["tract"]) == {"LM1"} and (abs(flagged["node"] / 32 - LESION_CENTRE) < 0.2).all()

    manifest, out = tmp_path / "cohort" / "manifest.tsv", ["--out", tmp_path, "--jobs", 1]
    tracts = [f"--tract={name}={tmp_path}/cohort/{{subject}}/{name}.nii.gz" for name in ("LM1", "RM1")]
    saved = {name: (tmp_path / name).read_bytes() for name in ("results.tsv", "qc.tsv", "tensors.tsv")}
    cli("extract", manifest, *tracts, *out)
    assert (tmp_path / "report.html").exists()
    cli("test", tmp_path / "tensors.tsv", "--subjects", manifest, "--covariates", "age", *out)
    assert saved == {name: (tmp_path / name).read_bytes() for name in saved}
    assert (tmp_path / "figures" / "tract-01-lm1-anatomy.svg").exists()

    assert "have been removed" in cli("extract", manifest, *tracts, "--nodes", "RM1=20", *out).err
    assert not (tmp_path / "results.tsv").exists()
    assert pd.read_csv(tmp_path / "tensors.tsv", sep="\t").groupby("tract")["node"].max().tolist() == [32, 19]

    table = pd.read_csv(manifest, sep="\t")[:8].assign(site=["a", "b"] * 4)
    table.loc[1, "dwi"], table.loc[4, "bvec"] = "gone.nii.gz", "sub-05/dwi.bval"
    table.to_csv(manifest, sep="\t", index=False)
    checked = cli("check", manifest, tracts[0], "--blocks", "site", "--jobs", 1, status=2)
    assert "4 (100%)" in checked.out
    refused = cli("run", manifest, tracts[0], "--blocks", "site", "--out", tmp_path / "new", status=2)
    for problem in ("cannot be told apart", "gone.nii.gz", "sub-05"):
        assert problem in checked.err and problem in refused.err
    assert not (tmp_path / "new").exists()


def test_the_demo_replaces_nobodys_cohort_or_tensors(cli, tmp_path):
    (tmp_path / "tensors.tsv").write_text("mine")
    assert "would be replaced" in cli("demo", "--out", tmp_path, status=2).err
    (tmp_path / "other" / "cohort").mkdir(parents=True)
    assert "not the demo's cohort" in cli("demo", "--out", tmp_path / "other", status=2).err
