"""Differences in acquisition that would pass for the tested term, and the design that allows for them.

Each fact about the scans is turned into the biases that it could cause, as shares of a measure. A bias counts
by how far it would move the test, not by whether it is significant: a tiny difference is significant in a
large cohort, and a large one need not be in a small cohort. No measurement of the tract is looked at.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincc

from neurosru.design.matrices import Design, summing
from neurosru.errors import InputError
from neurosru.text import listing

SPREAD = 0.02
"""The standard deviation of a tract's measure between people, as a share of it. Few tracts vary less."""

SHARED_IN_CLUSTER = 0.8
"""The share of that variance which a person's scans have in common: a good test-retest reliability."""

MAX_SHIFT = 0.5
"""Standard errors. A bias of this size raises a false-positive rate of 0.05 to 0.08."""

TRIVIAL_BIAS = 0.005
"""A quarter of ``SPREAD``, and less than a rescan changes. No cohort is refused for so small a bias..."""

CHEAP = 0.9
"""...and it is allowed for only if the comparison keeps this share of its information."""

MIN_INFORMATION = 0.1
"""With less, a comparison is an extrapolation: as with one of 20 patients on the controls' protocol."""

ORDINARY_CHANCE = 0.1
"""Lenient, since an imbalance that is missed biases the test, while one that is allowed for costs little."""

REFUSAL_CHANCE = 0.01
"""Strict, since a handful of scans can line up with the term by chance alone."""

KIND_BIAS = 0.05
"""Two fitting programs, or two kinds of tract map, give one scan measures up to about this far apart."""

BEND = 0.5
"""A bias levels off or steepens, so its slope may be this share away from the expected one."""

KNOTS = np.arange(1, 6) / 6
"""The quantiles at which it may bend. Five bends follow any smooth curve closely."""


def _blurring(size: np.ndarray) -> np.ndarray:
    """Voxels a tenth larger raise the corticospinal tract's RD by 1.5%."""
    return 0.15 * np.log(size)


_BIASES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    # Noise of 5% lowers RD by 1.3% with 30 directions at b = 1000, and by more with fewer or at higher b.
    "noise": lambda noise: 10 * noise**2,
    # The same bias, which falls as more directions average the noise out.
    "directions": lambda count: 0.4 / count,
    # Tissue is not Gaussian: a b-value a tenth higher lowers MD by up to 2%.
    "b_value": lambda b: 0.2 * np.log(b),
}
"""The bias to expect of each amount. Any other is a size, such as the voxels'."""

_NAMES = {
    "directions": "number of directions",
    "b_value": "b-value",
    "fitted_by": "fitting program",
    "map_kind": "kind of tract map",
}

_REMEDIES = {
    "voxel_size": "Resample the finer scans to the coarser voxels, or keep scans that were acquired alike",
    "directions": "Keep the same directions of every scan, or keep scans that were acquired alike",
    "fitted_by": "Fit all scans with one program, or give all their diffusion images",
    "map_kind": "Make every subject's tract in the same way, or use a template's tract",
}


@dataclass(frozen=True, eq=False)
class _Bias:
    """One way in which the acquisition's ``column`` could move each scan's measures."""

    column: str
    shares: np.ndarray

    @property
    def name(self) -> str:
        return _NAMES.get(self.column, self.column.replace("_", " "))


def allow_for(design: Design, acquisition: pd.DataFrame) -> tuple[Design, tuple[str, ...]]:
    """Add to the nuisance terms whatever in the acquisition could imitate the tested term.

    Parameters
    ----------
    acquisition : DataFrame
        As in `Tract`, with a row for each of the design's scans; or empty.

    Returns
    -------
    design : Design
        The given one, if nothing needs allowing for.
    names : tuple of str
        What was allowed for, in plain words.

    Raises
    ------
    InputError
        If allowing for a difference leaves nothing to compare.
    """
    biases = [bias for column, values in acquisition.items() for bias in _biases(str(column), values)]
    adjusted, names = design, []
    while biases:
        shifts = [_shift(adjusted, bias) for bias in biases]
        if max(shifts) <= MAX_SHIFT:
            break
        bias = biases.pop(int(np.argmax(shifts)))
        wider, trivial = adjusted.with_nuisance(bias.shares), _imitated(adjusted, bias).max() < TRIVIAL_BIAS
        too_dear = trivial and _information(wider, adjusted) < CHEAP
        # Once a difference is allowed for, its bends are too, whatever they cost.
        if bias.name not in names and (too_dear or _is_ordinary(adjusted, bias)):
            continue
        left, freedom = _information(wider, design), min(adjusted.freedom, design.exchange.n_clusters - 1)
        if left < MIN_INFORMATION and not trivial and _chance(adjusted, bias, freedom) < REFUSAL_CHANCE:
            raise InputError(_refusal(adjusted, bias, acquisition[bias.column]))
        if left > 0:
            adjusted = wider
            names.append(bias.name)
    return adjusted, tuple(dict.fromkeys(names))


def _biases(column: str, values: pd.Series) -> Iterator[_Bias]:
    if values.nunique() < 2:
        return
    if not pd.api.types.is_numeric_dtype(values):
        # A scan of unknown kind may be of any, so nothing can be said until all are known.
        for kind in sorted(values.unique()) if values.notna().all() else ():
            yield _Bias(column, KIND_BIAS * (values == kind).to_numpy(float))
        return
    shares = _BIASES.get(column, _blurring)(values.fillna(values.median()).to_numpy(float))
    yield _Bias(column, shares)
    for knot in np.quantile(np.unique(shares), KNOTS):
        yield _Bias(column, BEND * (shares - knot).clip(0))


def _shift(design: Design, bias: _Bias) -> float:
    """By how many standard errors the bias would move the contrast that it moves most."""
    shared = ((summing(design.exchange.clusters) @ design.regressors.T) ** 2).sum(axis=0)
    errors = SPREAD * np.sqrt(1 - SHARED_IN_CLUSTER + SHARED_IN_CLUSTER * shared)
    return float((np.abs(design.regressors @ bias.shares) / errors).max())


def _imitated(design: Design, bias: _Bias) -> np.ndarray:
    """The bias in each contrast's estimate; for a slope, over two standard deviations, as between halves."""
    deviations = 2 if design.term.kind in ("slope", "slopes") else 1
    spans = [deviations * contrast.span for contrast in design.term.contrasts]
    return np.abs(design.estimators @ (design.directions.T @ bias.shares)) * spans


def _information(wider: Design, design: Design) -> float:
    """The share of its precision that the worst hit contrast keeps; zero if ``wider`` cannot be tested."""
    try:
        wider.checked()
    except InputError:
        return 0.0
    return float(((design.estimators**2).sum(axis=1) / (wider.estimators**2).sum(axis=1)).min())


def _is_ordinary(design: Design, bias: _Bias) -> bool:
    """Whether the bias is a lesser part of the variation between scans, and lines up no more than by chance.

    Relabelling accounts for such a bias, and a nuisance term would only cost power.
    """
    lesser = design.residualize(bias.shares).std() < SPREAD
    return lesser and _chance(design, bias, design.freedom) > ORDINARY_CHANCE


def _chance(design: Design, bias: _Bias, freedom: int) -> float:
    """The p-value of the F test of the bias against the term."""
    rest, q = design.residualize(bias.shares), design.tested.shape[1]
    explained = min(((design.directions.T @ rest) ** 2).sum() / (rest @ rest), 1)
    return float(betaincc(q / 2, max(freedom - q, 1) / 2, explained))


def _refusal(design: Design, bias: _Bias, values: pd.Series) -> str:
    if design.term.kind == "groups":
        levels = enumerate(design.term.levels)
        held = "; ".join(f"{level}: {_described(values[design.groups == k])}" for k, level in levels)
    else:
        held = _described(values)
    contrast = design.term.contrasts[_imitated(design, bias).argmax()].name
    remedy = _REMEDIES.get(bias.column, "Keep scans that were acquired alike")
    return (
        f"The {bias.name} ({held}) goes with {design.term.name} so closely that it would pass for a "
        f"difference in tissue, and allowing for it leaves nothing to estimate {contrast} from. {remedy}. If "
        "some scans do share a protocol across the comparison, name a column of protocols in `blocks`."
    )


def _described(values: pd.Series) -> str:
    values = values.dropna()
    if values.empty or not pd.api.types.is_numeric_dtype(values):
        return listing(sorted(values.unique())) or "not known"
    return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (values.min(), values.max())))
