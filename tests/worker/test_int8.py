import json

import pytest
import torch

import int8
from budget import Budget
from int8 import Int8Weight, rounded, use_int8
from loading import flat_gradient
from loss import shared_loss
from tiny import adapted, branching_examples, events, tiny_job, tiny_model
from trainer import run_job

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86"
)

DTYPES = [torch.float32] + [torch.bfloat16] * torch.cpu._is_avx512_bf16_supported()


@pytest.fixture
def narrow_layers_too(monkeypatch):
    monkeypatch.setattr(int8, "NARROWEST", 32)


def gap(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_huge_activation_does_not_drown_the_rest_of_its_row(dtype):
    torch.manual_seed(0)
    rows, weight = torch.randn(40, 256), torch.randn(96, 256)
    rows[:, 7], weight[:, 7] = 100, 0  # rounded as it is, a row would be a fifth off
    product = Int8Weight(weight.to(dtype)).times(rounded(rows.to(dtype)))
    assert product.dtype == dtype and gap(product, rows @ weight.T) < 0.12


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_row_s_largest_value_keeps_its_sign_however_its_scale_rounds(dtype):
    peaks = torch.linspace(-2, 2, 2000)
    rows = torch.nn.functional.pad(peaks[:, None], (0, 31)).to(dtype)
    values, scales = rounded(rows)
    torch.testing.assert_close((values[:, 0] - 128.0) * scales[:, 0], peaks, rtol=0.02, atol=0)


def test_rows_keep_their_own_scales_and_extremes_do_not_overflow():
    weight = torch.ones(32, 256)
    weight[:, 1:32] = 0
    rows = weight[:3] * torch.tensor([[1e-9], [1e6], [0]])
    product = Int8Weight(weight).times(rounded(rows))
    torch.testing.assert_close(product, rows @ weight.T, rtol=0.02, atol=0)
    spikes = torch.eye(32).repeat(1, 8)[:1]  # rotated, every value is the largest
    assert Int8Weight(spikes).times(rounded(spikes)).item() == pytest.approx(8, rel=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])  # the second has biases
def test_the_gradient_is_close_and_validation_is_exact(architecture, narrow_layers_too):
    model, examples = adapted(tiny_model(architecture)), branching_examples(0)

    def measure():
        model.zero_grad()
        shared_loss(model.train(), examples, Budget(1000), 1)
        with torch.no_grad():
            return flat_gradient(model), shared_loss(model.eval(), examples, Budget(1000), 1)

    exact, loss = measure()
    assert use_int8(model) == 14
    gradient, same_loss = measure()
    assert 0 < gap(gradient, exact) < 0.15
    assert same_loss == loss


@pytest.mark.parametrize(("bf16", "layers"), [(True, 14), (False, 0)])
def test_a_job_says_whether_it_rounds(tmp_path, monkeypatch, narrow_layers_too, bf16, layers):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    job, options = tiny_job(tmp_path, steps=1)
    spec = job.spec()
    spec["settings"]["bf16"] = bf16
    (tmp_path / "job.json").write_text(json.dumps(spec))
    run_job(job, options)
    assert events(job, "started")[0]["int8_layers"] == layers


@pytest.mark.parametrize(
    ("has_int8", "has_amx", "dtype", "faster"),
    [
        (True, True, torch.float32, True),
        (True, False, torch.bfloat16, True),
        (True, True, torch.bfloat16, False),
        (True, False, torch.float16, False),
        (False, False, torch.float32, False),
    ],
)
def test_int8_is_used_only_where_it_gains(
    monkeypatch, narrow_layers_too, has_int8, has_amx, dtype, faster
):
    monkeypatch.setattr(int8, "CPU_HAS_INT8", has_int8)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: has_amx)
    assert use_int8(adapted(tiny_model().to(dtype))) == (14 if faster else 0)


def test_without_room_for_the_copies_a_job_says_so_and_goes_on(narrow_layers_too):
    notices = []
    assert use_int8(adapted(tiny_model()), 1000, notices.append) == 0
    assert "trains without it" in notices[0]
