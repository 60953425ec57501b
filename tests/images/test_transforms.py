"""Template points carried into a subject, against fslpy, MRtrix's files and ITK's definitions."""

import h5py
import nibabel as nib
import numpy as np
import phantoms as ph
import pytest
from fsl.data.image import Image
from fsl.transform.fnirt import fromFnirt, readFnirt
from nibabel.affines import apply_affine
from scipy.io import savemat

from neurosru.errors import InputError
from neurosru.images.grid import Grid
from neurosru.images.transforms.pointmaps import preimages, with_jacobians
from neurosru.images.transforms.registration import load_transform, open_transform
from neurosru.images.volumes import open_image

SCAN = ph.grid("PIR", (20, 24, 18), (2, 2.5, 3), turn=(8, 0, -5))
TEMPLATE = ph.grid("LAS", (21, 25, 19), 3.0)
POINTS = np.random.default_rng(0).uniform(-15, 15, (50, 3))
LPS = np.array([-1, -1, 1])
MATRIX = ph.rigid((10, 5, -20))[:3, :3] @ np.diag([1.1, 0.9, 1])
CENTRE, SHIFT = np.array([3.0, -8, 5]), np.array([1.0, 4, -2])


def moved(path, points=POINTS, scan=SCAN, template=TEMPLATE):
    return load_transform(open_transform([path], Grid(*template)), Grid(*scan))(points)


def geometry(path):
    grid = open_image(path).grid
    return grid.shape, grid.affine


def stretch(points):
    """Linear, so that interpolating its field is exact."""
    return points + points[..., [1, 2, 0]] * [0.05, -0.1, 0.02] + [1, -2, 0.5]


def itk_affine(points):
    return ((points * LPS - CENTRE) @ MATRIX.T + CENTRE + SHIFT) * LPS


def write_itk_affine(path):
    parameters = np.r_[MATRIX.ravel(), SHIFT][:, None]
    savemat(path, {"AffineTransform_double_3_3": parameters, "fixed": CENTRE[:, None]}, format="4")
    return path


def write_composite(path, inverse=False, kind="AffineTransform"):
    shape, affine = TEMPLATE
    points = ph.world(shape, affine)
    fixed = np.r_[shape, affine[:3, 3] * LPS, [3, 3, 3], (LPS[:, None] * affine[:3, :3] / 3).ravel()]
    shifts = ((stretch(points) - points) * LPS).transpose(2, 1, 0, 3).ravel()
    entries = [(kind, np.r_[MATRIX.ravel(), SHIFT], CENTRE), ("DisplacementFieldTransform", shifts, fixed)]
    with h5py.File(path, "w") as file:
        file["TransformGroup/0/TransformType"] = [b"CompositeTransform_double_3_3"]
        for number, (name, parameters, fixed) in enumerate(entries[:: -1 if inverse else 1], 1):
            file[f"TransformGroup/{number}/TransformType"] = [f"{name}_double_3_3".encode()]
            file[f"TransformGroup/{number}/TransformParameters"] = parameters
            file[f"TransformGroup/{number}/TransformFixedParameters"] = fixed
    return path


@pytest.mark.parametrize("name", ["displacementfield", "displacementfield_no_premat", "coefficientfield"])
def test_real_fnirt_files_agree_with_fslpy(data, name):
    folder = data / "fsl_fnirt_fslpy"
    source, reference = (Image(str(folder / each)) for each in ("src", "ref"))
    points = ph.world(*geometry(folder / "ref.nii.gz")).reshape(-1, 3)
    field = fromFnirt(readFnirt(str(folder / name), source, reference), "world", "world")
    ours = moved(
        folder / f"{name}.nii.gz", points, *(geometry(folder / f"{n}.nii.gz") for n in ("src", "ref"))
    )
    assert np.abs(ours - field.transform(points, "world", "world")).max() < 1e-3


@pytest.mark.parametrize("codes", ["LAS", "RAS"])
def test_coefficients_agree_with_fnirts_own_field_between_voxels(data, codes):
    folder = data / "fsl_fnirt_fslpy"
    scan, reference = geometry(folder / "src.nii.gz"), geometry(folder / "ref.nii.gz")
    points = ph.world(*reference)[:-1, :-1, :-1].reshape(-1, 3) + [-0.7, 0.9, 0.4]
    copy = ph.stored(nib.load(folder / "ref.nii.gz"), codes)
    splines = moved(folder / "coefficientfield.nii.gz", points, scan, (copy.shape, copy.affine))
    assert np.abs(splines - moved(folder / "displacementfield.nii.gz", points, scan, reference)).max() < 0.15


def test_a_flirt_matrix_agrees_with_mrtrixs_conversion_of_it(data, tmp_path):
    folder = data / "mrtrix_test_data"
    grids = [geometry(folder / f"{name}.mif.gz") for name in ("moving", "template")]
    expected = apply_affine(np.loadtxt(folder / "moving2template.txt"), POINTS)
    np.testing.assert_allclose(moved(folder / "moving2templateFSL.txt", POINTS, *grids), expected, atol=1e-3)
    path = tmp_path / "mrtrix.txt"
    path.write_text("# command_history: mrregister\n" + (folder / "moving2template.txt").read_text())
    np.testing.assert_allclose(moved(path), expected)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("codes", ["LAS", "RAS"])
def test_a_fnirt_field_of_shifts_or_of_positions(tmp_path, absolute, codes):
    template = ph.grid(codes, TEMPLATE[0], 3.0)
    path = ph.write_fnirt(tmp_path / "warp.nii", lambda p: itk_affine(stretch(p)), SCAN, template, absolute)
    np.testing.assert_allclose(moved(path), itk_affine(stretch(POINTS)), atol=1e-4)
    assert np.isnan(moved(path, np.array([[0, 0, 40.0]]))).all()


def test_ants_files_alone_and_in_pairs(tmp_path):
    alone = ph.write_ants_field(tmp_path / "warp.nii", stretch, TEMPLATE)
    np.testing.assert_allclose(moved(alone), stretch(POINTS), atol=1e-4)
    affine = write_itk_affine(tmp_path / "to_0GenericAffine.mat")
    np.testing.assert_allclose(moved(affine), itk_affine(POINTS), atol=1e-4)
    paired = ph.write_ants_field(tmp_path / "to_1Warp.nii.gz", stretch, TEMPLATE)
    np.testing.assert_allclose(moved(paired), itk_affine(stretch(POINTS)), atol=1e-4)
    inverse = ph.write_ants_field(tmp_path / "to_1InverseWarp.nii.gz", stretch, TEMPLATE)
    np.testing.assert_allclose(moved(inverse, itk_affine(POINTS)), stretch(POINTS), atol=1e-4)


def test_a_composite_moves_points_by_its_last_entry_first(tmp_path):
    forward, inverse = (write_composite(tmp_path / f"{each}.h5", each) for each in (False, True))
    np.testing.assert_allclose(moved(forward), itk_affine(stretch(POINTS)), atol=1e-4)
    np.testing.assert_allclose(moved(inverse), stretch(itk_affine(POINTS)), atol=1e-4)
    np.testing.assert_allclose(open_transform([forward], None).reference.affine, TEMPLATE[1])
    np.testing.assert_allclose(open_transform([inverse], None).target.affine, TEMPLATE[1])


def test_files_that_are_no_transform_are_refused(tmp_path):
    np.savetxt(tmp_path / "flat.mat", np.diag([1, 1, 0, 1]))
    (tmp_path / "text.h5").write_text("not HDF5")
    (tmp_path / "noise.mat").write_bytes(bytes(range(200)))
    ph.save(tmp_path / "t1.nii", np.ones((4, 4, 4)), np.eye(4))
    write_composite(tmp_path / "spline.h5", kind="BSplineTransform")
    causes = {"flat.mat": "no invertible", "t1.nii": "no FNIRT, ANTs", "spline.h5": "BSplineTransform"}
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name}.*{causes.get(path.name, 'cannot be read')}"):
            open_transform([path], None)


def test_jacobians_and_preimages_of_a_known_warp():
    def warp(points):
        return itk_affine(points + 4 * np.sin(points / 8))

    expected = (LPS[:, None] * MATRIX * LPS) * (1 + np.cos(POINTS / 8) / 2)[:, None]
    np.testing.assert_allclose(with_jacobians(warp, POINTS, 0.01)[1], expected, atol=1e-6)
    for domain in (None, Grid(*TEMPLATE)):
        np.testing.assert_allclose(preimages(warp, warp(POINTS), domain), POINTS, atol=0.01)
