import nibabel as nib
import numpy as np
import phantoms as ph
import pytest

from neurosru.errors import InputError
from neurosru.images.grid import Grid
from neurosru.images.streamlines import read_streamlines
from neurosru.images.volumes import open_image


def test_an_old_trk_file_without_a_position_is_laid_on_its_image(data):
    folder = data / "cst_streamlines_colby/subject1"
    image = open_image(folder / "dti_fa.nii.gz")
    points = np.concatenate(read_streamlines(folder / "CST_L.trk", image.grid))
    fa = image.grid.nearest(nib.load(image.path).get_fdata(), points)
    # Tracking stops in low anisotropy, and the left tract lies left of the image's middle.
    assert (fa > 0.15).mean() > 0.98
    assert np.median(points[:, 0]) < image.grid.to_world(np.array(image.grid.shape) / 2)[0] - 10
    with pytest.raises(InputError, match="tracked on 192×192×55 voxels"):
        read_streamlines(folder / "CST_L.trk", Grid(*ph.grid()))


@pytest.mark.parametrize("name", ["a.tck", "a.trk", "a.trx"])
def test_a_file_cut_short_is_named(data, tmp_path, name):
    head = data / "prisma_head"
    path = ph.convert_streamlines(head / "tracts/cst_l.tck", head / "ortho/ortho.nii.gz", tmp_path / name)
    path.write_bytes(path.read_bytes()[:20_001])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read_streamlines(path, Grid(*ph.grid()))
