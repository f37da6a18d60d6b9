"""A training step as one CUDA graph: its thousands of small kernels are otherwise bound by launching them."""

from collections.abc import Callable

import torch
from torch import Tensor

from pcup.training.scanner import Batch

WARM_UP = 3  # calls that compile the step and create the optimisers' state


class Replayed:
    """Does what `step` does, once a call. The warm-up calls are real steps, and capturing runs nothing."""

    def __init__(self, step: Callable[[Batch], dict[str, Tensor]]):
        self.step, self.calls = step, 0
        self.captured: tuple[torch.cuda.CUDAGraph, Batch, dict[str, Tensor]] | None = None

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self.calls += 1
        batch = Batch(*(tensor.clone(memory_format=torch.contiguous_format) for tensor in batch))  # one layout
        if self.calls <= WARM_UP:
            side, main = torch.cuda.Stream(), torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):
                terms = self.step(batch)
            main.wait_stream(side)
            return terms
        if self.captured is None:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                self.captured = graph, batch, self.step(batch)
        graph, inputs, terms = self.captured
        for fixed, new in zip(inputs, batch, strict=True):
            fixed.copy_(new)
        graph.replay()
        return terms
