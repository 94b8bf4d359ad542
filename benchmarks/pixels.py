"""DQN on images beside the fastest peers.

    benchmarks/run pixels [PART ...]

The parts are `nature`, `minatar` and `pong`, which run by default. `curve RUN FILE` draws a run's
scores against its time.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pixels_peers
from apart import apart, serve
from pixels_peers import ACTIONS, BATCH, NETWORKS

SECONDS = 3
# What the peers do too, in place of valiter's defaults.
PLAIN = dict(double=False, dueling=False, n_steps=1, batch_size=BATCH, learning_rate=1e-4)
PLAIN.update(normalize_rewards=False, target_update_interval=1000, eval_every=0, progress=False)
PLAIN.update(exploration_initial_eps=0.01, exploration_final_eps=0.01, buffer_size=10_000)


def our_rate(env: Any, chunk: int, **settings: Any) -> float:
    """Steps a second in the median chunk of a run, from its own log."""
    import valiter

    def go_on(row: dict[str, float]) -> bool:
        return row["seconds"] < SECONDS

    given = {**PLAIN, "steps": 10**6, "log_every": chunk, **settings}
    log = valiter.train("dqn", env, callback=go_on, **given).metrics
    learning = ~np.isnan(log["loss"])
    return chunk / np.median(np.diff(log["seconds"][learning]))


def our_update(name: str, bf16: bool) -> float:
    """Updates a second, sampling included, where one step of noise comes between 20 of them."""
    import gymnasium

    sizes, frames = NETWORKS[name], pixels_peers.images(name, 16 * BATCH)

    class Noise(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, sizes["high"], frames.shape[1:], np.uint8)
        action_space = gymnasium.spaces.Discrete(ACTIONS)
        count = 0

        def reset(self, **_: Any) -> Any:
            return frames[0], {}

        def step(self, _: Any) -> Any:
            self.count += 1
            return frames[self.count % len(frames)], self.count % 3 - 1, False, False, {}

    network = dict(convolutions=sizes["convolutions"], net_arch=[sizes["dense"]], bf16=bf16)
    rounds = dict(learning_starts=len(frames), train_freq=1, gradient_steps=20)
    return 20 * our_rate(Noise, 1, **network, **rounds)


def our_pong(copies: int, bf16: bool) -> float:
    rounds = dict(learning_starts=100, n_envs=copies, train_freq=4 // copies)
    return our_rate("ALE/Pong-v5", 100, bf16=bf16, **rounds)


def their_rate(peer: str, count: int, *arguments: Any) -> float:
    """Like `our_rate`, for a peer whose calls each do `count` pieces of work. Two calls warm up."""
    work: Callable[[], None] = getattr(pixels_peers, peer)(*arguments)
    times: list[float] = []
    while sum(times[2:]) < SECONDS:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return count / statistics.median(times[2:])


def compare(title: str, calls: dict[str, tuple[Any, ...]], cores: tuple[int, ...]) -> None:
    """Ratios are to the fastest peer in f32."""
    rates = {who: [apart(count, *call) for count in cores] for who, call in calls.items()}
    rival = max(max(rates[who]) for who in rates if "valiter" not in who and "bf16" not in who)
    print(f"{title}, on {' and '.join(map(str, cores))} cores")
    for who, row in rates.items():
        print(f"  {who:<30}", *(f"{rate:>8,.0f}" for rate in row), f"{max(row) / rival:>8.2f}x")


def updates(name: str) -> None:
    calls = {
        "JAX": ("their_rate", "jax_update", 1, name),
        "PyTorch": ("their_rate", "pytorch", 1, name),
        "PyTorch, bf16": ("their_rate", "pytorch", 1, name, True),
        "valiter": ("our_update", name, False),
        "valiter, bf16": ("our_update", name, True),
    }
    compare(f"Updates of the {name} network a second", calls, (1, 2))


def pong() -> None:
    calls = {}
    for copies in (1, 4):
        theirs = ("their_rate", "stable_baselines", 100, 100, copies)
        calls[f"Stable-Baselines3, n_envs={copies}"] = theirs
        calls[f"valiter, n_envs={copies}"] = ("our_pong", copies, False)
        calls[f"valiter, n_envs={copies}, bf16"] = ("our_pong", copies, True)
    compare("Steps of Pong a second", calls, (2,))


def curve(run: str, path: str) -> None:
    from matplotlib.figure import Figure

    log = np.genfromtxt(f"{run}/metrics.csv", delimiter=",", names=True)
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.subplots()
    for column, label, style in [
        ("episode_return", "games while learning", "-"),
        ("eval_return", "evaluation games", "o"),
    ]:
        rows = log[~np.isnan(log[column])]
        axes.plot(rows["seconds"] / 60, rows[column], style, label=label)
    axes.set(xlabel="minutes", ylabel="mean score")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def main(parts: list[str]) -> None:
    if parts[:1] == ["curve"]:
        return curve(*parts[1:])
    for part in parts or [*NETWORKS, "pong"]:
        pong() if part == "pong" else updates(part)


if __name__ == "__main__":
    serve(globals())
    main(sys.argv[1:])
