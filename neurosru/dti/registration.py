"""Registering each subject's tube of tissue to the cohort's mean tube, without any label.

Along the tract a subject has an offset and a scale. Across it, the centreline may move smoothly: a map that
was thresholded or blurred has its middle elsewhere, and the tissue around it shows by how much. Where the
tissue has no landmark, the first guess stands.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurosru.dti.match import Match, improved, observed, sample_tube
from neurosru.dti.mean_tube import mean_tube
from neurosru.dti.tube import Tube

_RESOLUTIONS = (2, 2, 1.5, 1.5, 1, 1, 1, 1)
"""Of the mean tube in each round, in kernel widths. The coarse rounds reach farther."""

_WIDEST_SDS = np.array([0.1, 0.08, 0.25, 0.25, 0.25])
"""How wrong a first guess may be: its offset in tract lengths, its scale, and its tilt in radians."""

_NARROWEST = 0.1
"""As a share of those. Even where most guesses prove right, one subject's may be wrong."""

_CAUTION = 2.0
"""On the variances that are learnt. Too wide a prior adds a little noise; too narrow a one leaves a bias."""

_MAX_AVERAGED = 200
"""Scans in the mean tube. More would not change it."""


def register(tubes: Sequence[Tube], guesses: Sequence[Match], width: float, length: float) -> list[Match]:
    """Refine ``guesses``, whose origins lie mid-tract. ``width`` is the kernel's, ``length`` the tract's."""
    samples = [sample_tube(tube, width) for tube in tubes]
    matches = [
        replace(guess, shifts=np.zeros((each.places.basis.shape[1], 2)))
        for guess, each in zip(guesses, samples, strict=True)
    ]
    active = [k for k, each in enumerate(samples) if len(each.values)]
    if len(active) < 2:
        return matches
    averaged = np.sort(np.random.default_rng(0).permutation(active)[:_MAX_AVERAGED])
    starts, widest = list(matches), _WIDEST_SDS * [length, 1, 1, 1, 1]
    sds = widest
    for resolution in _RESOLUTIONS:
        mean = mean_tube([observed(samples[k], matches[k]) for k in averaged], resolution * width)
        squares, told = np.zeros((2, len(sds)))
        for k in active:
            matches[k], variances = improved(matches[k], starts[k], samples[k], mean, sds, width)
            squares += (matches[k].vector - starts[k].vector)[: len(sds)] ** 2
            told += (1 - variances / sds**2).clip(1e-3, 1)
        # How wrong the guesses are is learnt from the cohort (MacKay's update), so that tissue with faint
        # landmarks does not spoil guesses that were good.
        if resolution == _RESOLUTIONS[-1]:
            sds = np.sqrt(_CAUTION * squares / told).clip(_NARROWEST * widest, widest)
    return matches
