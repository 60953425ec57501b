import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurosru import align, stein_distance
from neurosru.geometry.spd import congruence, expm, symmetrize
from neurosru.model.centring import ANCHOR
from neurosru.model.cohort import PooledModel
from neurosru.model.problem import forecast_loss_ratio
from neurosru.model.training import POOLED_RATE, POOLED_STEPS, _rates, initial_weights
from neurosru.model.weights import FIELDS


def tract(subjects, nodes, smoothing, seed=0):
    """Tensors whose departures from one anisotropic tensor are smoothed over this many nodes."""
    noise = np.random.default_rng(seed).normal(size=(subjects, nodes + 80, 3, 3))
    logs = symmetrize(ndimage.gaussian_filter1d(noise, smoothing, axis=1)[:, 40:-40])
    return expm(np.diag([0, 0.3, 1]) + 0.1 * logs / logs.std())


def weights_of(state):
    return np.array([np.concatenate([state[f"layers.{k}.{name}"] for name in FIELDS]) for k in range(3)])


@pytest.mark.parametrize("retrain", [False, True])
def test_each_groups_model_predicts_its_own_group_best(retrain):
    model = PooledModel.fit(np.concatenate([tract(20, 30, 0.5), tract(20, 30, 1.5, seed=1)]))
    kernel, first = model.problem.kernel(), np.arange(40) < 20
    states = model.state_dicts(first - 0.5, retrain=retrain)
    a, b, both = (
        kernel.evaluate(weights_of(states[name])).losses for name in ("group_a", "group_b", "pooled")
    )
    assert a[first].mean() < both[first].mean() < b[first].mean()
    assert b[~first].mean() < both[~first].mean() < a[~first].mean()
    assert list(model.state_dicts()) == ["pooled"]


@pytest.mark.parametrize(("nodes", "smoothing", "strides"), [(60, 1, [1]), (200, 8, [4, 8])])
def test_the_model_beats_both_trivial_predictors_and_thins_only_where_it_must(nodes, smoothing, strides):
    model = PooledModel.fit(tract(20, nodes, smoothing))
    assert model.stride in strides
    sequences = model.problem.sequences
    trivial = [np.mean(stein_distance(x, sequences[:, 1:]) ** 2) for x in (sequences[:, :-1], ANCHOR)]
    assert model.trivial_losses == pytest.approx(trivial)
    assert model.losses[-1] < min(trivial)


@pytest.mark.parametrize("smoothing", [2.5, 4, 8])
def test_the_forecast_is_near_the_fitted_loss(smoothing):
    model = PooledModel.fit(tract(16, 45, smoothing))
    ratio = model.losses[-1] / model.trivial_losses[0]
    assert forecast_loss_ratio(model.logs) == pytest.approx(ratio, abs=0.02)


@pytest.mark.parametrize("subjects", [45, 600])
def test_batches_fit_as_well_as_all_subjects_at_once(subjects):
    tensors = tract(subjects, 12, 1.5)
    tensors[::40, 5] *= 3
    model = PooledModel.fit(tensors)
    kernel, rates = model.problem.kernel(), _rates(model.problem, POOLED_RATE, POOLED_STEPS)
    (whole,), curve = kernel.train(initial_weights()[None], np.ones((1, subjects)), rates)
    assert model.losses[-1] == pytest.approx(kernel.evaluate(model.weights).losses.mean())
    assert model.losses[-1] < 1.002 * kernel.evaluate(whole).losses.mean()
    # The estimated curve smooths over the swings of Adam's first steps.
    np.testing.assert_allclose(model.losses[10:-1], curve.mean(axis=1)[10:], rtol=0.02)


def test_the_fit_is_the_same_in_any_order_unit_and_frame():
    tensors, order = tract(40, 20, 1), np.random.default_rng(0).permutation(40)
    frame = -1e-3 * Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
    before, after = PooledModel.fit(align(tensors)), PooledModel.fit(align(congruence(frame, tensors[order])))
    np.testing.assert_allclose(after.weights, before.weights, atol=1e-4)
    np.testing.assert_allclose(after.innovations, before.innovations[order], atol=1e-4)


@pytest.mark.parametrize("retrain", [False, True])
def test_identical_subjects_give_finite_models(retrain):
    model = PooledModel.fit(np.tile(tract(1, 60, 1), (6, 1, 1, 1)))
    states = model.state_dicts(np.arange(6) - 2.5, retrain=retrain)
    assert np.isfinite(model.losses).all() and all(np.isfinite(weights_of(s)).all() for s in states.values())
