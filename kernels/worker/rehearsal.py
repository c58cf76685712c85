"""Lets a CPU multiply float16 as a T4's tensor cores do: in float32, rounding only the result.

Most CPUs have no float16 arithmetic, and PyTorch's own fallback is hundreds of times slower.
"""

import warnings
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

PRODUCTS = ("mm", "bmm", "addmm", "addmm_", "baddbmm_")
# For this few rows times a layer's weight, PyTorch's own kernel is quick and also adds in float32.
FEW_ROWS = 4


@cache  # the kernels are replaced for as long as the library lives
def multiply_as_tensor_cores() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is being replaced
        for name in PRODUCTS:
            kernel = torch.library.get_kernel(f"aten::{name}", "CPU")
            product = partial(_in_float32, kernel, name.endswith("_"))
            library.impl(name, product, "CPU", with_keyset=True)
    return library


def _in_float32(kernel: Any, in_place: bool, keys: Any, *factors: Tensor, **scales: Any) -> Tensor:
    if factors[0].dtype != torch.float16:
        return kernel.call_boxed(keys, *factors, **scales)
    if any(factor.dtype != torch.float16 for factor in factors):
        raise TypeError("A GPU refuses a product of float16 with another type.")
    if factors[0].dim() == 2 and len(factors[0]) <= FEW_ROWS and factors[-1].stride(0) == 1:
        return kernel.call_boxed(keys, *factors, **scales)
    product = kernel.call_boxed(keys, *(factor.float() for factor in factors), **scales)
    return factors[0].copy_(product) if in_place else product.half()
