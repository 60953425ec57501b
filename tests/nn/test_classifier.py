import numpy as np
import pytest
import torch

from neurosru.errors import InputError
from neurosru.nn.classifier import SPDSRUClassifier

DTYPES = [torch.float32, torch.float64]


def random_spd(*shape, n, seed=0):
    factor = np.random.default_rng(seed).normal(size=(*shape, n, 2 * n))
    return torch.from_numpy(factor @ factor.mT / n)


def classifier(n, num_classes=3, num_layers=1, seed=0):
    torch.manual_seed(seed)
    return SPDSRUClassifier(n, num_classes, num_layers)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 3, 11, 20])
def test_any_size_in_either_precision(n, dtype):
    x = random_spd(4, 5, n=n)
    logits = classifier(n).to(dtype)(x.to(dtype))
    assert (logits.shape, logits.dtype) == ((4, 3), dtype)
    torch.testing.assert_close(logits.double(), classifier(n).double()(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize("padding", [0, torch.nan])
def test_unequal_lengths_equal_running_each_alone(padding):
    model = classifier(4, num_layers=2).double()
    lengths = [3, 6, 1]
    sequences = [random_spd(length, n=4, seed=length).requires_grad_() for length in lengths]
    padded = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=padding)
    together = model(padded, lengths)
    alone = torch.cat([model(sequence[None]) for sequence in sequences])
    torch.testing.assert_close(together, alone)
    inputs = [*sequences, *model.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(logits.sum(), inputs) for logits in (together, alone)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_state_dict_round_trip(tmp_path, dtype):
    saved, other = (classifier(4, num_layers=2, seed=seed).to(dtype) for seed in (0, 1))
    x = random_spd(2, 5, n=4).to(dtype)
    assert not torch.allclose(other(x), saved(x))
    torch.save(saved.state_dict(), tmp_path / "weights.pt")
    other.load_state_dict(torch.load(tmp_path / "weights.pt"))
    assert torch.equal(other(x), saved(x))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("eigenvalues", [(1, 1, 1), (0.3, 0.3, 1.7)], ids=["identity", "cylinder"])
def test_gradients_are_finite_at_equal_eigenvalues(eigenvalues, dtype):
    model = classifier(3).to(dtype)
    x = torch.tensor(eigenvalues, dtype=dtype).diag().repeat(2, 4, 1, 1).requires_grad_()
    model(x).sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *model.parameters()))
    assert x.grad.any()


def turning_task(count, unit, rng):
    """Noisy 3x3 matrices that turn by 90 degrees, then the same sequences backwards."""
    angle = np.linspace(0, np.pi / 2, 8) + rng.normal(0, 0.2, (count, 1))
    axis = np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=-1)[..., None]
    noise = np.eye(3) + rng.normal(0, 0.15, (count, 8, 3, 3))
    x = torch.tensor(unit * noise @ (np.eye(3) + 2 * axis @ axis.mT) @ noise.mT, dtype=torch.float32)
    return torch.cat([x, x.flip(1)]), torch.arange(2).repeat_interleave(count)


def shuffled_task(count, unit, rng):
    """Noisy copies of six matrices, then the same sequences with their four middle steps reversed."""
    noise = np.eye(3) + rng.normal(0, 0.1, (count, 6, 3, 3))
    x = torch.tensor(unit * noise @ random_spd(6, n=3, seed=rng).numpy() @ noise.mT, dtype=torch.float32)
    return torch.cat([x, x[:, [0, 4, 3, 2, 1, 5]]]), torch.arange(2).repeat_interleave(count)


def held_out_accuracy(task, unit, seed):
    x, labels = task(96, unit, np.random.default_rng(seed))
    train = torch.arange(len(x)) % 96 < 32  # A sequence and its reordering fall on the same side.
    model = classifier(3, 2, seed=seed)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x[train]), labels[train]).backward()
        optimizer.step()
    return (model(x[~train]).argmax(1) == labels[~train]).float().mean()


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 1e-3), (2, 1e3)])
@pytest.mark.parametrize("task", [turning_task, shuffled_task])
def test_learns_classes_that_differ_only_in_order(task, seed, unit):
    assert held_out_accuracy(task, unit, seed) >= 0.9


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([4], "2 integers"),
        ([4.0, 2.0], "2 integers"),
        ([True, True], "2 integers"),
        ([0, 4], r"between 1 and 4, got \[0, 4\]"),
        ([5, 4], "between 1 and 4"),
    ],
)
def test_refuses_bad_lengths(lengths, message):
    with pytest.raises(InputError, match=message):
        classifier(3)(torch.eye(3).repeat(2, 4, 1, 1), lengths)


def test_padding_without_lengths_is_named():
    x = torch.eye(3).repeat(2, 4, 1, 1)
    x[1, 3] = 0
    with pytest.raises(InputError, match=r"x\[1, 3\] is not positive definite"):
        classifier(3)(x)


def test_refuses_no_classes():
    with pytest.raises(InputError, match="num_classes must be"):
        SPDSRUClassifier(3, 0)
