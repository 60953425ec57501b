"""How a scan was acquired and fitted, as far as that can pass for a difference in tissue."""

import numpy as np

from neurosru.dti.voxels import Scan
from neurosru.images.tensor_images import stated_format


def protocol(scan: Scan, source: str | None = None, noise: float = np.nan) -> dict[str, float | str | None]:
    """The scan's row of ``Tract.acquisition``. What is not known is NaN or None.

    Without ``source`` and ``noise``, which come from `Voxels`, it is what the headers say. ``voxel_size`` is
    the root mean square of the edges, since a thick slice blurs more than its volume suggests.
    """
    scheme, image = scan.scheme, scan.images[0]
    return {
        "noise": noise,
        "voxel_size": round(float(np.sqrt(np.mean(image.grid.zooms**2))), 4),
        "directions": float(scheme.n_directions) if scheme else np.nan,
        "b_value": round(scheme.b, 1) if scheme else np.nan,
        "fitted_by": "neurosru" if scheme else source or stated_format(scan.images, scan.tensor_format),
    }
