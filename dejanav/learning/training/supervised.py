"""Supervised training of image classifiers and segmenters.

A network takes a batch of rows × columns × channels, with the values as they are stored. It gives
logits with the classes on axis 1: one set for each image, or for each pixel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dejanav.core.types.arrays import Ints
from dejanav.learning.networks.weights import Network
from dejanav.learning.training.population import Population
from dejanav.learning.training.session import (
    HELD_OUT_HOUSES,
    TRAINING_HOUSES,
    Session,
    gradient_step,
)

#: The label of a pixel whose class is not known. It is neither learned from nor scored.
UNLABELLED = 255
#: Images are scored in batches of this size.
SCORING_BATCH = 64
#: The views of so many houses fill one or two gigabytes.
MAX_HOUSES = 1000

Augmentation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True, eq=False)
class Examples:
    """Images, and an index into `classes` for each image or each pixel."""

    images: NDArray[Any]
    labels: Ints
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.images)

    def subset(self, index: Any) -> "Examples":
        """Those that an array index picks."""
        return Examples(self.images[index], self.labels[index], self.classes)


def house_seeds(session: Session, training: int, validation: int) -> tuple[range, range]:
    """Houses to train on, which each process has for itself, and others to validate on."""
    settings = session.settings
    first = TRAINING_HOUSES + MAX_HOUSES * (settings.seed * settings.processes + session.rank)
    return (
        range(first, first + min(session.scaled(training, 1), MAX_HOUSES)),
        range(HELD_OUT_HOUSES, HELD_OUT_HOUSES + min(session.scaled(validation, 1), validation)),
    )


def mirrored(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Swap left and right in half of a batch."""
    half = len(images) // 2
    images[:half] = images[:half].flip(2)
    if labels.ndim > 1:
        labels[:half] = labels[:half].flip(2)
    return images, labels


def recolored(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror, and vary the exposure and white balance of the first three channels."""
    exposure, balance = (torch.randn(len(images), 1, 1, k, device=images.device) for k in (1, 3))
    images[..., :3] = (images[..., :3] * (0.12 * exposure + 0.04 * balance).exp()).clamp(max=255)
    return mirrored(images, labels)


@dataclass(frozen=True)
class Schedule:
    """How to train. `updates` is multiplied by the run's scale."""

    updates: int
    batch: int = 32
    rate: float = 3e-3
    #: Decoupled, as in AdamW. PBO starts its search here.
    weight_decay: float = 0.05
    #: Each class counts in the loss by its frequency to the power of minus this.
    balance: float = 0.0
    augment: Augmentation = mirrored
    #: Logit adjustment (Menon et al., 2021): the factor on the classes' log frequencies, which are
    #: added to a classifier's logits in training, so that it need not learn them. PBO starts here.
    adjustment: float = 0.0


def fit(
    session: Session,
    stage: str,
    network: Network,
    training: Examples,
    validation: Examples,
    schedule: Schedule,
) -> None:
    """Minimize the cross-entropy, by PBO if the run asks for it. Only PBO uses `validation`."""
    settings = session.settings
    copies = Population(
        network, schedule.weight_decay, settings.pbo or 1, settings.seed, schedule.adjustment
    )
    optimizers = [session.optimizer(member, schedule.rate) for member in copies.members]
    counts = np.bincount(training.labels.ravel(), minlength=UNLABELLED)[: len(training.classes)]
    weights = network.tensor(counts.clip(min=1) ** -float(schedule.balance))
    # A class with no example is not adjusted for, or nothing would hold its logit down.
    priors = network.tensor(np.log(np.where(counts, counts / counts.max(), 1)))
    total = session.scaled(schedule.updates)
    for share in session.stage(stage, schedule.updates, copies.train(), *optimizers):
        for member, optimizer, adjustment in zip(
            copies.members, optimizers, copies.adjustments.tolist(), strict=True
        ):
            batch = training.subset(session.rng.integers(len(training), size=schedule.batch))
            images, labels = schedule.augment(*map(network.tensor, (batch.images, batch.labels)))
            optimizer.param_groups[0]["lr"] *= copies.cycle(share)
            logits = member(images)
            if labels.ndim == 1:  # Mappers add up the pixels' chances, which must stay calibrated.
                logits = logits + adjustment * priors
            loss = functional.cross_entropy(logits, labels.long(), weights, ignore_index=UNLABELLED)
            gradient_step(optimizer, loss)
            session.log(loss=loss)
        copies.decay(optimizers[0].param_groups[0]["lr"])
        if copies.ends_round(round(share * total), total):
            best = copies.restart(lambda one: scores(one, validation)["class_accuracy"], optimizers)
            session.log(class_accuracy=best, adjustment=copies.adjustments[0])
    network.load_state_dict(copies.members[0].state_dict())
    network.eval()


@torch.no_grad()
def predictions(network: Network, images: NDArray[Any]) -> Ints:
    """The likeliest class of each image, or of each pixel."""
    was_training = network.training
    network.eval()
    batches = np.array_split(images, range(SCORING_BATCH, len(images), SCORING_BATCH))
    found = torch.cat([network(network.tensor(batch)).argmax(dim=1) for batch in batches])
    network.train(was_training)
    return np.asarray(found.cpu().numpy())


def scores(network: Network, examples: Examples) -> dict[str, float]:
    """The accuracy, and the means of accuracy and of IoU over the classes that occur."""
    known, count = examples.labels != UNLABELLED, len(examples.classes)
    true, found = examples.labels[known].astype(int), predictions(network, examples.images)[known]
    confusion = np.bincount(true * count + found, minlength=count**2).reshape(count, count)
    occurs = confusion.any(axis=1)
    right, due, given = (a[occurs] for a in (confusion.diagonal(), *map(confusion.sum, (1, 0))))
    measures = {
        "accuracy": right.sum() / due.sum(),
        "class_accuracy": np.mean(right / due),
        "iou": np.mean(right / (due + given - right)),
    }
    return {name: round(float(value), 4) for name, value in measures.items()}
