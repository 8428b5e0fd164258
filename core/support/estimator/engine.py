"""The three stages, for all members of the ensemble at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Dense(nn.Module):  # type: ignore[misc]
    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * 0.5 / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


def build(members: int, inputs: int, seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return nn.Sequential(
            Dense(members, inputs, 32), nn.ELU(), Dense(members, 32, 32), nn.ELU(), Dense(members, 32, 2)
        )


def train(
    network: nn.Module, arrays: Any, binary: bool, epochs: int, seed: int, report: Callable[[float], None]
) -> None:
    x, arm, y = map(torch.tensor, arrays)
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3, fused=True)
    loss = functional.binary_cross_entropy_with_logits if binary else functional.mse_loss
    members, steps = len(network[0].weight), min(epochs * max(len(x) // 128, 1), 300)
    for step in range(steps):
        rows = torch.randint(len(x), (members, 128), generator=generator)
        heads = network(x[rows])
        penalty = network[0].weight.norm(dim=-1).sum() / members * 0.4 / len(x) ** 0.5
        optimiser.zero_grad()
        (loss(torch.where(arm[rows], heads[..., 1], heads[..., 0]), y[rows]) + penalty).backward()
        optimiser.step()
        report((step + 1) / steps)
