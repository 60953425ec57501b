"""The tensor fit: DIPY's weighted least squares, without its clipping of eigenvalues."""

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import design_matrix, from_lower_triangular, wls_fit_tensor

from neurosru.dti.scheme import MAX_UNWEIGHTED_B, Scheme

N_COEFFICIENTS = 7
"""A tensor's six components, and the unweighted signal."""

_NOISE_FLOOR = 0.1
"""Below this share of the unweighted signal, noise can take a sound measurement to zero."""

_MAX_RESTORED = 1 / 3
"""Of the volumes that a fit can spare. With more zeros, the rest predict them too loosely."""


def fit_tensors(signal: np.ndarray, scheme: Scheme) -> np.ndarray:
    """``(voxels, 3, 3)`` tensors in mm^2/s and world axes from ``(voxels, volumes)`` signal.

    A voxel with a NaN, or with no signal where some was due, gets a NaN tensor. Eigenvalues may be negative.
    """
    return from_lower_triangular(_coefficients(_design(scheme), signal))


def fitted_signal(signal: np.ndarray, scheme: Scheme) -> np.ndarray:
    """The ``(voxels, volumes)`` signal that the fitted tensors predict; NaN where there is no tensor."""
    design = _design(scheme)
    return np.exp(_coefficients(design, signal) @ design.T)


def _design(scheme: Scheme) -> np.ndarray:
    return design_matrix(gradient_table(scheme.bvals, bvecs=scheme.bvecs, b0_threshold=MAX_UNWEIGHTED_B))


def _coefficients(design: np.ndarray, signal: np.ndarray) -> np.ndarray:
    signal = np.where(np.isfinite(signal).all(axis=1, keepdims=True), signal, 0).astype(float)
    lost = (signal <= 0).sum(axis=1)
    few = (lost > 0) & (lost <= _MAX_RESTORED * (len(design) - N_COEFFICIENTS))
    if few.any():
        signal[few] = _restored(design, signal[few])
    whole = (signal > 0).all(axis=1)
    coefficients = np.full((len(signal), N_COEFFICIENTS), np.nan)
    if whole.any():
        coefficients[whole], _ = wls_fit_tensor(design, signal[whole], return_lower_triangular=True)
    return coefficients


def _restored(design: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Replace zeros that the other volumes explain by the value those predict.

    At high b the signal along a fibre reaches zero by chance; leaving such voxels out would bias the
    tract towards its least anisotropic ones.
    """
    present = signal > 0
    coefficients, _ = wls_fit_tensor(
        design, np.where(present, signal, 1), weights=(present * signal) ** 2, return_lower_triangular=True
    )
    attenuation = np.exp(np.minimum(coefficients[:, :6] @ design[:, :6].T, 0))
    predicted = attenuation * np.exp(np.minimum(-coefficients[:, 6:], np.log(signal.max())))
    return np.where(~present & (attenuation < _NOISE_FLOOR), predicted, signal)
