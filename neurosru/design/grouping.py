"""Which scans form a block and which a cluster, from people, families, sites and pairs."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from neurosru.design.matrices import Exchange
from neurosru.errors import InputError
from neurosru.tables.covariates import Categories
from neurosru.text import listing

_MATCHED_SET = 4
"""Blocks of at most this many people are matched sets. Removing their level ties their residuals together."""


def codes_of(labels: np.ndarray) -> np.ndarray:
    return pd.factorize(labels)[0]


def distinct_per(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """For each ``outer`` code, how many different ``inner`` codes its scans have."""
    width = inner.max() + 1
    return np.bincount(np.unique(outer * width + inner) // width)


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes of the smallest sets that split no set of either."""
    if distinct_per(first, second).max() == 1:
        return codes_of(second)
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), shape=(size, size))
    return codes_of(connected_components(links, directed=False)[1][first])


def exchange_of(clusters: np.ndarray, blocks: np.ndarray | None, groups: np.ndarray | None) -> Exchange:
    """The blocks and clusters of a design, with pairs recognised however they were named.

    Parameters
    ----------
    clusters, blocks : (scans,) ndarray of int
        As the user named them; a person's scans already share a cluster.
    groups : (scans,) ndarray of int, optional
        Each scan's level, where the tested term is a factor of two.
    """
    strata = np.zeros(len(clusters), int) if blocks is None else blocks
    if _are_pairs(clusters, groups) and distinct_per(clusters, strata).max() == 1:
        return Exchange(clusters, clusters)
    if strata.any():
        matched = np.bincount(clusters).max() > 1 and distinct_per(strata, clusters).max() <= _MATCHED_SET
        if matched or _are_pairs(strata, groups):
            clusters = merged(clusters, strata)
    return Exchange(strata, clusters)


def paired_exchange(
    pairs: Categories, groups: np.ndarray, people: np.ndarray, clusters: np.ndarray
) -> Exchange:
    """Each pair as a block and a cluster, with however many visits of its one person from each group."""
    crowded = np.flatnonzero(distinct_per(2 * pairs.codes + groups, people) > 1) // 2
    if len(crowded):
        names = listing(dict.fromkeys(pairs.levels[k] for k in crowded))
        raise InputError(
            f"Each pair needs exactly one subject of each group, and {names} do not have that. For larger "
            "matched sets, use `blocks`."
        )
    return Exchange(pairs.codes, merged(clusters, pairs.codes))


def _are_pairs(sets: np.ndarray, groups: np.ndarray | None) -> bool:
    """Whether every set has exactly one scan of each group."""
    return groups is not None and bool(
        (np.bincount(2 * sets + groups, minlength=2 * sets.max() + 2) == 1).all()
    )
