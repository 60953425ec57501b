"""The SPD-SRU of Chakraborty et al. (NeurIPS 2018) as a torch module."""

from numbers import Integral
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import torch
from torch import Tensor, nn

from neurosru.errors import InputError
from neurosru.files import read_arrays, write_arrays
from neurosru.geometry.spd import unwrapped
from neurosru.model.weights import SCALES
from neurosru.nn.functional import check_spd, symmetrize
from neurosru.nn.recurrence import run_layers

_INITIAL_SCALE = 1e-3
"""The paper starts the states at a small multiple of the identity."""

_INITIAL_ANGLE = 0.1
"""Radians: enough to set the layers apart, and little enough that each starts close to smoothing."""


def check_count(value: int, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, got {value!r}.")


class SPDSRULayer(nn.Module):
    """One layer: 12 square roots of mean weights, and three rotations of ``n (n - 1) / 2`` angles."""

    def __init__(self, n: int) -> None:
        super().__init__()
        angles = n * (n - 1) // 2
        self.root_y = nn.Parameter(torch.full((len(SCALES),), len(SCALES) ** -0.5))
        self.root_t = nn.Parameter(torch.full((2,), 2**-0.5))
        self.root_s = nn.Parameter(torch.full((len(SCALES),), len(SCALES) ** -0.5))
        self.skew_r = nn.Parameter(_INITIAL_ANGLE * torch.randn(angles))
        self.skew_p = nn.Parameter(_INITIAL_ANGLE * torch.randn(angles))
        self.skew_y = nn.Parameter(_INITIAL_ANGLE * torch.randn(angles))

    def forward(self, x: Tensor, initial_state: Tensor) -> Tensor:
        """Map ``(batch, T, n, n)`` to the same shape, with every state starting at ``(n, n)``."""
        return run_layers([self], x, initial_state)


class SPDSRU(nn.Module):
    """Stacked SPD-SRU layers: a causal map from sequences of SPD matrices to sequences of SPD matrices.

    Parameters
    ----------
    n : int
        The matrices' size.
    num_layers : int
    initial_state : (n, n) Tensor, optional
        Where every state of every layer starts, in the inputs' unit; ``0.001 I`` by default. It is not
        learned. The module takes its dtype and device.

    Examples
    --------
    >>> import torch
    >>> from neurosru import SPDSRU
    >>> sequences = torch.eye(3).repeat(2, 10, 1, 1)
    >>> SPDSRU(3, initial_state=torch.eye(3))(sequences).shape
    torch.Size([2, 10, 3, 3])
    """

    initial_state: Tensor

    def __init__(self, n: int, num_layers: int = 3, *, initial_state: Tensor | None = None) -> None:
        super().__init__()
        check_count(n, "n")
        check_count(num_layers, "num_layers")
        state = _INITIAL_SCALE * torch.eye(n) if initial_state is None else initial_state
        if not isinstance(state, Tensor):
            state = torch.as_tensor(unwrapped(state, "initial_state"))
        if state.shape != (n, n) or state.dtype not in (torch.float32, torch.float64):
            raise InputError(
                f"initial_state must be float32 or float64 of shape {(n, n)}, "
                f"got {state.dtype} of shape {tuple(state.shape)}."
            )
        check_spd(state, "initial_state")
        self.n = n
        self.register_buffer("initial_state", symmetrize(state.detach()))
        self.layers = nn.ModuleList(SPDSRULayer(n) for _ in range(num_layers))
        self.to(state)

    def check_layout(self, x: Tensor) -> None:
        """Raise `InputError` unless ``x`` is a ``(batch, T, n, n)`` tensor of this module's dtype."""
        if not isinstance(x, Tensor):
            raise InputError(f"x must be a torch.Tensor, got {type(x).__name__}. Use torch.as_tensor(x).")
        if x.ndim != 4 or x.shape[2:] != (self.n, self.n) or not x.shape[1]:
            raise InputError(
                f"x must have shape (batch, T, {self.n}, {self.n}) with T at least 1, got {tuple(x.shape)}."
            )
        if x.dtype != self.initial_state.dtype:
            raise InputError(
                f"x is {x.dtype} but the model is {self.initial_state.dtype}. Convert one with .to(dtype)."
            )

    def forward(self, x: Tensor) -> Tensor:
        """Map SPD ``(batch, T, n, n)`` to the last layer's outputs, of the same shape."""
        self.check_layout(x)
        check_spd(x, "x")
        x = symmetrize(x)
        try:
            x = run_layers(list(self.layers), x, self.initial_state)
        except torch.linalg.LinAlgError as error:
            raise InputError(
                f"A state is no longer positive definite in {x.dtype}: x is too close to singular, or the "
                "weights are not finite. Use float64, or add a small multiple of the identity to x."
            ) from error
        return x

    def save(self, path: str | Path) -> None:
        """Write the ``state_dict`` as an .npz file without pickles."""
        write_arrays(Path(path), {key: value.cpu().numpy() for key, value in self.state_dict().items()})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read an .npz file whose keys are a ``state_dict``'s. Size, depth and dtype are the file's."""
        try:
            state = {key: torch.from_numpy(value) for key, value in read_arrays(Path(path)).items()}
            initial_state = state["initial_state"]
            num_layers = sum(key.endswith(".root_y") for key in state)
            model = cls(len(initial_state), num_layers, initial_state=initial_state)
            model.load_state_dict(state)
        except (BadZipFile, EOFError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not an .npz file of SPDSRU weights: {error!r}") from None
        return model
