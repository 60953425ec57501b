import numpy as np
import pytest
import torch

from neurosru import SPDSRU, InputError, align, stein_distance
from neurosru.geometry.spd import symmetrize
from neurosru.model.centring import ANCHOR, anchored
from neurosru.model.cohort import PooledModel
from neurosru.model.kernel.batch import Kernel
from neurosru.model.training import Task, group_shares, initial_weights, newton_groups, retrain_groups
from neurosru.model.weights import state_dict
from pipelines.simulator import Scenario, simulate


def module(weights):
    model = SPDSRU(3, len(weights)).double()
    model.load_state_dict({name: torch.tensor(value) for name, value in state_dict(weights, ANCHOR).items()})
    return model


def by_torch(weights, sequences):
    model, x = module(weights), torch.tensor(sequences)
    outputs, targets = model(x[:, :-1]), x[:, 1:]
    losses = (((outputs + targets) / 2).logdet() - (outputs.logdet() + targets.logdet()) / 2).mean(1)
    gradients = [
        torch.cat(torch.autograd.grad(loss, model.parameters(), retain_graph=True)) for loss in losses
    ]
    return (
        outputs.detach().numpy(),
        losses.detach().numpy(),
        torch.stack(gradients).reshape(-1, *weights.shape),
    )


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(abs(expected).max()))


@pytest.mark.parametrize(
    ("dtype", "spread", "turn", "tolerance"),
    [
        (np.float64, 0.1, 0.05, 1e-9),
        (np.float64, 1.2, 1.0, 1e-8),  # the ReLU clips
        (np.float64, 0, 0.05, 1e-9),  # every eigenvalue of the first means is equal
        (np.float32, 0.2, 0.05, 1e-4),
    ],
)
def test_values_and_gradients_match_torch(dtype, spread, turn, tolerance):
    rng = np.random.default_rng(0)
    sequences = anchored(symmetrize(rng.normal(0, spread, (18, 5, 3, 3))))
    weights = np.column_stack([rng.uniform(0.2, 1, (2, 12)), rng.normal(0, turn, (2, 9))])
    kernel = Kernel(sequences, ANCHOR, 2, dtype)
    ours = kernel.predict(weights), *kernel.gradients(weights)
    rows = [0, 15, 17]  # in both blocks of lanes
    for actual, expected in zip(ours, by_torch(weights, sequences[rows]), strict=True):
        assert_close(actual[rows], expected, tolerance)


def test_two_models_in_one_pass_equal_each_alone():
    rng = np.random.default_rng(0)
    kernel = Kernel(anchored(symmetrize(rng.normal(0, 0.2, (20, 6, 3, 3)))), ANCHOR, 3, np.float64)
    models, shares = initial_weights() + rng.normal(0, 0.05, (2, 3, 21)), group_shares(rng.normal(size=20))
    alone = [
        np.tensordot(share, kernel.gradients(model)[1], 1)
        for model, share in zip(models, shares, strict=True)
    ]
    assert_close(kernel.group_gradients(models, shares), np.array(alone), 1e-12)
    assert kernel.distance(models) == pytest.approx(
        np.mean(stein_distance(*map(kernel.predict, models)) ** 2)
    )


@pytest.mark.parametrize(
    ("spread", "dtype"), [(1e-6, np.float64), (0.1, np.float32), (2, np.float64), (30, np.float64)]
)
def test_extreme_tensors_get_float64_and_stay_finite(spread, dtype):
    task = Task.from_logs(symmetrize(np.random.default_rng(0).normal(0, spread, (8, 10, 3, 3))))
    assert task.dtype is dtype
    assert all(np.isfinite(each).all() for each in task.kernel().gradients(initial_weights()))


def test_what_overflows_is_refused():
    sequences = np.tile(np.eye(3), (2, 4, 1, 1))
    sequences[0, 1] *= 1e30
    with pytest.raises(InputError, match="too extreme"):
        Kernel(sequences, ANCHOR, 3, np.float32).predict(initial_weights())


def fitted(scenario):
    cohort = simulate(scenario, 0)
    return PooledModel.fit(align(np.concatenate([cohort.x, cohort.y])))


@pytest.mark.parametrize("fit", [newton_groups, retrain_groups])
def test_each_groups_model_predicts_its_own_group_best(fit):
    pooled = fitted(Scenario((16, 16), smoothness=0.2))
    kernel, first = pooled.task.kernel(), np.arange(32) < 16
    models = fit(pooled.task, kernel, pooled.weights, first - 0.5)
    a, b, both = (kernel.gradients(weights)[0] for weights in (*models, pooled.weights))
    assert a[first].mean() < both[first].mean() < b[first].mean()
    assert b[~first].mean() < both[~first].mean() < a[~first].mean()


def test_the_pooled_model_beats_both_trivial_predictors_and_thins_only_where_it_must():
    cohort = simulate(Scenario((10, 10), nodes=13), 0)
    coarse = align(np.concatenate([cohort.x, cohort.y]))
    between = np.linspace(0, 12, 200)
    oversampled = np.apply_along_axis(lambda values: np.interp(between, np.arange(13), values), 1, coarse)
    for model, strides in (
        (fitted(Scenario((10, 10), nodes=60)), [1]),
        (PooledModel.fit(oversampled), [2, 4, 8]),
    ):
        assert model.stride in strides
        targets = model.task.sequences[:, 1:]
        trivial = [np.mean(stein_distance(x, targets) ** 2) for x in (model.task.sequences[:, :-1], ANCHOR)]
        assert model.task.trivial_losses() == pytest.approx(trivial)
        assert model.losses[-1] < min(trivial)
