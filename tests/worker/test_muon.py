import torch
from safetensors.torch import load_file

import trainer
from muon import Muon
from tiny import events, tiny_job


def test_a_step_moves_as_far_in_a_weak_direction_as_in_a_strong_one():
    torch.manual_seed(0)
    for shape in [(8, 200), (200, 8)]:
        weight = torch.zeros(shape, requires_grad=True)
        weight.grad = torch.randn(shape) + 30 * torch.randn(shape[0], 1) * torch.randn(1, shape[1])
        optimizer = Muon([weight])
        optimizer.param_groups[0]["lr"] = 0.01
        optimizer.step()
        given, taken = (torch.linalg.svdvals(matrix) for matrix in (weight.grad, weight.data))
        assert given[0] / given[-1] > 30 and taken[0] / taken[-1] < 2
        assert 0.006 < weight.square().mean().sqrt() < 0.013
        assert (weight * weight.grad).sum() < 0


def test_a_matrix_moves_as_it_would_alone():
    torch.manual_seed(0)
    gradients = [torch.randn(4, 9), 1e4 * torch.randn(9, 4), torch.randn(4, 5), torch.zeros(4, 9)]

    def moved(gradients):
        weights = [torch.zeros_like(gradient) for gradient in gradients]
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        optimizer = Muon(weights)
        optimizer.param_groups[0]["lr"] = 1.0
        optimizer.step()
        return weights

    alone = [moved([gradient])[0] for gradient in gradients]
    torch.testing.assert_close(moved(gradients), alone, atol=1e-4, rtol=1e-4)


def test_a_gradient_of_zero_moves_nothing():
    weight = torch.ones(4, 9, requires_grad=True)
    weight.grad = torch.zeros(4, 9)
    optimizer = Muon([weight])
    optimizer.param_groups[0]["lr"] = 0.01
    optimizer.step()
    assert torch.equal(weight, torch.ones(4, 9))


def muon_job(path):
    job, options = tiny_job(path, steps=8)
    spec = job.spec()
    spec["settings"]["muon"] = True
    job.write("job.json", spec)
    return job, options


def test_a_job_learns_and_resumes_to_the_same_weights(tmp_path, monkeypatch):
    unbroken, options = muon_job(tmp_path / "unbroken")
    trainer.run_job(unbroken, options)
    first, again = events(unbroken, "step")[::4]  # both are on one trace
    assert again["loss"] < first["loss"]

    broken, options = muon_job(tmp_path / "broken")
    with monkeypatch.context() as patch:
        patch.setattr(broken, "cancel_requested", lambda: len(events(broken, "step")) == 3)
        trainer.run_job(broken, options)
    assert "0.size" in load_file(broken.path / "checkpoints/step-0000003/optimizer.safetensors")
    trainer.run_job(broken, options)
    name = "adapter/adapter_model.safetensors"
    torch.testing.assert_close(
        load_file(broken.path / name), load_file(unbroken.path / name), atol=0, rtol=0
    )
