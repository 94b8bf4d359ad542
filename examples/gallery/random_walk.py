"""Monte Carlo, n-step TD and TD(0) on the random walk: bias and variance over many seeds."""

import matplotlib.pyplot as plt
import numpy as np

import valiter

walk = valiter.model("random-walk", states=19, left_reward=-1)
states = np.arange(1, 20)
truth = valiter.evaluate(walk).values[states]
budgets = [250, 500, 1000, 2000, 4000, 8000, 16_000]
methods = {
    "TD(0)": ("td", {}),
    "4-step TD": ("td", {"n_steps": 4}),
    "16-step TD": ("td", {"n_steps": 16}),
    "Monte Carlo": ("mc", {}),
}
quiet = {"progress": False, "eval_every": 0, "log_every": 10**6}

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for label, (algorithm, settings) in methods.items():
    bias, variance = [], []
    for steps in budgets:
        runs = (
            valiter.train(
                algorithm, walk, steps=steps, seed=seed, learning_rate=0.1, **settings, **quiet
            )
            for seed in range(200)
        )
        estimates = np.array([agent.value(states) for agent in runs])
        bias.append(np.mean((estimates.mean(0) - truth) ** 2))
        variance.append(estimates.var(0).mean())
    for axis, curve in zip(axes, [bias, variance, np.add(bias, variance)], strict=True):
        axis.loglog(budgets, curve, marker=".", label=label)
for axis, title in zip(axes, ["squared bias", "variance", "mean squared error"], strict=True):
    axis.set(title=title, xlabel="steps")
axes[0].legend()
figure.savefig("random_walk.png")
print("wrote random_walk.png")
