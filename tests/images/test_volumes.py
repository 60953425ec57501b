"""Headers and voxels, against nibabel and against files that MRtrix and FSL wrote."""

import nibabel as nib
import numpy as np
import phantoms as ph
import pytest

from neurosru.errors import InputError
from neurosru.geometry.tensors import from_components, scalar_measures
from neurosru.images.tensor_images import open_tensors, read_tensors
from neurosru.images.volumes import open_image

VOXELS = np.random.default_rng(0).uniform(0, 1000, (4, 5, 6, 3))
AFFINE = ph.centred((4, 5, 6), (1, 2, 3))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.img", "a.hdr"])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "u1", ">f8"])
def test_scaled_voxels_are_those_that_nibabel_reads(tmp_path, name, dtype):
    header = nib.Nifti1Header(endianness=">" if ">" in dtype else "<")
    header.set_data_dtype(dtype)
    image = nib.Nifti1Image(VOXELS, AFFINE, header)
    nib.save(image, tmp_path / name)
    np.testing.assert_allclose(open_image(tmp_path / name).read(), nib.load(tmp_path / name).get_fdata())


def test_a_missing_or_contradictory_orientation_is_refused(tmp_path):
    nib.save(nib.Nifti1Image(VOXELS, None), tmp_path / "none.nii")
    image = nib.Nifti1Image(VOXELS, AFFINE)
    image.set_qform(AFFINE * [-1, 1, 1, 1], 1)
    nib.save(image, tmp_path / "both.nii")
    with pytest.raises(InputError, match="none.nii has no orientation"):
        open_image(tmp_path / "none.nii")
    with pytest.raises(InputError, match="both.nii .* disagree about left and right"):
        open_image(tmp_path / "both.nii")


def test_a_sheared_tensor_image_is_refused(tmp_path):
    path = ph.save(tmp_path / "tensor.nii", np.ones((3, 3, 3, 6)), np.eye(4) + np.diag([0.2, 0, 0], 1))
    with pytest.raises(InputError, match="sheared affine .*11.3°"):
        open_tensors(path)


@pytest.mark.parametrize("fault", ["empty", "pointer", "cut", "flipped bit"])
def test_a_damaged_file_is_named(tmp_path, fault):
    path = ph.save(tmp_path / "a.nii.gz", VOXELS, AFFINE)
    whole = path.read_bytes()
    damaged = {
        "empty": b"",
        "pointer": b"version https://git-lfs.github.com/spec/v1\n",
        "cut": whole[:-300],
        "flipped bit": whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:],
    }
    path.write_bytes(damaged[fault])
    with pytest.raises(InputError, match="a.nii.gz cannot be read"):
        open_image(path).read()


@pytest.mark.parametrize(
    ("layout", "codes", "volumes_first"),
    [("+0,+1,+2,+3", "RAS", False), ("-0,-1,+2,+3", "LPS", False), ("+3,-1,+2,+0", "PSR", True)],
)
def test_a_mif_image_is_its_nifti_in_the_same_storage_order(tmp_path, layout, codes, volumes_first):
    nifti = ph.stored(nib.Nifti1Image(VOXELS, AFFINE), codes)
    rows = "".join(f"transform: {','.join(map(str, row))}\n" for row in AFFINE[:3] / [1, 2, 3, 1])
    header = f"mrtrix image\ndim: 4,5,6,3\nvox: 1,2,3,1\nlayout: {layout}\ndatatype: Float64BE\n{rows}"
    voxels = np.moveaxis(nifti.get_fdata(), 3, 0 if volumes_first else 3)
    content = f"{header}file: . 512\nEND\n".encode().ljust(512) + voxels.astype(">f8").tobytes("F")
    (tmp_path / "a.mif").write_bytes(content)
    image = open_image(tmp_path / "a.mif")
    np.testing.assert_allclose(image.grid.affine, nifti.affine)
    np.testing.assert_array_equal(image.read(), nifti.get_fdata())


def test_mif_volumes_that_are_stored_backwards_are_read_forwards(tmp_path):
    rows = "".join(f"transform: {','.join(map(str, row))}\n" for row in np.eye(4)[:3])
    header = f"mrtrix image\ndim: 4,5,6,3\nvox: 1,1,1,1\nlayout: +0,+1,+2,-3\ndatatype: Float64LE\n{rows}"
    content = f"{header}file: . 512\nEND\n".encode().ljust(512) + VOXELS[..., ::-1].tobytes("F")
    (tmp_path / "a.mif").write_bytes(content)
    np.testing.assert_array_equal(open_image(tmp_path / "a.mif").read(), VOXELS)
    (tmp_path / "a.mih").write_text(f"{header}file: a.dat 0\n")
    with pytest.raises(InputError, match="a.mih is an MRtrix header .* mrconvert"):
        open_image(tmp_path / "a.mih")


def test_dtifits_eigensystem_gives_its_own_fa_and_md(data):
    folder = data / "fsl_dtifit_fsleyes"
    volume = read_tensors(open_tensors(folder / "dti_V2.nii.gz"))
    tensors = from_components(volume.components.astype(float), volume.order)
    sound = nib.load(folder / "dti_L3.nii.gz").get_fdata() > 0
    expected = [nib.load(folder / f"dti_{name}.nii.gz").get_fdata()[sound] for name in ("FA", "MD")]
    np.testing.assert_allclose(scalar_measures(tensors[sound])[:, :2].T, expected, rtol=1e-3)
