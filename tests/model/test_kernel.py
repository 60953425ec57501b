import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from neurosru import SPDSRU, InputError, stein_distance
from neurosru.geometry.spd import symmetrize
from neurosru.model.centring import ANCHOR, anchored
from neurosru.model.kernel.batch import Kernel
from neurosru.model.problem import PredictionProblem
from neurosru.model.training import group_shares, initial_weights
from neurosru.model.weights import state_dict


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
    evaluation = kernel.evaluate(weights)
    ours = kernel.predictions(), evaluation.losses, evaluation.gradients
    rows = [0, 15, 17]  # in both blocks of lanes
    for actual, expected in zip(ours, by_torch(weights, sequences[rows]), strict=True):
        assert_close(actual[rows], expected, tolerance)


def cohort(subjects, seed=0):
    return anchored(symmetrize(np.random.default_rng(seed).normal(0, 0.2, (subjects, 6, 3, 3))))


@pytest.mark.parametrize(("subjects", "batches"), [(20, 1), (32, 2)])
def test_training_two_models_at_once_is_torchs_adam_on_each(subjects, batches):
    rng = np.random.default_rng(0)
    kernel = Kernel(cohort(subjects), ANCHOR, 3, np.float64)
    models = initial_weights() + rng.normal(0, 0.05, (2, 3, 21))
    shares, rates = group_shares(rng.normal(size=subjects)), [0.01, 0.02, 0.005]
    trained, losses = kernel.train(models, shares, np.outer(rates, np.ones(21)), batches)
    for start, share, ours in zip(models, shares, trained, strict=True):
        weights, squares = torch.tensor(start), 0
        adam = torch.optim.Adam([weights], betas=(0.8, 0.99))
        for step, rate in enumerate(rates):
            rows = np.split(np.arange(subjects), batches)[step % batches]
            evaluation = kernel.evaluate(weights.numpy())
            assert_close(losses[step][share[rows] > 0], evaluation.losses[rows][share[rows] > 0], 1e-10)
            weights.grad = torch.tensor(np.tensordot(share[rows], evaluation.gradients[rows], 1))
            squares = 0.99 * squares + 0.01 * weights.grad**2
            floor = 1e-4 * float(squares.max() / (1 - 0.99 ** (step + 1))) ** 0.5
            adam.param_groups[0].update(lr=rate, eps=floor)
            adam.step()
        assert_close(ours, weights.numpy(), 1e-10)


def test_the_distance_between_models_is_between_their_predictions():
    kernel, predictions = Kernel(cohort(20), ANCHOR, 3, np.float64), []
    models = initial_weights() + np.random.default_rng(0).normal(0, 0.05, (2, 3, 21))
    for weights in models:
        kernel.evaluate(weights)
        predictions.append(kernel.predictions())
    assert kernel.distance(models) == pytest.approx(np.mean(stein_distance(*predictions) ** 2))


def test_threads_get_what_each_gets_alone():
    def train(seed):
        kernel = Kernel(cohort(40, seed), ANCHOR, 3, np.float32)
        return kernel.train(initial_weights()[None], np.ones((1, 40)), np.full((30, 21), 0.01))[0]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(train, range(8))), list(map(train, range(8))))


@pytest.mark.parametrize(
    ("spread", "dtype"), [(1e-6, np.float64), (0.1, np.float32), (2, np.float64), (30, np.float64)]
)
def test_extreme_tensors_get_float64_and_stay_finite(spread, dtype):
    problem = PredictionProblem.from_logs(
        symmetrize(np.random.default_rng(0).normal(0, spread, (8, 10, 3, 3)))
    )
    assert problem.dtype is dtype
    assert all(
        np.isfinite(each).all() for each in vars(problem.kernel().evaluate(initial_weights())).values()
    )


def test_what_overflows_is_refused():
    sequences = np.tile(np.eye(3), (2, 4, 1, 1))
    sequences[0, 1] *= 1e30
    with pytest.raises(InputError, match="too extreme"):
        Kernel(sequences, ANCHOR, 3, np.float32).evaluate(initial_weights())


_USE_A_KERNEL = """
import resource, signal, numpy
from neurosru.model.kernel.compiling import entry_point

if {full}:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

@entry_point
def double(x):
    x[0] *= 2

x = numpy.ones(1)
double(x)
double(x)
print(x[0])
"""


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("disk", ["writable", "read-only", "full"])
def test_the_kernel_runs_whether_or_not_it_can_be_cached(tmp_path, disk):
    script, home = tmp_path / "script.py", tmp_path / "home"
    script.write_text(_USE_A_KERNEL.format(full=disk == "full"))
    if disk == "read-only":  # files in the way of both folders stop the superuser too
        home.touch()
        (tmp_path / "__pycache__").touch()
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-B", script], env=environment, text=True) == "4.0\n"
    assert any(tmp_path.rglob("*.nbc")) == (disk == "writable")
