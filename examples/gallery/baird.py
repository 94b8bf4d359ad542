"""Baird's counterexample diverges, and stops diverging without any one part of the deadly triad."""

import matplotlib.pyplot as plt
import numpy as np

import valiter

UP, DOWN = 0, 1
triad = {
    "policy": [DOWN] * 7,
    "behavior": [[6 / 7, 1 / 7]] * 7,
    "features": np.c_[np.diag([2] * 6 + [1]), [1] * 6 + [2]],
    "initial_weights": [1, 1, 1, 1, 1, 1, 10, 1],
    "gamma": 0.99,
    "learning_rate": 0.01,
}
cases = {
    "all three": ("td", {}),
    "no approximation: a table": (
        "td",
        {"features": "table", "initial_weights": [], "initial_value": 12},
    ),
    # Every return here is 0, so the true values are also Monte Carlo's targets.
    "no bootstrapping: whole returns": ("fit", {}),
    "no off-policy data": ("td", {"behavior": "policy"}),
}

figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
for label, (algorithm, change) in cases.items():
    try:
        agent = valiter.train(
            algorithm, "baird", steps=300_000, eval_every=200, progress=False, **triad | change
        )
    except RuntimeError as error:
        print(f"{label}: {error}")
        agent = error.agent
    axis.loglog(agent.metrics["steps"], agent.metrics["value_error"], label=label)
axis.set(xlabel="steps", ylabel="root mean square error of the values", ylim=(1e-3, 1e8))
axis.legend()
figure.savefig("baird.png")
print("wrote baird.png")
