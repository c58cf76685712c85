from unittest.mock import Mock

import pytest
import torch

import nf4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1100, 64), (7, 33)])
def test_our_cpu_kernel_gives_the_bits_of_bitsandbytes_own(dtype, shape, monkeypatch):
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    weight[0] = 0
    weight[1] = 1
    weight[1, :15] = torch.from_numpy(nf4.BOUNDS)  # ties
    arguments = (weight.to(dtype), 64, "nf4", torch.uint8)
    theirs = nf4.general_kernel.call_boxed(torch.DispatchKeySet(torch.DispatchKey.CPU), *arguments)
    monkeypatch.setattr(nf4, "general_kernel", Mock(wraps=nf4.general_kernel))
    ours = torch.ops.bitsandbytes.quantize_4bit(*arguments)
    torch.testing.assert_close(tuple(ours), tuple(theirs), atol=0, rtol=0)
    assert nf4.general_kernel.call_boxed.called == bool(weight.numel() % 64)
