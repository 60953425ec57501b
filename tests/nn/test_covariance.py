import numpy as np
import pytest
import torch

from neurosru.errors import InputError
from neurosru.nn.covariance import CovarianceBlock


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("channels", [1, 10])
def test_matches_numpy(channels, dtype, tolerance):
    maps = np.random.default_rng(0).normal(1, 2, (2, 3, channels, 5, 7)).astype(dtype)
    result = CovarianceBlock(beta=0.7, ridge=0.01)(torch.from_numpy(maps)).numpy()
    assert result.dtype == dtype
    assert result.shape == (2, 3, channels + 1, channels + 1)
    for index in np.ndindex(2, 3):
        pixels = maps[index].reshape(channels, -1)
        border = 0.7 * pixels.mean(1, keepdims=True)
        sigma = np.cov(pixels, bias=True) + 0.01 * np.eye(channels)
        expected = np.block([[sigma + border @ border.T, border], [border.T, np.ones((1, 1))]])
        np.testing.assert_allclose(result[index], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "maps",
    [torch.zeros(3, 4, 4), torch.ones(3, 1, 1), torch.arange(16.0).view(4, 4).repeat(3, 1, 1) / 16],
    ids=["blank", "one pixel", "copied channel"],
)
def test_degenerate_maps_give_a_positive_definite_matrix(maps):
    result = CovarianceBlock()(maps)
    assert torch.equal(result, result.T)
    assert torch.linalg.eigvalsh(result.double()).min() > 1e-6


def test_gradients():
    maps = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 3, 2, 3)))
    assert torch.autograd.gradcheck(CovarianceBlock(), maps.requires_grad_())


@pytest.mark.parametrize("maps", [torch.ones(4, 4), torch.ones(3, 0, 4), torch.ones(3, 4, 4).byte()])
def test_refuses_bad_maps(maps):
    with pytest.raises(InputError, match="maps must be floating point of shape"):
        CovarianceBlock()(maps)


@pytest.mark.parametrize("options", [{"beta": np.nan}, {"ridge": -1}, {"ridge": np.inf}])
def test_refuses_bad_settings(options):
    with pytest.raises(InputError, match="beta must be finite and ridge"):
        CovarianceBlock(**options)
