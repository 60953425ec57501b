"""From a real head's images to the report: what was planted is found, and where it was planted."""

import nibabel as nib
import numpy as np
import pandas as pd
import phantoms as ph
import pytest
from scipy.ndimage import gaussian_filter

from neurosru import read_results
from neurosru.geometry.tensors import from_components

LESION_Z, ODI_Z, DROPOUT_Z = -14, 10, -32
SCANS = 20


@pytest.fixture(scope="module")
def cohort(data, tmp_path_factory):
    """Patients have more RD at LESION_Z in the right tract, and more ODI at ODI_Z in the left.

    The slice at DROPOUT_Z of the control s04 is spoilt.
    """
    folder, head = tmp_path_factory.mktemp("head"), data / "prisma_head"
    image = nib.load(head / "mrtrix/ortho_tensor.nii.gz").slicer[18:54, 22:50]
    tensors = from_components(np.nan_to_num(image.get_fdata()), ph.ORDERS["mrtrix"].split())
    values, vectors = np.linalg.eigh(tensors)
    x, _, z = np.moveaxis(ph.world(image.shape[:3], image.affine), -1, 0)
    rng = np.random.default_rng(0)

    def variation(*shape):
        field = gaussian_filter(rng.normal(size=z.shape + shape), 2, axes=(0, 1, 2))
        return 0.04 * field / field.std()

    for k in range(SCANS):
        patient, logs = k % 2, variation(3)
        logs[..., :2] += (0.25 * patient * (np.abs(z - LESION_Z) < 5) * (x > 4))[..., None]
        if k == 4:
            logs[np.abs(z - DROPOUT_Z) < 1.5, 2] += 0.7
        own = (vectors * (values * np.exp(logs))[..., None, :]) @ vectors.mT
        ph.write_tensors(folder / f"s{k:02}/tensor.nii", own, image.affine, "mrtrix")
        odi = 0.2 * np.exp(variation() + 0.25 * patient * (np.abs(z - ODI_Z) < 5) * (x < 4))
        ph.save(folder / f"s{k:02}/odi.nii", odi, image.affine)
    groups = {"subject": [f"s{k:02}" for k in range(SCANS)], "group": ["control", "patient"] * (SCANS // 2)}
    pd.DataFrame(groups).to_csv(folder / "cohort.csv", index=False)
    return folder


def heights(path):
    image = nib.load(path)
    return nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata()))[:, 2]


def test_each_lesion_is_mapped_in_its_own_measure_and_the_dropout_is_flagged(cli, data, cohort, tmp_path):
    tracts = [f"--tract={side}={data}/prisma_head/tracts/cst_{side.lower()}.nii.gz" for side in "LR"]
    images = ["--tensor", "{subject}/tensor.nii", "--metric", "odi={subject}/odi.nii", "--nodes", 28]
    cli("run", cohort / "cohort.csv", *tracts, *images, "--out", tmp_path, "--permutations", 999, "--jobs", 1)
    results = read_results(tmp_path)

    found = results.nodes.query("p_fwer <= 0.05").groupby("tract")["measure"].agg(set)
    assert found["L"] == {"odi"}
    assert {"fa", "rd"} <= found["R"] and "odi" not in found["R"]
    assert not len(heights(tmp_path / "maps/01-L/fa_significant.nii.gz"))
    for path, planted in (("01-L/odi", ODI_Z), ("02-R/rd", LESION_Z)):
        significant = heights(tmp_path / f"maps/{path}_significant.nii.gz")
        assert np.abs(significant - planted).max() < 5
        assert np.ptp(significant) > 5

    flags = results.qc.query("flag != ''").set_index(["subject", "tract"])["flag"]
    assert flags.index.tolist() == [("s04", "L"), ("s04", "R")]
    nodes = results.nodes.query("tract == 'L'")
    assert f"node {nodes['node'][(nodes['z'] - DROPOUT_Z).abs().idxmin()]}" in flags["s04", "L"]
    assert "flagged scans against their cohort: s04 in L" in (tmp_path / "report.html").read_text("utf-8")
    assert (tmp_path / "figures/flagged-scans.svg").read_text("utf-8").count("<image") >= 2
