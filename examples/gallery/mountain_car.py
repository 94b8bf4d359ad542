"""The cost to go that tile-coded SARSA learns on the mountain car, at three stages."""

import matplotlib.pyplot as plt
import numpy as np

import valiter

position, velocity = np.meshgrid(np.linspace(-1.2, 0.5, 200), np.linspace(-0.07, 0.07, 200))
grid = np.c_[position.ravel(), velocity.ravel()]

figure, axes = plt.subplots(1, 3, figsize=(12, 3.8), sharey=True, layout="constrained")
for axis, steps in zip(axes, [20_000, 200_000, 3_000_000], strict=True):
    agent = valiter.train(
        "sarsa", "MountainCar-v0", features="tiles", tiles=8, steps=steps, progress=False
    )
    cost = -agent.value(grid).reshape(position.shape)
    figure.colorbar(axis.pcolormesh(position, velocity, cost), label="steps to the goal")
    title = f"{steps:,} steps: return {agent.evaluation['eval_return']:.0f}"
    axis.set(title=title, xlabel="position")
axes[0].set(ylabel="velocity")
figure.savefig("mountain_car.png")
print("wrote mountain_car.png")
