"""Template tracts carried into subjects by a registration."""

from functools import partial

import nibabel as nib
import numpy as np
import phantoms as ph
import pytest
from nibabel.affines import apply_affine
from scipy.io import savemat

from neurosru.errors import InputError
from neurosru.geometry.spd import expm, logm

POSE = ph.rigid((12, -8, 15), (4, -7, 5))


def bend(points):
    """A smooth warp of up to 3 mm, then the pose: from the template to the subject."""
    return apply_affine(POSE, points + 3 * np.sin(points[..., [2, 0, 1]] / 18))


def warped_tensors(field, to_subject, points):
    """The subject's tensors at its ``points``: the template's, with their principal axes carried along."""
    source = apply_affine(np.linalg.inv(POSE), points)
    for _ in range(15):
        source += (points - to_subject(source)) @ POSE[:3, :3]
    jacobian = np.stack(
        [(to_subject(source + 1e-4 * e) - to_subject(source)) / 1e-4 for e in np.eye(3)], axis=-1
    )
    values, vectors = np.linalg.eigh(field(source))
    first, second = ((jacobian @ vectors[..., k, None])[..., 0] for k in (2, 1))
    third = np.cross(first, second)
    frame = np.stack([third, np.cross(third, first), first], axis=-1)
    frame /= np.linalg.norm(frame, axis=-2, keepdims=True)
    return (frame * values[..., None, :]) @ frame.mT


def motor_tensors(points):
    """Roughly along the motor tracts of MNI space, and more isotropic upwards."""
    x, z = points[..., 0], points[..., 2]
    tangent = np.stack([np.tanh(x / 12) * (25 - z) / 130, np.full_like(z, -0.05), np.ones_like(z)], axis=-1)
    return ph.fibre(tangent, radial=4e-4 * np.exp(z / 150))


@pytest.mark.parametrize("kind", ["flirt", "fnirt", "ants"])
def test_a_turned_and_warped_phantom_returns_the_templates_tensors(data, tmp_path, kind):
    masks = {side: data / f"smatt_m1/roi_S_MATT_{side}_M1_2mm.nii.gz" for side in "LR"}
    mni = nib.load(masks["L"]).shape, nib.load(masks["L"]).affine
    shape, affine = ph.grid("PSR" if kind == "fnirt" else "RAS", (52, 36, 58), 2.5, turn=(5, 0, 8))
    scan = shape, ph.rigid(shift=(5.3, -31.1, 21.7)) @ affine
    to_subject = (lambda points: apply_affine(POSE, points)) if kind == "flirt" else bend
    tensors = warped_tensors(motor_tensors, to_subject, ph.world(*scan))
    ph.write_dwi(
        tmp_path / "a", ph.signal(tensors, *ph.scheme(directions=7)), scan[1], *ph.scheme(directions=7)
    )
    transform = {
        "flirt": lambda: ph.write_flirt(tmp_path / "diff2standard.mat", POSE, scan, mni),
        "fnirt": lambda: ph.write_fnirt(tmp_path / "diff2standard_warp.nii", bend, scan, mni),
        "ants": lambda: ph.write_ants_field(tmp_path / "warp.nii", bend, mni),
    }[kind]()
    tracts = {side: str(path) for side, path in masks.items()}
    result = ph.extracted(tmp_path, "a", tract=tracts, transform=str(transform), nodes=56)
    for side, tract in result.tracts.items():
        points = ph.world(*mni)[nib.load(masks[side]).get_fdata() > 0]
        logs = logm(motor_tensors(points))
        truth = expm(np.array([logs[points[:, 2] == z].mean(axis=0) for z in range(-36, 76, 2)]))
        assert ph.angle(tract.tensors, truth).max() < 0.5
        assert ph.distance(tract.tensors, truth).max() < 0.02
    assert result.qc.share_outside.max() == 0


TEMPLATE = ph.grid("LAS", (44, 40, 72), 1.0)
SCAN = ph.grid("LPS", (30, 34, 42), turn=(0, 4, 3))


@pytest.fixture
def cohort(tmp_path):
    ph.write_head(tmp_path / "a", SCAN, POSE)
    ph.save(tmp_path / "template.nii", ph.tube_map(ph.world(*TEMPLATE)), TEMPLATE[1])
    ph.write_flirt(tmp_path / "a/xfm.mat", POSE, SCAN, TEMPLATE)
    return tmp_path


def assert_true_tensors(folder, tract, **options):
    tensors = ph.sequences(folder, "a", tract={"T": tract}, **{"transform": "a/xfm.mat", **options})
    assert ph.distance(tensors, ph.tube_truth()).max() < 0.02


def test_a_subjects_own_map_in_template_space(cohort):
    (cohort / "template.nii").rename(cohort / "a/fdt_paths.nii")
    assert_true_tensors(cohort, "{subject}/fdt_paths.nii")


def test_a_cropped_map_or_streamlines_with_the_templates_image(cohort):
    nib.save(nib.load(cohort / "template.nii").slicer[4:, 3:, 5:], cohort / "cropped.nii")
    assert_true_tensors(cohort, "cropped.nii", template="template.nii")
    lines = [ph.tube_centre(np.linspace(-24, 24, 30)) + [x, y, 0] for x in (-2, 0, 2) for y in (-2, 0, 2)]
    ph.write_streamlines(cohort / "atlas.tck", lines)
    assert_true_tensors(cohort, "atlas.tck", template="template.nii")
    with pytest.raises(InputError, match="`template`"):
        assert_true_tensors(cohort, "atlas.tck")


@pytest.mark.parametrize("transform", ["a/xfm.mat", "warp.nii"])
def test_a_native_map_stays_in_place_and_its_tensors_turn_to_the_templates_axes(cohort, transform):
    ph.write_fnirt(cohort / "warp.nii", lambda points: apply_affine(POSE, points), SCAN, TEMPLATE)
    native, turned = (ph.sequences(cohort, "a", transform=each) for each in (None, transform))
    assert ph.distance(turned, POSE[:3, :3].T @ native @ POSE[:3, :3]).max() < 1e-4


def test_a_native_map_is_turned_by_the_warps_local_rotation(cohort):
    points = ph.world(*SCAN)
    tensors = warped_tensors(lambda source: ph.fibre(0 * source + [0, 0, 1]), bend, points)
    ph.write_tensors(cohort / "a/tensor.nii", tensors, SCAN[1], "mrtrix")
    ph.write_ants_field(cohort / "warp.nii", bend, TEMPLATE)
    turned = ph.sequences(cohort, "a", tensor="a/tensor.nii", transform="warp.nii")
    assert ph.angle(turned, ph.fibre(np.array([0.0, 0, 1]))).max() < 0.1


def test_a_registration_matches_native_maps_whatever_the_field_of_view(tmp_path):
    for name, (bottom, top), lift in zip("abc", [(-24, 16), (-16, 24), (-20, 20)], (0, 4, -2), strict=True):
        scan = (22, 20, 32 if name == "a" else 36), ph.rigid(shift=(0.1, 0, lift)) @ ph.centred()
        pose = ph.rigid(shift=(0, 0, lift))
        ph.write_head(tmp_path / name, scan, pose, tract=partial(ph.tube_map, bottom=bottom, top=top))
        ph.write_flirt(tmp_path / name / "xfm.mat", pose, scan, TEMPLATE)
    ph.save(tmp_path / "template.nii", np.zeros(TEMPLATE[0]), TEMPLATE[1])
    tensors = ph.sequences(tmp_path, "abc", transform="{subject}/xfm.mat", template="template.nii", nodes=16)
    assert ph.distance(tensors, ph.tube_truth(16, -16, 16)).max() < 0.01


def test_maps_in_each_subjects_structural_space_are_matched_by_anatomy(tmp_path):
    for name, height in zip("abc", (0, 9, -7), strict=True):
        ph.write_head(tmp_path / name, SCAN, POSE)
        lift = ph.rigid(shift=(0, 0, height))
        structural = TEMPLATE[0], lift @ TEMPLATE[1]
        ph.save(tmp_path / name / "map.nii", ph.tube_map(ph.world(*TEMPLATE)), structural[1])
        ph.write_flirt(tmp_path / name / "diff2str.mat", POSE @ np.linalg.inv(lift), SCAN, structural)
    tensors = ph.sequences(tmp_path, "abc", tract={"T": "{subject}/map"}, transform="{subject}/diff2str.mat")
    assert ph.distance(tensors, ph.tube_truth()).max() < 0.02


def test_an_mni_mask_that_another_program_stored_in_another_order(cohort):
    mni = (91, 109, 91), ph.from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72])
    mask = nib.Nifti1Image(ph.tube_map(ph.world(*mni), -23, 23).astype(np.uint8), mni[1])
    nib.save(ph.stored(mask, "LPS"), cohort / "mask.nii")
    ph.write_flirt(cohort / "a/xfm.mat", POSE, SCAN, mni)
    tensors = ph.sequences(cohort, "a", tract={"T": "mask.nii"}, transform="a/xfm.mat")
    assert ph.distance(tensors, ph.tube_truth(24, -23, 23)).max() < 0.03


def test_hcps_native_grid_is_not_taken_for_mni_space(tmp_path):
    """Both have one field of view. Only headers are read here."""
    hcp = ph.from_matvec(np.diag([-1.25, 1.25, 1.25]), [90, -126, -72])
    mni = ph.from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72])
    files = {
        "a/tensor": ((145, 174, 145, 6), hcp),
        "a/native": ((145, 174, 145), hcp),
        "a/mni": ((91, 109, 91), mni),
    }
    (tmp_path / "a").mkdir()
    for name, (shape, affine) in files.items():
        header = nib.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine).header
        header["sform_code"], header["vox_offset"] = 4, 352
        (tmp_path / f"{name}.nii").write_bytes(header.binaryblock + bytes(4))
    np.savetxt(tmp_path / "xfm.mat", np.eye(4))
    options = {"tensor": "a/tensor", "tract": {name: "{subject}/" + name for name in ("native", "mni")}}
    subjects = ph.manifest(tmp_path, "a")
    (problem,), _ = ph.check_images(subjects, ph.inputs(**options))
    assert "mni.nii is in MNI space, but the diffusion image is not" in problem
    problems, (note,) = ph.check_images(subjects, ph.inputs(**options, transform="xfm.mat"))
    assert not problems
    assert note.startswith("native lies in each subject's own space")


def test_an_image_on_a_templates_lattice_needs_no_transform_unless_qsiprep_wrote_it(tmp_path):
    shape, affine = ph.grid("LPS")
    mask = nib.Nifti1Image(ph.tube_map(ph.world(shape, affine))[1:].astype(np.uint8), None)
    mask.set_sform(affine @ ph.rigid(shift=(1, 0, 0)), "mni")
    nib.save(mask, tmp_path / "mni.nii")
    subjects, results = ph.manifest(tmp_path, "a"), []
    for name in ("warped", "sub-a_space-ACPC_desc-preproc_dwi"):
        path = ph.write_dwi(tmp_path, np.ones((*shape, 16)), affine, *ph.scheme(), name=name)
        results.append(ph.check_images(subjects, ph.inputs(dwi=str(path), tract={"T": "mni.nii"})))
    (problems, notes), (refusals, _) = results
    assert not problems
    assert "taken to lie in the template" in notes[0]
    assert "no transform is given" in refusals[0]


def test_a_map_on_neither_grid_needs_its_space_named(cohort):
    shape, affine = ph.grid("RAS", (50, 50, 60), 1.3)
    ph.save(
        cohort / "a/t1.nii", ph.tube_map(apply_affine(np.linalg.inv(POSE), ph.world(shape, affine))), affine
    )
    options = {"tract": {"T": "{subject}/t1.nii"}, "transform": "a/xfm.mat", "template": "template.nii"}
    with pytest.raises(InputError, match="lies on neither .* `tract_space="):
        ph.extracted(cohort, "a", **options)
    assert ph.angle(ph.sequences(cohort, "a", **options, tract_space="native"), ph.tube_truth()).max() < 2


def test_an_inverse_ants_warp_is_taken_only_on_the_subjects_grid(cohort):
    identity = {
        "AffineTransform_double_3_3": np.r_[np.eye(3).ravel(), 0, 0, 0][:, None],
        "fixed": np.zeros((3, 1)),
    }
    savemat(cohort / "mni2dwi_0GenericAffine.mat", identity, format="4")
    path = cohort / "mni2dwi_1InverseWarp.nii"
    ph.write_ants_field(path, lambda points: apply_affine(POSE, points), SCAN)
    assert_true_tensors(cohort, "template.nii", transform=path.name)
    ph.write_ants_field(path, lambda points: apply_affine(np.linalg.inv(POSE), points), TEMPLATE)
    with pytest.raises(InputError, match="inverse warp does, but is on the template's grid"):
        assert_true_tensors(cohort, "template.nii", transform=path.name)


def test_a_transform_in_the_wrong_direction_is_refused(cohort):
    ph.write_fnirt(
        cohort / "warp.nii", lambda points: apply_affine(np.linalg.inv(POSE), points), TEMPLATE, SCAN
    )
    with pytest.raises(InputError, match="resamples the template into the subject"):
        assert_true_tensors(cohort, "template.nii", transform="warp.nii")
    np.savetxt(cohort / "inverse.mat", np.linalg.inv(np.loadtxt(cohort / "a/xfm.mat")))
    with pytest.raises(InputError, match="inverse.mat goes the wrong way"):
        assert_true_tensors(cohort, "template.nii", transform="inverse.mat")
    (cohort / "inverse.mat").rename(cohort / "standard2diff.mat")
    with pytest.raises(InputError, match="opposite transform"):
        assert_true_tensors(cohort, "template.nii", transform="standard2diff.mat")


def test_one_subject_without_its_transform_is_refused(cohort):
    ph.write_head(cohort / "b", SCAN, POSE)
    subjects = ph.manifest(cohort, "ab", transform=["a/xfm.mat", ""])
    with pytest.raises(InputError, match="Subject b: T needs a transform"):
        ph.extract(subjects, ph.inputs(tract={"T": "template.nii"}), ph.Executor())
