"""Adam, and Muon for short runs (Jordan et al. 2024, kellerjordan.github.io/posts/muon)."""

import math

import torch
from torch import Tensor, nn

from harness.nn.cpu.threads import mapped
from harness.nn.trainer.recipe import Recipe

MUON_MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 4
_LARGEST_WHOLE, _BLOCK_ROWS = 512, 64


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by matrix products alone.

    Each Newton-Schulz step multiplies by a polynomial in the Gram matrix. The steps are taken on
    that small matrix, and the wide one is multiplied once.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    gram = matrix @ matrix.T
    squared_norm = gram.trace() + 1e-24
    gram, whole = gram / squared_norm, None
    for steps_left in reversed(range(NEWTON_SCHULZ_STEPS)):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        whole = factor / squared_norm.sqrt() if whole is None else factor @ whole
        if steps_left:
            gram = factor @ gram @ factor
    assert whole is not None
    return whole @ matrix


def orthogonalise_by_blocks(matrix: Tensor) -> Tensor:
    """The work grows with the cube of the side, so a large matrix goes by blocks of rows."""
    rows, columns = matrix.shape
    if min(rows, columns) <= _LARGEST_WHOLE:
        return orthogonalise(matrix)
    blocks = torch.cat([orthogonalise(block) for block in matrix.split(_BLOCK_ROWS)])
    return blocks * math.sqrt(min(1.0, columns / rows))  # As long as the whole one's rows.


class Optimiser:
    """Its whole state is named tensors, so that a checkpoint needs no pickle."""

    def __init__(self, model: nn.Module, hidden: list[Tensor], recipe: Recipe) -> None:
        self._recipe = recipe
        self._matrices = hidden if recipe.optimiser == "muon" else []
        self._momenta = [torch.zeros_like(matrix) for matrix in self._matrices]
        taken = {id(matrix) for matrix in self._matrices}
        self._others = [tensor for tensor in model.parameters() if id(tensor) not in taken]
        device = self._others[0].device
        on_gpu = device.type == "cuda"
        # Rates are tensors, so that a captured step follows the schedule.
        self._adam_rate, self._norm_rate, self._muon_rate = torch.zeros(3, device=device)
        groups = [
            {"params": [t for t in self._others if t.dim() > 1], "lr": self._adam_rate},
            {"params": [t for t in self._others if t.dim() <= 1], "lr": self._norm_rate},
        ]
        self._adam = torch.optim.Adam(
            groups, eps=1e-7, foreach=False, fused=on_gpu, capturable=on_gpu
        )
        for tensor in self._others:
            self._adam.state[tensor] = {
                "step": torch.zeros((), device=device),
                "exp_avg": torch.zeros_like(tensor),
                "exp_avg_sq": torch.zeros_like(tensor),
            }

    def state(self) -> dict[str, Tensor]:
        """The live tensors: copying into them restores a checkpoint."""
        state = {f"muon.{index}": momentum for index, momentum in enumerate(self._momenta)}
        for index, tensor in enumerate(self._others):
            state |= {f"adam.{index}.{key}": held for key, held in self._adam.state[tensor].items()}
        return state

    def set_rates(self, epochs_done: float) -> None:
        share = self._recipe.rate_share(epochs_done)
        self._adam_rate.fill_(self._recipe.rate * share)
        self._norm_rate.fill_((self._recipe.norm_rate or self._recipe.rate) * share)
        self._muon_rate.fill_(self._recipe.muon_rate * share)

    def step(self) -> None:
        self._adam.step()
        pairs = zip(self._matrices, self._momenta, strict=True)
        mapped(self._muon_step, sorted(pairs, key=lambda pair: -pair[0].numel()))

    @torch.no_grad()
    def _muon_step(self, pair: tuple[Tensor, Tensor]) -> None:
        matrix, momentum = pair
        assert matrix.grad is not None
        momentum.lerp_(matrix.grad, 1 - MUON_MOMENTUM)
        # Columns may be in any order, and this one is that of the memory.
        direction = matrix.grad.lerp_(momentum, MUON_MOMENTUM).movedim(1, -1)
        update = orthogonalise_by_blocks(direction.flatten(1))
        tall = math.sqrt(max(1.0, update.shape[0] / update.shape[1]))
        update = update.reshape(direction.shape).movedim(-1, 1)
        kept = 1 - self._muon_rate * self._recipe.weight_decay
        matrix.mul_(kept).addcmul_(update, self._muon_rate, value=-tall)
