"""A classifier for sequences of SPD matrices: the SPD-SRU with a linear head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from neurosru.errors import InputError
from neurosru.nn.functional import check_spd, log_cholesky
from neurosru.nn.spdsru import SPDSRU, check_count

# Means shrink the differences between sequences. These fixed gains let the head learn at the rate of the
# layers without batch statistics, which would make one sequence's logits depend on the others. The
# last step is noisier than the average, and a larger gain on it slows learning.
_AVERAGE_GAIN = 16.0
_CHANGE_GAIN = 4.0


class SPDSRUClassifier(nn.Module):
    """Class logits for sequences of SPD matrices.

    Each sequence is divided by its size (its mean eigenvalue) and passed through an `SPDSRU` whose states
    start at the identity. Each output is described by its log-Cholesky coordinates and log eigenvalues.
    A linear head reads their average over time, the last step's difference from it, and the log size.

    Parameters
    ----------
    n : int
        The matrices' size.
    num_classes : int
    num_layers : int

    Examples
    --------
    >>> import torch
    >>> from neurosru import SPDSRUClassifier
    >>> sequences = torch.eye(4).repeat(2, 10, 1, 1)
    >>> SPDSRUClassifier(4, num_classes=3)(sequences, lengths=[10, 7]).shape
    torch.Size([2, 3])
    """

    def __init__(self, n: int, num_classes: int, num_layers: int = 1) -> None:
        super().__init__()
        check_count(n, "n")
        check_count(num_classes, "num_classes")
        self.recurrent = SPDSRU(n, num_layers, initial_state=torch.eye(n))
        self.head = nn.Linear(n * (n + 3) + 1, num_classes)
        with torch.no_grad():
            self.head.weight /= _AVERAGE_GAIN

    def forward(self, x: Tensor, lengths: Tensor | Sequence[int] | None = None) -> Tensor:
        """Classify a batch.

        Parameters
        ----------
        x : (batch, T, n, n) Tensor
        lengths : (batch,) integers, optional
            Steps in each sequence, from 1 to T. Later steps may hold anything, NaN included.

        Returns
        -------
        (batch, num_classes) Tensor
        """
        self.recurrent.check_layout(x)
        counts = _checked_lengths(lengths, x)
        valid = torch.arange(x.shape[1], device=x.device) < counts[:, None]
        real = valid[..., None, None]
        identity = torch.eye(x.shape[-1], dtype=x.dtype, device=x.device)
        x = torch.where(real, x, identity)
        check_spd(x, "x")
        size = time_average(x.diagonal(dim1=-2, dim2=-1), valid).mean(-1, keepdim=True)
        factors = torch.linalg.cholesky(
            self.recurrent(torch.where(real, x / size[..., None, None], identity))
        )
        features = torch.cat([log_cholesky(factors), torch.linalg.svdvals(factors).log()], dim=-1)
        average = time_average(features, valid)
        change = features[torch.arange(len(x)), counts - 1] - average
        return self.head(torch.cat([_AVERAGE_GAIN * average, _CHANGE_GAIN * change, size.log() / 2], dim=-1))


def time_average(features: Tensor, valid: Tensor) -> Tensor:
    """The mean ``(batch, k)`` of ``(batch, T, k)`` over the steps where boolean ``(batch, T)`` is true."""
    return torch.where(valid[..., None], features, 0).sum(1) / valid.sum(1, keepdim=True)


def _checked_lengths(lengths: Tensor | Sequence[int] | None, x: Tensor) -> Tensor:
    batch, steps = x.shape[:2]
    if lengths is None:
        return torch.full((batch,), steps, device=x.device)
    counts = torch.as_tensor(lengths, device=x.device)
    if counts.shape != (batch,) or counts.is_floating_point() or counts.dtype == torch.bool:
        raise InputError(
            f"lengths must be {batch} integers, one per sequence, "
            f"got {counts.dtype} of shape {tuple(counts.shape)}."
        )
    counts = counts.long()
    if ((counts < 1) | (counts > steps)).any():
        raise InputError(f"lengths must lie between 1 and {steps}, got {counts.tolist()}.")
    return counts
