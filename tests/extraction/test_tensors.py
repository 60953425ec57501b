"""Ready-made tensor images, from files to sequences."""

import nibabel as nib
import numpy as np
import phantoms as ph
import pytest

from neurosru.errors import InputError

TENSOR = "{subject}/tensor.nii.gz"


def write(folder, writer="fsl", codes="RAS", scale=1.0, edit=None):
    shape, affine = ph.grid(codes)
    points = ph.world(shape, affine)
    tensors = scale * ph.tube_tensors(points) * ph.in_brain(points)[..., None, None]
    if edit:
        edit(tensors, ph.tube_map(points))
    ph.save(folder / "tract.nii.gz", ph.tube_map(points), affine)
    return ph.write_tensors(folder / "tensor.nii.gz", tensors, affine, writer)


def rewrite_header(path, **fields):
    image = nib.load(path)
    for name, value in fields.items():
        image.header[name] = value
    nib.save(nib.Nifti1Image(image.get_fdata(), image.affine, image.header), path)


def assert_true_tensors(folder, names, **options):
    assert ph.distance(ph.sequences(folder, names, tensor=TENSOR, **options), ph.tube_truth()).max() < 1e-4


@pytest.mark.parametrize("writer", ["fsl", "mrtrix", "ants", "dipy"])
def test_each_writer_in_each_storage_order(tmp_path, writer):
    names = ["LAS", "RAS", "LPS", "PSR"]
    for codes in names:
        write(tmp_path / codes, writer, codes)
    assert_true_tensors(tmp_path, names)
    assert_true_tensors(tmp_path, names, tensor_format=writer)


def test_what_dipy_writes(tmp_path):
    from dipy.workflows.reconst import ReconstDtiFlow

    for name, nifti in (("a", True), ("b", False)):
        folder = ph.write_head(tmp_path / name).parent
        files = [str(folder / each) for each in ("dwi.nii.gz", "dwi.bval", "dwi.bvec", "tract.nii.gz")]
        ReconstDtiFlow().run(
            *files,
            save_metrics=["tensor"],
            nifti_tensor=nifti,
            out_dir=str(folder),
            out_tensor="tensor.nii.gz",
        )
    assert_true_tensors(tmp_path, "ab")
    assert_true_tensors(tmp_path, "ab", tensor_format="dipy")


def test_the_tract_tells_ants_from_dipy_where_the_header_misleads(tmp_path):
    rewrite_header(write(tmp_path / "a", "ants"), intent_p1=3)
    rewrite_header(write(tmp_path / "b", "dipy"), intent_p1=0)
    assert_true_tensors(tmp_path, "ab")


def test_without_a_header_the_order_that_is_positive_definite_is_taken(tmp_path):
    for writer in ("fsl", "mrtrix", "lower"):
        rewrite_header(write(tmp_path / writer, writer), descrip="")
    assert_true_tensors(tmp_path, ["fsl", "mrtrix", "lower"])


def test_an_order_that_contradicts_header_or_option_is_refused(tmp_path):
    rewrite_header(write(tmp_path / "a", "fsl"), descrip="MRtrix version: 3.0.3")
    with pytest.raises(
        InputError, match="Subject a: .* positive definite; in the order xx xy xz yy yz zz, 100%"
    ):
        ph.extracted(tmp_path, "a", tensor=TENSOR)
    assert_true_tensors(tmp_path, "a", tensor_format="fsl")
    write(tmp_path / "b", "mrtrix")
    with pytest.raises(InputError, match='`tensor_format="mrtrix"`'):
        ph.extracted(tmp_path, "b", tensor=TENSOR, tensor_format="fsl")


@pytest.mark.parametrize("codes", ["LAS", "PSR"])
def test_tortoise_writes_mrtrixs_order_in_voxel_axes(tmp_path, codes):
    image = nib.load(write(tmp_path / "a", "ants", codes, scale=1e6))
    ph.save(tmp_path / "a/tensor.nii.gz", image.get_fdata()[..., 0, [0, 2, 5, 1, 3, 4]], image.affine)
    assert_true_tensors(tmp_path, "a", bvec_convention="voxel")
    with pytest.raises(InputError, match="bvec.convention"):
        ph.extracted(tmp_path, "a", tensor=TENSOR)


def test_an_unknown_order_is_refused(tmp_path):
    path = write(tmp_path / "a")
    image = nib.load(path)
    ph.save(path, image.get_fdata()[..., [1, 0, 3, 2, 5, 4]] * [-1, 1, 1, 1, 1, 1], image.affine)
    with pytest.raises(InputError, match="positive definite"):
        ph.extracted(tmp_path, "a", tensor=TENSOR)


def test_negative_floored_and_absent_tensors_are_left_out_and_counted(tmp_path):
    def spoil(tensors, tube):
        faults = [[1e-3, 4e-4, -1e-4], [1e-3, 4e-4, 1e-9], [1e-9] * 3, [np.nan] * 3, [0] * 3]
        for voxel, values in zip(np.argwhere(tube)[::50], faults, strict=False):
            tensors[tuple(voxel)] = np.diag(values)

    write(tmp_path / "a", edit=spoil)
    assert_true_tensors(tmp_path, "a")
    assert ph.extracted(tmp_path, "a", tensor=TENSOR).qc.voxels_dropped[0] == 5


def test_one_foreign_unit_is_converted_and_mixed_units_are_refused(tmp_path):
    for name, scale in zip("abcde", (1, 1000, 1, 1000, 1e-6), strict=True):
        write(tmp_path / name, scale=scale)
    assert_true_tensors(tmp_path, "bd")
    assert_true_tensors(tmp_path, "e")
    with pytest.raises(InputError, match=r"\(mm²/s\) for a, c; .*\(µm²/ms\) for b, d"):
        ph.extracted(tmp_path, "abcd", tensor=TENSOR)


def test_a_misleading_header_is_refused_where_the_tract_cannot_tell(tmp_path):
    for name in "ab":
        rewrite_header(write(tmp_path / name, "ants"), intent_p1=3)
    shape, affine = ph.grid()
    ph.save(tmp_path / "b/tract.nii.gz", (np.abs(ph.world(shape, affine)) < [4, 4, 24]).all(axis=-1), affine)
    assert '`tensor_format="ants"`' in ph.extracted(tmp_path, "a", tensor=TENSOR).notes[0]
    with pytest.raises(InputError, match="^Subject b: .* ANTs or DIPY .* `tensor_format`"):
        ph.extracted(tmp_path, "ab", tensor=TENSOR)
