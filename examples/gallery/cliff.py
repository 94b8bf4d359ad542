"""SARSA's safe path and Q-learning's short one, and what each earns while it explores."""

import matplotlib.pyplot as plt
import numpy as np

import valiter

cliff = valiter.model("cliff")
COLUMNS = 12
settings = {
    "steps": 20_000,
    "learning_rate": 0.5,
    "exploration_initial_eps": 0.1,
    "exploration_final_eps": 0.1,
    "stats_window_size": 0,
    "progress": False,
}

figure, (paths, returns) = plt.subplots(1, 2, figsize=(12, 3.8), layout="constrained")
paths.fill_between([0.5, 10.5], 2.5, 3.5, color="0.8")
paths.text(5.5, 3, "the cliff", ha="center", va="center")
for algorithm in ("sarsa", "q-learning"):
    agents = [valiter.train(algorithm, cliff, seed=seed, **settings) for seed in range(200)]
    typical = sorted(agents, key=lambda agent: agent.evaluation["exact_value"])[len(agents) // 2]
    walk = valiter.evaluate(cliff, typical).chain.sample(episodes=1, steps=50)[0]
    rows, columns = np.divmod(walk.states, COLUMNS)
    value = typical.evaluation["exact_value"]
    paths.plot(columns, rows, marker="o", label=f"{algorithm}: worth {value:.0f}")
    counts = np.diff([agent.metrics["episodes"] for agent in agents], prepend=0)
    earned = np.nansum(counts * [agent.metrics["episode_return"] for agent in agents], axis=0)
    returns.plot(typical.metrics["steps"], earned / np.maximum(counts.sum(0), 1), label=algorithm)
paths.set(xlim=(-0.5, 11.5), ylim=(3.5, -1.7), aspect="equal", xticks=[], yticks=[])
paths.set_title("greedy paths")
paths.legend(loc="upper center", ncols=2)
returns.set(xlabel="steps", ylabel="return while exploring", ylim=(-100, 0))
returns.legend()
figure.savefig("cliff.png")
print("wrote cliff.png")
