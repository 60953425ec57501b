"""Heads whose tensors are known in closed form, written to disk as scanners and toolkits would."""

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy.spatial.transform import Rotation

from neurosru.extraction.cohort import extract_cohort
from neurosru.extraction.options import Inputs
from neurosru.extraction.preflight import open_cohort
from neurosru.geometry.spd import logm
from neurosru.parallel import Executor
from neurosru.tables.subjects import read_subjects

SHAPE = (22, 20, 36)
HALF_LENGTH = 24
"""The tube runs from z = -24 to 24 mm, which is 24 slices of the default grid."""

ORDERS = {"fsl": "xx xy xz yy yz zz", "mrtrix": "xx yy zz xy xz yz", "lower": "xx xy yy xz yz zz"}


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0)):
    return from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift)


def centred(shape=SHAPE, zooms=2.0):
    """The RAS affine of a grid around the origin."""
    edges = np.eye(3) * zooms
    return from_matvec(edges, -edges @ (np.array(shape) - 1) / 2)


def world(shape, affine):
    return apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def stored(image, codes):
    """The same voxels in another storage order."""
    return image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(codes)))


def grid(codes="RAS", shape=SHAPE, zooms=2.0, turn=(0, 0, 0)):
    image = stored(nib.Nifti1Image(np.zeros(shape, np.uint8), centred(shape, zooms)), codes)
    return image.shape, rigid(turn) @ image.affine


def save(path, voxels, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.asarray(voxels, np.float32), affine), path)
    return path


def fsl_axes(affine):
    """From bvec axes to world axes, by the BIDS specification's rule."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return axes @ np.diag([-1, 1, 1]) if np.linalg.det(axes) > 0 else axes


def fibre(tangent, axial=1.6e-3, radial=4e-4):
    """Tensors along ``tangent``, with three distinct eigenvalues."""
    first = tangent / np.linalg.norm(tangent, axis=-1, keepdims=True)
    second = np.cross(first, [0.3, 1, 0.1])
    second /= np.linalg.norm(second, axis=-1, keepdims=True)
    frame = np.stack([first, second, np.cross(first, second)], axis=-1)
    values = np.stack(np.broadcast_arrays(axial, 1.2 * radial, 0.8 * radial), axis=-1)
    return (frame * values[..., None, :]) @ frame.mT


def tube_centre(z):
    return np.stack([0.25 * z + z**2 / 250, 0.2 * z - z**2 / 300, z], axis=-1)


def tube_tensors(points):
    """They follow the tube, depend on z alone, and grow more isotropic upwards."""
    z = points[..., 2]
    tangent = np.stack([0.25 + z / 125, 0.2 - z / 150, np.ones_like(z)], axis=-1)
    return fibre(tangent, radial=4e-4 * np.exp(z / 80))


def tube_map(points, bottom=-HALF_LENGTH, top=HALF_LENGTH, radius=4.5):
    z = points[..., 2]
    return (np.linalg.norm(points - tube_centre(z), axis=-1) < radius) & (z > bottom) & (z < top)


def in_brain(points):
    return (np.abs(points / [19, 17, 31]) ** 4).sum(axis=-1) < 1


def tube_truth(nodes=24, bottom=-HALF_LENGTH, top=HALF_LENGTH):
    return tube_tensors(tube_centre(bottom + (top - bottom) * (np.arange(nodes) + 0.5) / nodes))


def scheme(shells=(1000,), directions=15):
    """b-values and world directions: one unweighted volume, then each shell."""
    z = (np.arange(directions) + 0.5) / directions
    angle = 2.399963 * np.arange(directions)
    bvecs = np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=1)
    return np.r_[0.0, np.repeat(shells, directions)], np.vstack([np.zeros(3), *[bvecs] * len(shells)])


def signal(tensors, bvals, bvecs):
    return 1000 * np.exp(-bvals * np.einsum("vi,...ij,vj->...v", bvecs, tensors, bvecs, optimize=True))


def write_dwi(folder, voxels, affine, bvals, bvecs, name="dwi"):
    """``bvecs`` are world directions; the file gets them in FSL's convention."""
    path = save(folder / f"{name}.nii.gz", voxels, affine)
    np.savetxt(folder / f"{name}.bval", bvals[None], fmt="%g")
    np.savetxt(folder / f"{name}.bvec", (bvecs @ fsl_axes(affine)).T, fmt="%.8f")
    return path


def write_head(folder, on=None, pose=None, table=None, edit=None, field=tube_tensors, tract=tube_map):
    """dwi.nii.gz, its gradients and tract.nii.gz of a head that ``pose`` takes into the scanner."""
    shape, affine = on or grid()
    pose = np.eye(4) if pose is None else pose
    bvals, bvecs = table or scheme()
    points = apply_affine(np.linalg.inv(pose), world(shape, affine))
    turn = pose[:3, :3] / np.cbrt(np.linalg.det(pose))
    voxels = signal(field(points), bvals, bvecs @ turn) * in_brain(points)[..., None]
    if edit:
        edit(voxels, points)
    save(folder / "tract.nii.gz", tract(points), affine)
    return write_dwi(folder, voxels, affine, bvals, bvecs)


def components(tensors, order):
    return np.stack([tensors[..., "xyz".index(a), "xyz".index(b)] for a, b in ORDERS[order].split()], axis=-1)


def write_tensors(path, tensors, affine, writer):
    """World ``tensors`` as fsl, mrtrix, ants or dipy would have written them."""
    voxel_axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    axes = {"mrtrix": np.eye(3), "ants": voxel_axes}.get(writer, fsl_axes(affine))
    six = components(axes.T @ tensors @ axes, writer if writer in ORDERS else "lower").astype(np.float32)
    image = nib.Nifti1Image(six if writer in ORDERS else six[..., None, :], affine)
    if writer not in ORDERS:
        image.header.set_intent("symmetric matrix", (3 if writer == "dipy" else 0,))
    image.header["descrip"] = {"fsl": "FSL5.0", "mrtrix": "MRtrix version: 3.0.3"}.get(writer, "")
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(image, path)
    return path


def fsl_coordinates(shape, affine):
    """From world millimetres to FSL's scaled voxels."""
    scaled = np.diag([*np.linalg.norm(affine[:3, :3], axis=0), 1])
    if np.linalg.det(affine) > 0:
        scaled[0] = [-scaled[0, 0], 0, 0, (shape[0] - 1) * scaled[0, 0]]
    return scaled @ np.linalg.inv(affine)


def write_flirt(path, to_subject, subject, template):
    """The matrix of `flirt -in subject -ref template`; both are (shape, affine)."""
    matrix = fsl_coordinates(*template) @ np.linalg.inv(fsl_coordinates(*subject) @ to_subject)
    np.savetxt(path, matrix)
    return path


def write_fnirt(path, to_subject, subject, template, absolute=False):
    points = world(*template)
    field = apply_affine(fsl_coordinates(*subject), to_subject(points))
    field -= 0 if absolute else apply_affine(fsl_coordinates(*template), points)
    image = nib.Nifti1Image(field.astype(np.float32), template[1])
    image.header["intent_code"] = 2006
    nib.save(image, path)
    return path


def write_ants_field(path, to_subject, template):
    points = world(*template)
    shifts = (to_subject(points) - points) * [-1, -1, 1]
    image = nib.Nifti1Image(shifts[..., None, :].astype(np.float32), template[1])
    image.header.set_intent("vector")
    nib.save(image, path)
    return path


def write_streamlines(path, lines):
    nib.streamlines.save(nib.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4)), str(path))
    return path


def convert_streamlines(source, reference, path):
    """As DIPY saves them, in the format of the path's extension."""
    from dipy.io.streamline import load_tractogram, save_tractogram

    save_tractogram(load_tractogram(str(source), str(reference)), str(path))
    return path


def manifest(folder, names, **columns):
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"subject": list(names), **columns}).to_csv(folder / "manifest.csv", index=False)
    return read_subjects(folder / "manifest.csv")


def inputs(**options):
    """For heads that ``write_head`` put in folders named after them."""
    source = {} if "tensor" in options else {"dwi": "{subject}/dwi.nii.gz"}
    return Inputs(**{"tract": {"T": "{subject}/tract.nii.gz"}, "nodes": 24, **source, **options})


def extract(subjects, inputs, executor, separators=None):
    return extract_cohort(open_cohort(subjects, inputs, separators), executor)


def check_images(subjects, inputs, separators=None):
    cohort = open_cohort(subjects, inputs, separators)
    return cohort.problems, cohort.notes


def extracted(folder, names, separators=None, **options):
    return extract(manifest(folder, names), inputs(**options), Executor(), separators=separators)


def sequences(folder, names, **options):
    return extracted(folder, names, **options).tracts["T"].tensors


def distance(first, second):
    """Log-Euclidean, per tensor. Scaling a tensor by 1% moves it 0.017."""
    return np.linalg.norm(logm(first) - logm(second), axis=(-1, -2))


def angle(first, second):
    """Degrees between principal directions."""
    cosine = (np.linalg.eigh(first)[1][..., 2] * np.linalg.eigh(second)[1][..., 2]).sum(axis=-1)
    return np.degrees(np.arccos(np.abs(cosine).clip(0, 1)))
