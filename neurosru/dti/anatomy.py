"""What the report needs to draw a tract inside its brain."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from neurosru.dti.cloud import load_cloud, weighted_quantile
from neurosru.dti.sections import ScanTract
from neurosru.dti.voxels import Scan, read_picture, typical_value
from neurosru.files import Arrays
from neurosru.images.grid import Grid
from neurosru.images.transforms.registration import load_transform

MAX_POINTS = 4000
_MAX_SIDE = 64


def tract_points(cut: ScanTract, grid: Grid, span: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """World positions of some of the tract's main cells, and the node that each belongs to."""
    cloud = cut.cloud or load_cloud(cut.file, grid)
    labels = np.floor((cut.course.locate(cloud.points)[0] - span[0]) / np.ptp(span) * nodes).astype(int)
    main = cloud.weights >= 0.1 * weighted_quantile(cloud.weights, cloud.weights, 0.5)
    chosen = np.flatnonzero(main & (labels >= 0) & (labels < nodes))
    chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:MAX_POINTS])
    return cloud.points[chosen].astype(np.float32), labels[chosen]


def background(scan: Scan, in_template: bool, around: Sequence[np.ndarray]) -> Arrays:
    """A coarse picture of one subject's brain, RAS-ordered, in the space of the points ``around``."""
    grid = scan.images[0].grid
    picture = read_picture(scan)
    brain = picture > 0 if scan.mask else _main_body(picture > 0.25 * typical_value(picture), grid)
    if not brain.any():
        return {}
    picture = (picture * brain / np.quantile(picture[brain], 0.98)).clip(0, 1)
    move = load_transform(scan.transform, grid) if in_template and scan.transform else np.asarray
    points = np.concatenate(around)
    reach = np.ptp(grid.to_world(np.argwhere(brain)), axis=0).max() + grid.zooms.max()
    box = np.stack([points.mean(axis=0) - reach, points.mean(axis=0) + reach])
    for _ in range(2):  # once to find the brain, once to fill the picture with it
        step = max(np.ptp(box, axis=0).max() / (_MAX_SIDE - 1), grid.zooms.min() / 2)
        canvas = Grid(
            tuple((np.ptp(box, axis=0) / step).astype(int) + 1), from_matvec(step * np.eye(3), box[0])
        )
        world = canvas.to_world(np.indices(canvas.shape).reshape(3, -1).T)
        indices = np.nan_to_num(grid.to_voxels(move(world)), nan=-2)
        values = ndimage.map_coordinates(picture, indices.T, order=1)
        shown = np.concatenate([world[values > 0], points])
        box = np.stack([shown.min(axis=0) - step, shown.max(axis=0) + step])
    return {"background": values.reshape(canvas.shape).astype(np.float32), "background_affine": canvas.affine}


def _main_body(head: np.ndarray, grid: Grid) -> np.ndarray:
    """Without scalp, eyes and face, which are thinner than the brain or joined to it by thin bridges."""
    depth = int(np.clip(min(6 / grid.zooms.mean(), min(grid.shape) / 8), 1, None))
    pieces, count = ndimage.label(ndimage.binary_erosion(head, iterations=depth, border_value=1))
    if not count:
        return np.zeros_like(head)
    core = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    return ndimage.binary_fill_holes(ndimage.binary_dilation(core, iterations=depth, mask=head))
