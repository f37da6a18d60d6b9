import copy

import numpy as np
import pytest
import torch
from shapes import distances, grid, off_sphere, sphere

import pcup

MODELS = ["pugcn", "pugcn-fast", "pugcn-paper"]


def batch(*clouds):
    return torch.tensor(np.stack(clouds), dtype=torch.float)


@pytest.mark.parametrize("name", MODELS)
def test_it_upsamples_each_cloud_of_a_batch_in_its_own_place(name):
    model, unit = pcup.load_model(name), sphere(256)
    with torch.no_grad():
        first, second = model(batch(unit, 50 * unit + 300)).numpy()
    assert isinstance(model, torch.nn.Module)
    assert first.shape == (1024, 3)
    for dense in first, (second - 300) / 50:
        assert off_sphere(dense).mean() < 0.02
        assert distances(sphere(5000), dense).mean() < 0.7 * distances(sphere(5000), unit).mean()


def test_the_input_comes_first_unless_it_is_denoised():
    points = batch(sphere(300))
    assert torch.equal(pcup.load_model()(points)[:, :300], points)
    assert not torch.equal(pcup.load_model(denoise=True)(points)[:, :300], points)


CLOUDS = {
    "sphere": sphere(200),
    "exact grid": grid(14, 14).round(),
    "line": np.arange(100)[:, None] * np.ones(3),
    "padded with one point": sphere(200)[np.minimum(np.arange(200), 120)],
    "one place": np.ones((64, 3)),
    "few": sphere(8),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("cloud", CLOUDS)
def test_gradients_are_finite(name, cloud):
    model, points = pcup.load_model(name).train(), batch(CLOUDS[cloud]).requires_grad_()
    model(points).square().mean().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (points, *model.parameters()))
    assert points.grad.any()


def test_the_inputs_gradient_is_that_of_plain_pytorch(as_on_a_gpu):
    def gradient():
        points = batch(sphere(200)).requires_grad_()
        return torch.autograd.grad(pcup.load_model()(points)[..., 0].sin().sum(), points)[0]

    with_kernels = gradient()
    as_on_a_gpu()
    assert (gradient() - with_kernels).norm() < 0.02 * with_kernels.norm()


@pytest.mark.parametrize("name", ["pugcn", "pugcn-paper"])
def test_it_runs_on_a_device_without_kernels_and_in_other_types(name):
    model, points = pcup.load_model(name), batch(sphere(100), sphere(100))
    for dtype in torch.double, torch.bfloat16:
        converted = copy.deepcopy(model).to(dtype)
        dense = converted(points.to(dtype))
        dense.sum().backward()
        assert dense.dtype == next(converted.parameters()).grad.dtype == dtype
        assert off_sphere(dense[0].detach().double().numpy()).mean() < 0.05
    with torch.autocast("cpu"):
        assert off_sphere(model(points)[0].detach().numpy()).mean() < 0.05


def test_training_it_leaves_the_bundled_model_alone():
    points, before, model = batch(sphere(200)), pcup.upsample(sphere(200)), pcup.load_model("pugcn")
    optimiser, losses = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(8):
        optimiser.zero_grad()
        losses.append((model(points)[:, 200:].norm(dim=-1) - 1.05).abs().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.7 * losses[0]
    assert np.array_equal(pcup.upsample(sphere(200)), before)


def test_refusals():
    with pytest.raises(pcup.PcupError, match=r"\[B, N, 3\]"):
        pcup.load_model()(torch.zeros(100, 3))
    with pytest.raises(pcup.PcupError, match="no upsampling network"):
        pcup.load_model("judge")
