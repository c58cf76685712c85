import tiny  # noqa: F401  (first, as it takes the libraries offline)

# isort: split
import pytest
import torch

from rehearsal import multiply_as_tensor_cores

collect_ignore = [] if torch.cuda.is_available() else ["test_cuda.py"]


@pytest.fixture
def rehearsing_a_t4(monkeypatch):
    monkeypatch.setenv("TOOLTUTOR_REHEARSE_T4", "1")
    library = multiply_as_tensor_cores()
    yield
    library._destroy()
    multiply_as_tensor_cores.cache_clear()
