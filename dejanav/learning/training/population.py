"""Population-based optimization (PBO) of each layer's weight decay, and of the logit adjustment."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from dejanav.learning.networks.weights import Network, Tensors

#: The copies are compared, and the learning rate ends a cycle, this many times in a run.
ROUNDS = 8
#: The standard deviation of the logarithm of the factor by which a layer's decay is perturbed.
PERTURBATION = 0.7
#: The standard deviation of the step by which the logit adjustment is perturbed.
ADJUSTMENT_STEP = 0.4
#: The output layer starts with this share of the others' decay. Decay there shrinks the logits,
#: and the less sure a network is, the more often it names a common class.
OUTPUT_SHARE = 0.03
#: A cycle of the learning rate falls to this share of its peak.
TROUGH = 0.1
#: No update takes more than this share off a weight.
MAX_SHRINKAGE = 0.1


class Population(nn.Module):
    """Copies of a network that differ in their hyperparameters. A single one trains as usual."""

    #: By member and layer.
    decays: Tensor
    #: By member.
    adjustments: Tensor
    #: The number of rounds that have ended.
    finished: Tensor

    def __init__(
        self, network: Network, decay: float, size: int, seed: int, adjustment: float = 0.0
    ) -> None:
        super().__init__()
        self._seed = seed
        self.members = [network, *(copy.deepcopy(network) for _ in range(size - 1))]
        self._checkpointed, self._rounds = nn.ModuleList(self.members), ROUNDS * (size > 1)
        self._layers = [[p for p in member.parameters() if p.ndim > 1] for member in self.members]
        self.register_buffer("decays", torch.full((size, len(self._layers[0])), decay))
        self.register_buffer("adjustments", torch.full((size,), float(adjustment)))
        self.register_buffer("finished", torch.tensor(0))
        if size > 1:
            self.decays[:, -1] *= OUTPUT_SHARE
        self._perturb()

    def cycle(self, share: float) -> float:
        """The factor on the learning rate after a share of the run: a sawtooth whose mean is 1."""
        fall = (1 - TROUGH) * (share * self._rounds % 1)
        return (1 - fall) / ((1 + TROUGH) / 2) if self._rounds else 1.0

    def ends_round(self, update: int, total: int) -> bool:
        """Whether the update of this number, counted from 0, is the last of a round."""
        return (update + 1) * self._rounds // total > update * self._rounds // total

    @torch.no_grad()
    def decay(self, rate: float) -> None:
        """Shrink every member's weights, for an update at this learning rate."""
        for layers, decays in zip(self._layers, self.decays.tolist(), strict=True):
            for weights, decay in zip(layers, decays, strict=True):
                if weights.requires_grad:
                    weights.mul_(1 - min(rate * decay, MAX_SHRINKAGE))

    def restart(self, score: Callable[[Network], float], optimizers: Sequence[Optimizer]) -> float:
        """All go on from the best one, or from their mean if that is as good. Returns its score.

        The first takes the best one's hyperparameters, and the others vary them.
        """
        scores = [self._shared(score(member)) for member in self.members]
        best, first = scores.index(max(scores)), self.members[0]
        states = [copy.deepcopy(member.state_dict()) for member in self.members]
        first.load_state_dict(_mean(states))
        mean_score = self._shared(score(first))
        state = first.state_dict() if mean_score >= scores[best] else states[best]
        for member, optimizer in zip(self.members, optimizers, strict=True):
            member.load_state_dict(state)
            optimizer.load_state_dict(copy.deepcopy(optimizers[best].state_dict()))
        self.decays[:] = self.decays[best].clone()
        self.adjustments[:] = self.adjustments[best].clone()
        self.finished += 1
        self._perturb()
        return max(mean_score, scores[best])

    def _shared(self, score: float) -> float:
        """Its mean over the processes, so that all of them choose alike."""
        if not distributed.is_initialized():
            return score
        total = torch.tensor(score, device=self.members[0].device)
        distributed.all_reduce(total)
        return float(total) / distributed.get_world_size()

    def _perturb(self) -> None:
        """Seeded by the round, so that all processes and a resumed run draw the same."""
        generator = torch.Generator().manual_seed(self._seed * (ROUNDS + 1) + int(self.finished))
        noise = torch.randn(self.decays[1:].shape, generator=generator)
        self.decays[1:] *= (PERTURBATION * noise).exp()
        steps = ADJUSTMENT_STEP * torch.randn(len(self.members) - 1, generator=generator)
        self.adjustments[1:] = (self.adjustments[1:] + steps).abs()


def _mean(states: Sequence[Tensors]) -> Tensors:
    """Summed in double precision, so that frozen weights stay exactly as they are."""
    return {
        name: torch.stack([state[name].cpu() for state in states]).double().mean(dim=0)
        for name in states[0]
    }
