"""Prints how many bytes a second PyTorch's threads can read from memory, at best."""

import timeit

import torch

numbers = torch.ones(2**14, 2**14)
reads = (numbers.sum, lambda: numbers @ numbers[0])
print(numbers.nbytes / min(min(timeit.repeat(read, number=1, repeat=5)) for read in reads))
