"""One convolutional front, and the sequence models compared behind it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from neurosru.nn.classifier import SPDSRUClassifier, time_average
from neurosru.nn.covariance import CovarianceBlock
from neurosru.nn.functional import log_cholesky
from neurosru.nn.spdsru import SCALES

CHANNELS = 10
SIZE = CHANNELS + 1
COORDINATES = SIZE * (SIZE + 1) // 2
HIDDEN = 64

_INK = 4 / 255
"""Gives a frame of two digits a standard deviation near one."""


class Front(nn.Module):
    """A 5x5 convolution of stride 2 over ``window`` consecutive frames, then the covariance block.

    A covariance over pixels hardly changes when the picture shifts, so with a window of 1 it shows little
    of the motion. With more it holds the correlations between frames. The authors' script stacks 5.
    """

    def __init__(self, colours: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.convolution = nn.Conv2d(colours * window, CHANNELS, 5, stride=2, padding=2, bias=False)
        self.covariance = CovarianceBlock(ridge=1e-3)

    def forward(self, clips: Tensor) -> Tensor:
        """Map uint8 ``(batch, T, height, width, colours)`` to ``(batch, T - window + 1, SIZE, SIZE)``."""
        windows = clips.unfold(1, self.window, 1).flatten(-2)
        images = windows.flatten(0, 1).permute(0, 3, 1, 2) * _INK
        return self.covariance(self.convolution(images)).unflatten(0, windows.shape[:2])


class EuclideanSRU(nn.Module):
    """The statistical recurrent unit of Oliva, Póczos and Schneider (2017), at the SPD-SRU's scales."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.summary = nn.Linear(len(SCALES) * hidden, hidden)
        self.statistics = nn.Linear(hidden + inputs, hidden)
        self.output = nn.Linear(len(SCALES) * hidden, hidden)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Map ``(batch, T, inputs)`` to ``(batch, T, hidden)`` and the last states, as `nn.LSTM` does."""
        alpha = x.new_tensor(SCALES)[:, None]
        states = x.new_zeros(len(x), len(SCALES), self.output.out_features)
        history = []
        for x_t in x.unbind(1):
            r = self.summary(states.flatten(1)).relu()
            phi = self.statistics(torch.cat([r, x_t], dim=1)).relu()
            states = alpha * states + (1 - alpha) * phi[:, None]
            history.append(states.flatten(1))
        return self.output(torch.stack(history, dim=1)).relu(), states


class VectorClassifier(nn.Module):
    """A recurrent network on log-Cholesky coordinates, with a linear head on its average and last output."""

    def __init__(self, recurrent: nn.Module, num_classes: int) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.head = nn.Linear(2 * HIDDEN, num_classes)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        outputs, _ = self.recurrent(log_cholesky(torch.linalg.cholesky(x)))
        average = time_average(outputs, torch.arange(x.shape[1]) < lengths[:, None])
        return self.head(torch.cat([average, outputs[torch.arange(len(x)), lengths - 1]], dim=1))


class AverageClassifier(nn.Module):
    """The control without recurrence: a linear head on the time average of log-Cholesky coordinates."""

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(COORDINATES, num_classes)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        coordinates = log_cholesky(torch.linalg.cholesky(x))
        return self.head(time_average(coordinates, torch.arange(x.shape[1]) < lengths[:, None]))


BACKS: dict[str, Callable[[int], nn.Module]] = {
    "spdsru": lambda classes: SPDSRUClassifier(SIZE, classes),
    "sru": lambda classes: VectorClassifier(EuclideanSRU(COORDINATES, HIDDEN), classes),
    "lstm": lambda classes: VectorClassifier(nn.LSTM(COORDINATES, HIDDEN, batch_first=True), classes),
    "average": AverageClassifier,
}


class ClipClassifier(nn.Module):
    """The front followed by one of `BACKS`."""

    def __init__(self, back: str, num_classes: int, colours: int, window: int) -> None:
        super().__init__()
        self.front = Front(colours, window)
        self.back = BACKS[back](num_classes)

    def forward(self, clips: Tensor, lengths: Tensor) -> Tensor:
        """Logits for padded uint8 ``(batch, T, height, width, colours)`` of ``(batch,)`` frames each."""
        return self.back(self.front(clips), lengths - self.front.window + 1)
