"""What the defaults earn: the last policy's return, as the interquartile mean over seeds.

    benchmarks/run deep returns [tuned | unseen | WORD ...] [--seeds N] [--keep FILE]

A word picks the rows whose algorithm or task holds it. The whole suite takes hours, so `--keep`
notes each finished run in a file, and a later call goes on from there.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from apart import CORES


class Row(NamedTuple):
    algorithm: str
    task: str
    steps: int
    # A published return to set beside ours, or NaN for none. With None, Stable-Baselines3 is run.
    reference: float | None = None
    episodes: int = 100


# A model's return is the exact share of the way from the uniform policy's value to the optimum.
MODELS = {
    "taxi": {},
    "cliff": {},
    "frozen-lake": {},
    "timber": {"states": 100},
    "queue": {"states": 100},
}
GAMMA = 0.99

# The defaults were chosen on these tasks ...
TUNED = [
    Row("dqn", "CartPole-v1", 50_000, 500),
    Row("a2c", "CartPole-v1", 200_000, 500),
    Row("ppo", "CartPole-v1", 100_000, 500),
    Row("reinforce", "CartPole-v1", 100_000, 500),
    Row("actor-critic", "CartPole-v1", 100_000, 500),
    Row("dqn", "Acrobot-v1", 100_000, -76.6),
    Row("a2c", "Acrobot-v1", 400_000, -83.4),
    Row("ppo", "Acrobot-v1", 300_000, -73.5),
    Row("dqn", "MountainCar-v0", 120_000, -100.8),
    Row("a2c", "Pendulum-v1", 1_000_000, -163),
    Row("ppo", "Pendulum-v1", 100_000, -172),
    Row("sac", "Pendulum-v1", 20_000, -200),
    Row("td3", "Pendulum-v1", 20_000, -200),
    Row("sac", "MountainCarContinuous-v0", 25_000, 90, 20),
    Row("td3", "MountainCarContinuous-v0", 25_000, 90, 20),
    Row("ppo", "LunarLander-v3", 600_000, 242, 30),
    Row("dqn", "catch", 100_000, 1),
    Row("a2c", "catch", 400_000, 1),
    Row("ppo", "catch", 100_000, 1),
    Row("dqn", "MinAtar/Breakout-v1", 1_000_000, float("nan")),
    Row("dqn", "taxi", 900_000, 1),
    Row("ppo", "taxi", 900_000, 1),
    Row("dqn", "cliff", 100_000, 1),
    Row("ppo", "cliff", 400_000, 1),
    Row("dqn", "frozen-lake", 100_000, 1),
    Row("ppo", "frozen-lake", 400_000, 1),
    Row("ppo", "HalfCheetah-v5", 1_000_000, 5819, 10),
    Row("ppo", "Hopper-v5", 1_000_000, 2410, 10),
    Row("sac", "HalfCheetah-v5", 1_000_000, 9635, 10),
    Row("sac", "Hopper-v5", 200_000, 2310, 10),
]
# ... and none was changed to suit these.
UNSEEN = [
    Row("ppo", "Walker2d-v5", 1_000_000, 3479, 10),
    Row("ppo", "Ant-v5", 1_000_000, 1327, 10),
    Row("sac", "Walker2d-v5", 300_000, 3591, 10),
    Row("ppo", "BipedalWalker-v3", 100_000, episodes=5),
    Row("dqn", "Blackjack-v1", 50_000, episodes=20_000),
    Row("ppo", "InvertedDoublePendulum-v5", 50_000, episodes=10),
    Row("a2c", "Swimmer-v5", 50_000, episodes=3),
    Row("sac", "Reacher-v5", 8_000, episodes=50),
    Row("ppo", "MiniGrid-LavaGapS5-v0", 50_000, episodes=50),
    Row("dqn", "MinAtar/SpaceInvaders-v1", 50_000, episodes=30),
    Row("ppo", "timber", 50_000),
    Row("dqn", "queue", 50_000),
]


def gymnasium_environment(task: str) -> Any:
    import gymnasium

    if task.startswith("MinAtar"):
        import minatar.gym

        if task not in gymnasium.registry:
            minatar.gym.register_envs()
    if task.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(gymnasium.make(task))
    return gymnasium.make(task)


def share_of_range(mdp: Any, policy: Any) -> float:
    import valiter

    value, uniform = (
        valiter.evaluate(mdp, it, gamma=GAMMA).start_value for it in (policy, "uniform")
    )
    return float((value - uniform) / (valiter.solve(mdp, gamma=GAMMA).start_value - uniform))


def ours(row: Row, seed: int, **changes: Any) -> tuple[float, float]:
    """The last policy's return, and the seconds that the learning took on one thread."""
    import valiter

    env: Any = row.task
    if row.task in MODELS:
        env = valiter.model(row.task, **MODELS[row.task])
    elif row.task.startswith("MiniGrid"):
        env = lambda: gymnasium_environment(row.task)  # noqa: E731
    settings = dict(steps=row.steps, seed=seed, eval_every=0, threads=1, progress=False)
    began = time.process_time()
    agent = valiter.train(row.algorithm, env, **{**settings, **changes})
    seconds = time.process_time() - began
    if row.task in MODELS:
        return share_of_range(env, agent), seconds
    return valiter.play(agent, env, episodes=row.episodes, seed=seed)["mean_return"], seconds


def stable_baselines(row: Row, seed: int) -> tuple[float, float]:
    """The same with Stable-Baselines3's defaults. Its CnnPolicy fits none of these small images."""
    import stable_baselines3
    import torch
    from gymnasium.wrappers import FlattenObservation, TimeLimit
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.monitor import Monitor

    import valiter

    torch.set_num_threads(1)
    if row.task in MODELS:
        mdp = valiter.model(row.task, **MODELS[row.task])
        env = mdp.to_gymnasium(max_episode_steps=1000)
    else:
        env = FlattenObservation(gymnasium_environment(row.task))
    began = time.process_time()
    learner = getattr(stable_baselines3, row.algorithm.upper())
    model = learner("MlpPolicy", env, seed=seed, device="cpu").learn(row.steps)
    seconds = time.process_time() - began
    if row.task in MODELS:
        actions = model.predict(np.arange(mdp.n_states), deterministic=True)[0]
        return share_of_range(mdp, actions), seconds
    return float(evaluate_policy(model, Monitor(TimeLimit(env, 10_000)), row.episodes)[0]), seconds


def interquartile_mean(values: list[float]) -> float:
    """Each value counts four times, so that a quarter can be cut from any number of them."""
    return float(np.sort(np.repeat(values, 4))[len(values) : 3 * len(values)].mean())


def run_all(jobs: list[tuple[Any, Row, int]], keep: Path | None) -> dict[str, list[float]]:
    """Each job's return and seconds by its `key`, from `keep` or from a run."""
    lines = keep.read_text().splitlines() if keep and keep.exists() else []
    results = dict(map(json.loads, lines))
    with ProcessPoolExecutor(len(CORES)) as pool:
        runs = {key(*job): pool.submit(*job) for job in jobs if key(*job) not in results}
        for name, run in runs.items():
            results[name] = run.result()
            if keep:
                with keep.open("a") as file:
                    print(json.dumps([name, results[name]]), file=file)
    return results


def key(library: Any, row: Row, seed: int) -> str:
    return f"{library.__name__} {row.algorithm} {row.task} {row.steps} {seed}"


def report(row: Row, seeds: range, keep: Path | None) -> str:
    libraries = [ours] if row.reference is not None else [ours, stable_baselines]
    results = run_all([(library, row, seed) for library in libraries for seed in seeds], keep)
    (returns, seconds), *peer = (
        list(zip(*(results[key(library, row, seed)] for seed in seeds), strict=True))
        for library in libraries
    )
    beside = f"{interquartile_mean(peer[0][0]):.4g} (SB3)" if peer else f"{row.reference:g}"
    return (
        f"{row.task:<28}{row.algorithm:<13}{row.steps:>10,}{interquartile_mean(returns):>10.4g}"
        f"{min(returns):>10.4g}{np.median(seconds):>9.1f}  {beside}"
    )


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args(arguments)
    for half, rows in [("tuned", TUNED), ("unseen", UNSEEN)]:
        print(f"{half:<41}{'steps':>10}{'return':>10}{'worst':>10}{'seconds':>9}  beside")
        for row in rows:
            if all(word in f"{half} {row.algorithm} {row.task}" for word in given.words):
                print(report(row, range(given.seeds), given.keep), flush=True)
