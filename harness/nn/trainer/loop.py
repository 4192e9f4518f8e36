"""The training loop, by epochs or until its caller says that it is over."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count, islice
from typing import Any, Protocol

import torch
from torch import Tensor

from harness.nn.temporal.steps import Series
from harness.nn.trainer.cuda_graph import captured
from harness.nn.trainer.device import training_precision
from harness.nn.trainer.optimiser import Optimiser
from harness.nn.trainer.recipe import Recipe
from harness.nn.trainer.seeds import seeded


class Batches(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __len__(self) -> int: ...

    def epoch_steps(self, recipe: Recipe) -> int: ...

    def shuffled(
        self,
        recipe: Recipe,
        shown: Tensor,
        number: int,
        generator: torch.Generator,
        precision: torch.dtype,
    ) -> Iterator[tuple[Any, Tensor, Tensor]]:
        """Inputs, what they should give, and the samples' numbers, for pass `number` of `shown`."""


class Goal(Protocol):
    limit: float
    """On potentials."""
    is_ramped: bool

    def __call__(self, inputs: Any, labels: Tensor, /) -> tuple[Tensor, Tensor]:
        """The loss, and each sample's error."""

    def ramp_sparsity(self, share_done: float) -> None: ...


def hard_ones_twice(errors: Tensor, generator: torch.Generator) -> Tensor:
    """The samples of a pass: the hardest third twice, and a random half of the others once.

    A sample that is already known teaches little (Qin et al. 2024, InfoBatch, arXiv 2303.04947).
    """
    third, shown = len(errors) // 3, torch.arange(len(errors))
    hard, easy = errors.argsort(descending=True, stable=True).tensor_split([third])
    shown[easy[torch.randperm(len(easy), generator=generator)[:third]]] = hard
    return shown


class Trainer:
    """The optimiser's matrices are the `weights` of the layers in `model.hidden`."""

    def __init__(
        self, model: Any, objective: Goal, training: Batches, recipe: Recipe, seed: int
    ) -> None:
        self.model, self.objective = model, objective
        self.training, self.recipe, self.seed = training, recipe, seed
        self.precision = training_precision(training.device)
        matrices = [weight for layer in model.hidden for weight in layer.weights]
        self.optimiser = Optimiser(model, matrices, recipe)
        self._loss_sum = torch.zeros((), device=training.device)
        self._errors = torch.zeros(len(training), device=training.device)
        self._captured_limit: float | None = None

    def state(self) -> dict[str, Tensor]:
        errors = {"errors": self._errors} if self.recipe.repeats_hard else {}
        return {**self.model.state_dict(), **self.optimiser.state(), **errors}

    def threads(self) -> AbstractContextManager[None]:
        """Which an epoch runs on. By default, PyTorch's."""
        return nullcontext()

    def batches(self, epoch: int) -> Iterator[tuple[Any, Tensor, Tensor]]:
        """Inputs, labels, and the samples' numbers."""
        recipe, generator = self.recipe, seeded(self.seed, epoch)
        for number in range(epoch * recipe.passes, (epoch + 1) * recipe.passes):
            shown = torch.arange(len(self.training))
            if recipe.repeats_hard and 0 < number < recipe.epochs * recipe.passes - 1:
                shown = hard_ones_twice(self._errors.cpu(), generator)
            yield from self.training.shuffled(recipe, shown, number, generator, self.precision)

    def run_epoch(self, epoch: int, batch_limit: int | None = None) -> float:
        """Returns the mean loss. Epochs count from 0."""
        steps, epochs = self.training.epoch_steps(self.recipe), self.recipe.epochs
        total = self.recipe.updates or steps * epochs
        count = min(batch_limit or steps, steps, total - epoch * steps)
        # Pruning takes a sort, so a long run does it only now and then.
        interval = min(max(total // 50, 1), 32)
        self._loss_sum.zero_()
        with self.threads():
            for index, batch in enumerate(islice(self.batches(epoch), count)):
                share_done = (epoch * steps + index) / total
                if self.objective.is_ramped and index % interval == 0:
                    self.objective.ramp_sparsity(share_done)
                self.optimiser.set_rates(share_done * epochs)
                (self._replay if self._loss_sum.is_cuda else self._step)(*batch)
        return float(self._loss_sum) / count

    def run_until(self, share_done: Callable[[int], float]) -> None:
        """`share_done` gets the number of steps taken, and may also look at a clock."""
        batches = (batch for epoch in count() for batch in self.batches(epoch))
        for steps, batch in enumerate(batches):
            if (share := share_done(steps)) >= 1:
                return
            self.objective.ramp_sparsity(share)
            self.optimiser.set_rates(share * self.recipe.epochs)
            self._step(*batch)

    def _step(
        self, inputs: Tensor | Series | list[Series], labels: Tensor, numbers: Tensor
    ) -> None:
        loss, errors = self._backward(inputs, labels)
        self.optimiser.step()
        self.model.zero_grad()
        self._loss_sum += loss
        if self.recipe.repeats_hard:  # A batch may hold a sample twice.
            self._errors.scatter_reduce_(0, numbers, errors.float(), "amax", include_self=False)

    def _backward(
        self, inputs: Tensor | Series | list[Series], labels: Tensor, share: float = 1
    ) -> tuple[Tensor, Tensor]:
        """The gradients of a batch's parts add up, so only one part is in memory at a time."""
        if not isinstance(inputs, list):
            loss, errors = self.objective(inputs, labels)
            (loss := loss * share).backward()
            return loss.detach(), errors
        pairs = zip(inputs, labels.split([len(part.lengths) for part in inputs]), strict=True)
        found = [self._backward(part, own, len(own) / len(labels)) for part, own in pairs]
        return torch.stack([loss for loss, _ in found]).sum(), torch.cat([e for _, e in found])

    def _replay(self, *batch: Tensor) -> None:
        limit = self.objective.limit
        if limit != self._captured_limit:  # The one number that is written into the graph.
            self._slots = [tensor.clone() for tensor in batch]
            state = [self._loss_sum, *self.state().values()]
            self._graph = captured(partial(self._step, *self._slots), state)
            self._captured_limit = limit
        for slot, tensor in zip(self._slots, batch, strict=True):
            slot.copy_(tensor)
        self._graph()
