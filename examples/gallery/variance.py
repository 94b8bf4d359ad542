"""Four estimates of one policy gradient: the same mean, and ever less variance."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from safetensors.numpy import load_file

import valiter

STAGES, EPISODES, RATE = 10, 500, 1e-9


def outcomes(state, action):
    """Action 1 makes the better of the next stage's two states likelier."""
    stage, better = state
    chance = 0.8 if action else 0.2
    return [
        (p, (stage + 1, side), 1 + better + side) for side, p in enumerate([1 - chance, chance])
    ]


mdp = valiter.MDP.from_function((0, 0), lambda state: [0, 1] * (state[0] < STAGES), outcomes)
estimators = {
    "whole trajectory": ("reinforce", {"estimator": "trajectory", "n_episodes": 1}),
    "return to go": ("reinforce", {"estimator": "return-to-go", "n_episodes": 1}),
    "baseline": (
        "reinforce",
        {"estimator": "baseline", "n_episodes": 1, "critic_rate": 0.2 / RATE},
    ),
    "critic": ("actor-critic", {"critic_rate": 0.02 / RATE}),
}
table = {"net_arch": [], "optimizer": "sgd", "normalize_rewards": False, "gamma": 1}


def logits(algorithm, settings, seed, episodes):
    agent = valiter.train(
        algorithm,
        mdp,
        steps=episodes * STAGES,
        seed=seed,
        learning_rate=RATE,
        eval_every=0,
        progress=False,
        **table,
        **settings,
    )
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "policy"))
        return load_file(Path(folder, "policy"))["actor.0.weight"]


# The step is so small that the policy stays uniform while the critic settles. The change in the
# logits over one more episode is then that episode's estimate.
variances = {}
for label, estimator in estimators.items():
    estimates = [
        (logits(*estimator, seed, EPISODES + 1) - logits(*estimator, seed, EPISODES)) / RATE
        for seed in range(100)
    ]
    variances[label] = np.var(estimates, axis=0).sum()
    print(f"{label}: variance {variances[label]:.1f}")

figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
axis.bar_label(axis.bar(list(variances), list(variances.values()), log=True), fmt="%.1f")
axis.set(ylabel="variance of one episode's estimate of the gradient")
figure.savefig("variance.png")
