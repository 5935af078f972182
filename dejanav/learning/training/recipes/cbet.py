"""C-BET: an explorer rewarded for rare states and changes, and its transfer to point goals."""

from functools import partial

from dejanav.learning.envs.tasks import FreeExploration, PointGoals
from dejanav.learning.networks.policies import Recurrent, Transfer
from dejanav.learning.training.algorithms import RolloutConfig, ppo
from dejanav.learning.training.rollouts import evaluate
from dejanav.learning.training.session import Session

#: The weight of the intrinsic reward beside that of a point goal.
KEPT_CURIOSITY = 0.02


def explorer(session: Session, part: str) -> None:
    """Train on the intrinsic reward alone."""
    policy = session.build(Recurrent, width=session.size(64, 1024), pointers=0)
    config = RolloutConfig(
        lambda rng: FreeExploration(session.scenes, 64, rng), entropy_weight=0.02
    )
    ppo(session, part, policy, config, length=500)
    trial = partial(FreeExploration, session.held_out, 32)
    session.export(part, policy, **evaluate(policy, trial, session.scaled(300, least=10)))


def transfer(session: Session, part: str, guided: bool, curious: bool) -> None:
    """Point goals by PPO, with the explorer's logits added or not."""
    policy = session.build(Transfer, width=session.size(64, 1024), guided=guided)
    if policy.explorer:
        policy.explorer.load_state_dict(session.trained(Recurrent, "cbet-explorer").state_dict())
    task = partial(PointGoals, curiosity=KEPT_CURIOSITY * curious)
    config = RolloutConfig(lambda rng: task(session.scenes, 64, rng))
    ppo(session, part, policy, config, length=250)
    trial = partial(PointGoals, session.held_out, 64)
    session.export(part, policy, **evaluate(policy, trial, session.scaled(500, 20)))


PARTS = {
    "cbet-explorer": explorer,
    "cbet-transfer": partial(transfer, guided=True, curious=False),
    "cbet-curious": partial(transfer, guided=True, curious=True),
    "cbet-scratch": partial(transfer, guided=False, curious=False),
}
