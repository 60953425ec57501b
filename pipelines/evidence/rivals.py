"""Our test, its reduced forms and the usual tests, all under the same relabellings of one cohort."""

from collections.abc import Callable

import numpy as np

from neurosru.design.matrices import Design, make_design
from neurosru.design.relabellings import Relabellings
from neurosru.geometry.alignment import align
from neurosru.geometry.tensors import scalar_measures
from neurosru.model.kernel.batch import Kernel
from neurosru.model.training import LAYERS, Task, fit_pooled
from neurosru.model.weights import SIZE
from neurosru.parallel import Executor
from neurosru.stats.cramer import Cramer
from neurosru.stats.model_distance import ModelTest, spdsru_test
from neurosru.stats.nodewise import MaxT
from neurosru.stats.parts import ModelDistance, tensor_contrasts, weight_contrasts
from neurosru.stats.permutation import tail
from pipelines.simulator import Cohort

RESAMPLES, REFIT_RESAMPLES = 399, 39


def _uncentred(tensors: np.ndarray, design: Design) -> ModelDistance:
    """The paper read literally: raw tensors, small initial states, and a distance between weights alone."""
    task = Task(tensors / np.median(scalar_measures(tensors)[..., 1]), np.float64, np.ones(SIZE))
    kernel = Kernel(task.sequences, 1e-3 * np.eye(3), LAYERS, task.dtype)
    gradients = kernel.gradients(fit_pooled(task, kernel)[0])[1]
    return ModelDistance(weight_contrasts(gradients.reshape(design.n, -1), design), design)


def all_tests(cohort: Cohort, seed: int) -> dict[str, float]:
    aligned = align(np.concatenate([cohort.x, cohort.y]))
    design = make_design(np.arange(len(aligned)) < len(cohort.x), **cohort.design)
    relabellings = Relabellings(design, RESAMPLES, seed)
    regressors = relabellings.regressors(0, len(relabellings))
    test = ModelTest(aligned, design, "newton")
    ours = test.values(relabellings, Executor(), "")
    without_model = ModelDistance(tensor_contrasts(aligned, test.model.logs, design), design)
    measures = design.residualize(scalar_measures(aligned))
    values = {
        "SPD-SRU, any": ours["spdsru"],
        "SPD-SRU, mean": ours["spdsru_mean"],
        "Without the model": np.logaddexp.reduce(without_model(regressors), axis=1),
        "Uncentred": _uncentred(aligned, design)(regressors)[:, 0],
        "Node-wise FA": MaxT(measures[..., 0], design)(regressors),
        "Node-wise, 4 measures": MaxT(measures.reshape(design.n, -1), design)(regressors),
        "Tract-mean FA": MaxT(measures[..., :1].mean(axis=1), design)(regressors),
        "Cramér": Cramer.from_sequences(aligned, design)(regressors),
    }
    return {name: float(tail(each, each[0])) for name, each in values.items()}


def both_refits(cohort: Cohort, seed: int) -> dict[str, float]:
    found: dict[str, float] = {}
    for refit in ("newton", "full"):
        result = spdsru_test(
            cohort.x, cohort.y, n_resamples=REFIT_RESAMPLES, rng=seed, refit=refit, **cohort.design
        )
        found |= {f"{refit}, any": result.pvalue, f"{refit}, weights part": result.parts["weights"]}
    return found


Tests = Callable[[Cohort, int], dict[str, float]]
