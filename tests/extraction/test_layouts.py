"""Studies as FSL, HCP, BIDS and QSIPrep lay them out, with a bare participants.tsv."""

import nibabel as nib
import numpy as np
import phantoms as ph
import pytest

from neurosru.errors import InputError
from neurosru.parallel import Executor
from neurosru.tables.subjects import read_subjects


def lay_out(folder, dwi, bval=None, bvec=None, codes="LAS", table=None):
    """A head under these names, and its tract as map.nii.gz."""
    written = ph.write_head(folder / "new", ph.grid(codes), table=table).parent
    names = {
        "dwi.nii.gz": f"{dwi}.nii.gz",
        "dwi.bval": bval or f"{dwi}.bval",
        "dwi.bvec": bvec or f"{dwi}.bvec",
    }
    for old, new in (names | {"tract.nii.gz": "map.nii.gz"}).items():
        (folder / new).parent.mkdir(parents=True, exist_ok=True)
        (written / old).replace(folder / new)


def assert_true_tensors(folder, table, **options):
    (folder / "participants.tsv").write_text(table)
    inputs = ph.inputs(**{"tract": {"T": "map.nii.gz"}, **options})
    result = ph.extract(read_subjects(folder / "participants.tsv"), inputs, Executor())
    assert ph.distance(result.tracts["T"].tensors, ph.tube_truth()).max() < 1e-4
    return result


def test_fsl_and_xtract_folders(tmp_path):
    lay_out(tmp_path, "007/data", "007/bvals", "007/bvecs")
    (tmp_path / "007/tracts/cst_l").mkdir(parents=True)
    (tmp_path / "map.nii.gz").rename(tmp_path / "007/tracts/cst_l/densityNorm.nii.gz")
    assert_true_tensors(tmp_path, "subject\n007\n", dwi="{subject}", tract={"T": "{subject}/tracts/cst_l"})


def test_eddys_rotated_directions_come_before_the_scanners(tmp_path):
    lay_out(tmp_path, "a/eddy", "a/bvals", "a/eddy.eddy_rotated_bvecs")
    np.savetxt(tmp_path / "a/bvecs", ph.scheme()[1][:, ::-1])
    assert_true_tensors(tmp_path, "subject\na\n", dwi="{subject}/eddy")


def test_hcp_folders(tmp_path):
    bvals, bvecs = ph.scheme((1000, 2000, 3000))
    bvals[0], bvecs[0] = 5, [0.6, 0.8, 0]
    folder = "100307/T1w/Diffusion"
    lay_out(tmp_path, f"{folder}/data", f"{folder}/bvals", f"{folder}/bvecs", table=(bvals, bvecs))
    ph.save(tmp_path / folder / "nodif_brain_mask.nii.gz", ph.in_brain(ph.world(*ph.grid())), ph.grid()[1])
    pattern = "{subject}/T1w/Diffusion"
    result = assert_true_tensors(
        tmp_path, "Subject\n100307\n", dwi=pattern, mask=f"{pattern}/nodif_brain_mask"
    )
    assert "only b = 1000" in result.notes[0]


@pytest.mark.parametrize(
    "pattern", ["{subject}/*/dwi/*_dwi.nii.gz", "sub-{subject}/ses-{session}/dwi/*.nii.gz"]
)
def test_bids_with_inherited_gradient_tables(tmp_path, pattern):
    lay_out(tmp_path, "sub-01/ses-1/dwi/sub-01_ses-1_acq-b_dwi", "dwi.bval", "acq-b_dwi.bvec")
    for decoy in ("dwi.bvec", "acq-a_dwi.bvec"):
        np.savetxt(tmp_path / decoy, ph.scheme()[1][:, ::-1])
    assert_true_tensors(tmp_path, "participant_id\tsession\nsub-01\t1\n", dwi=pattern)


@pytest.mark.parametrize("with_table", [True, False])
def test_qsiprep(tmp_path, with_table):
    name = "sub-01/dwi/sub-01_space-ACPC_desc-preproc_dwi"
    lay_out(tmp_path, name, codes="LPS")
    bvals, bvecs = ph.scheme()
    np.savetxt(tmp_path / f"{name}.bvec", (bvecs * [-1, -1, 1]).T)
    if with_table:
        np.savetxt(
            tmp_path / f"{name}.b", np.column_stack([bvecs, bvals]), header="command_history: mrconvert"
        )
    result = assert_true_tensors(
        tmp_path, "participant_id\nsub-01\n", dwi="{subject}/dwi/*preproc_dwi.nii.gz"
    )
    assert (str(tmp_path / f"{name}.b") in result.provenance.inputs) == with_table


@pytest.mark.parametrize("codes", ["RAS", "LAS"])
def test_clinica_names_its_files_as_qsiprep_does_but_follows_fsl(tmp_path, codes):
    lay_out(tmp_path, "sub-01/sub-01_space-T1w_desc-preproc_dwi", codes=codes)
    assert_true_tensors(tmp_path, "participant_id\nsub-01\n", dwi="{subject}/*preproc_dwi.nii.gz")


def test_dtifit_on_qsipreps_directions(tmp_path):
    shape, affine = ph.grid("LPS")
    tensors = np.diag([-1, -1, 1]) @ ph.tube_tensors(ph.world(shape, affine)) @ np.diag([-1, -1, 1])
    ph.save(tmp_path / "a/dti_tensor.nii.gz", ph.components(tensors, "fsl"), affine)
    ph.save(tmp_path / "map.nii.gz", ph.tube_map(ph.world(shape, affine)), affine)
    with pytest.raises(InputError, match="x axis mirrored.*`bvec_convention`"):
        assert_true_tensors(tmp_path, "subject\na\n", tensor="{subject}/dti")
    assert_true_tensors(tmp_path, "subject\na\n", tensor="{subject}/dti", bvec_convention="voxel")


def test_manifest_cells_written_on_windows(tmp_path):
    lay_out(tmp_path, "my scans/a [1]/dwi")
    nib.save(nib.load(tmp_path / "my scans/a [1]/dwi.nii.gz"), tmp_path / "my scans/a [1]/dwi.nii")
    assert_true_tensors(tmp_path, "subject\tdwi\r\na\tmy scans\\a [1]\\dwi.nii\r\n", dwi=None)


def test_several_runs_in_some_subjects_are_told_once(tmp_path):
    for subject, runs in (("1", "12"), ("2", "1"), ("3", "123")):
        for run in runs:
            lay_out(tmp_path, f"sub-{subject}/dwi/sub-{subject}_run-{run}_dwi")
    patterns = {role: f"sub-{{subject}}/dwi/*.{role}" for role in ("bval", "bvec")}
    with pytest.raises(InputError) as raised:
        assert_true_tensors(tmp_path, "subject\n1\n2\n3\n", dwi="sub-{subject}/dwi/*.nii.gz", **patterns)
    (problem,) = raised.value.problems
    assert problem.startswith("Subjects 1, 3: the dwi pattern")
    assert "differ in run. Narrow it" in problem


def test_a_pattern_takes_neither_one_of_two_files_nor_another_subjects(tmp_path):
    for name in ("sub-10_dwi", "sub-2_run-1_dwi", "sub-2_run-2_dwi", "sub-3_dwi", "sub-31_dwi"):
        lay_out(tmp_path, name)
    with pytest.raises(InputError) as raised:
        assert_true_tensors(tmp_path, "subject\n1\n2\n3\n", dwi="sub-{subject}*.nii.gz")
    missing, twice = raised.value.problems
    assert missing.startswith("Subject 1: no dwi file")
    assert twice.startswith("Subject 2: the dwi pattern sub-{subject}*.nii.gz matches several files")
