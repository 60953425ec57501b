"""Group differences along white-matter tracts, tested on whole diffusion tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neurosru.errors import InputError
from neurosru.version import __version__

if TYPE_CHECKING:
    from neurosru.geometry.alignment import align
    from neurosru.geometry.stein import frechet_mean, stein_distance
    from neurosru.nn.classifier import SPDSRUClassifier
    from neurosru.nn.covariance import CovarianceBlock
    from neurosru.nn.spdsru import SPDSRU
    from neurosru.results.folder import read_results
    from neurosru.stats.cramer import cramer_test
    from neurosru.stats.model_distance import spdsru_test
    from neurosru.tables.profile_tables import read_sequences

__all__ = [
    "SPDSRU",
    "CovarianceBlock",
    "InputError",
    "SPDSRUClassifier",
    "__version__",
    "align",
    "cramer_test",
    "frechet_mean",
    "read_results",
    "read_sequences",
    "spdsru_test",
    "stein_distance",
]

_MODULES = {
    "SPDSRU": "nn.spdsru",
    "CovarianceBlock": "nn.covariance",
    "SPDSRUClassifier": "nn.classifier",
    "align": "geometry.alignment",
    "cramer_test": "stats.cramer",
    "frechet_mean": "geometry.stein",
    "read_results": "results.folder",
    "read_sequences": "tables.profile_tables",
    "spdsru_test": "stats.model_distance",
    "stein_distance": "geometry.stein",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the baseline never loads torch or Numba."""
    if name not in _MODULES:
        raise AttributeError(f"module 'neurosru' has no attribute {name!r}")
    return getattr(import_module(f"neurosru.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
