"""The covariance block, which turns feature maps into SPD matrices (Chakraborty et al., NeurIPS 2018)."""

import math

import torch
from torch import Tensor, nn

from neurosru.errors import InputError
from neurosru.nn.functional import symmetrize


class CovarianceBlock(nn.Module):
    """Summarise ``c`` feature maps as ``[[Sigma + beta^2 mu mu', beta mu], [beta mu', 1]]``.

    ``mu`` and ``Sigma`` are the channels' mean and covariance over the pixels, divided by their number.

    Parameters
    ----------
    beta : float
        The weight of the mean.
    ridge : float
        Added to the diagonal of ``Sigma``, in the features' unit squared. The paper has none; without it
        a blank frame or a dead channel gives a singular matrix.

    Examples
    --------
    >>> import torch
    >>> from neurosru import CovarianceBlock
    >>> CovarianceBlock()(torch.rand(2, 10, 4, 16, 16)).shape
    torch.Size([2, 10, 5, 5])
    """

    def __init__(self, beta: float = 0.3, ridge: float = 1e-5) -> None:
        super().__init__()
        if not math.isfinite(beta) or not 0 <= ridge < math.inf:
            raise InputError(f"beta must be finite and ridge finite and at least 0, got {beta} and {ridge}.")
        self.beta = beta
        self.ridge = ridge

    def forward(self, maps: Tensor) -> Tensor:
        """Map ``(..., c, height, width)`` to ``(..., c + 1, c + 1)``."""
        if maps.ndim < 3 or 0 in maps.shape[-3:] or not maps.is_floating_point():
            raise InputError(
                "maps must be floating point of shape (..., channels, height, width), "
                f"got {maps.dtype} of shape {tuple(maps.shape)}."
            )
        pixels = maps.flatten(-2)
        channels, count = pixels.shape[-2:]
        mean = pixels.mean(-1, keepdim=True)
        centred = pixels - mean
        identity = torch.eye(channels, dtype=maps.dtype, device=maps.device)
        covariance = symmetrize(centred @ centred.mT) / count + self.ridge * identity
        border = nn.functional.pad(self.beta * mean, (0, 0, 0, 1), value=1.0)
        return nn.functional.pad(covariance, (0, 1, 0, 1)) + border * border.mT

    def extra_repr(self) -> str:
        return f"beta={self.beta}, ridge={self.ridge}"
