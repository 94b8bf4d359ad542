"""DQN, A2C, PPO, SAC and TD3 beside the fastest peers.

    benchmarks/run deep [PART or WORKLOAD ...]

The parts are `speed` (every workload), `control`, `shapes`, `threads`, `latency` and `startup`,
which run by default, and `returns`, which returns.py describes. RLtools needs g++ and OpenBLAS.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from typing import Any

import deep_peers
import numpy as np
import returns
from apart import CORES, apart, serve

DQN = dict(steps=51_200, batch_size=64, buffer_size=100_000, learning_starts=1000, gamma=0.99)
DQN.update(exploration_fraction=0.16, exploration_final_eps=0.04, n_steps=1, loss="huber")
SMALL = dict(DQN, net_arch=[64, 64], learning_rate=1e-3, train_freq=4, gradient_steps=1)
SMALL.update(target_update_interval=256)
WIDE = dict(DQN, net_arch=[256, 256], learning_rate=2.3e-3, train_freq=256, gradient_steps=128)
WIDE.update(target_update_interval=10)
A2C = dict(steps=102_400, net_arch=[64, 64], n_envs=8, n_steps=5, learning_rate=7e-4, gamma=0.99)
A2C.update(ent_coef=0.0)
PPO = dict(A2C, n_steps=128, n_epochs=4, batch_size=256, learning_rate=1e-3, gae_lambda=0.95)
PPO.update(clip_range=0.2, ent_coef=0.01)
# What the peers do too, in place of valiter's defaults.
PLAIN = dict(normalize_observations=False, normalize_rewards=False, eval_every=0, progress=False)
PLAIN.update(learning_rate_schedule="constant")

PEERS = {
    "JAX loop": deep_peers.jax_loop,
    "Stable-Baselines3": deep_peers.stable_baselines,
    "RLtools, MKL": partial(deep_peers.rltools, blas="mkl"),
    "RLtools, OpenBLAS": partial(deep_peers.rltools, blas="openblas"),
}
WORKLOADS = {
    "dqn": ("dqn", "CartPole-v1", SMALL, ["JAX loop"]),
    "dqn-wide": ("dqn", "CartPole-v1", WIDE, ["JAX loop"]),
    "a2c": ("a2c", "CartPole-v1", A2C, ["JAX loop"]),
    "ppo": ("ppo", "CartPole-v1", PPO, ["RLtools, MKL", "RLtools, OpenBLAS"]),
    "dqn-gym": ("dqn", "gym:CartPole-v1", SMALL, ["Stable-Baselines3"]),
    "ppo-gym": ("ppo", "gym:CartPole-v1", PPO, ["Stable-Baselines3"]),
}
# One update a step, in f32, as RLtools does it.
SAC = dict(learning_starts=0, buffer_size=100_000, n_steps=1, train_freq=1, gradient_steps=1)
SAC.update(layer_norm=False, bf16=False, critic_net_arch="same", noise_color="white")
CONTROL = {
    "Pendulum-v1": dict(SAC, steps=4000, net_arch=[64, 64], batch_size=100),
    "HalfCheetah-v5": dict(SAC, steps=400, net_arch=[256, 256], batch_size=256),
}


def score(act: Any) -> float:
    """The mean return of a greedy policy over 100 episodes of Gymnasium's CartPole."""
    import gymnasium

    envs = gymnasium.make_vec("CartPole-v1", 100)
    batch, standing, total = envs.reset(seed=1)[0], np.ones(100, bool), 0
    while standing.any():
        total += standing.sum()
        batch, _, fell, cut, _ = envs.step(np.asarray(act(batch)))
        standing &= ~fell & ~cut
    return total / 100


def ours(
    algorithm: str, env: Any, settings: dict[str, Any], seconds: float = 2
) -> dict[str, float]:
    """The median over whole calls of `valiter.train`, which include setting up."""
    import valiter

    times: list[float] = []
    while sum(times) < seconds:
        began = time.perf_counter()
        agent = valiter.train(algorithm, env, **{**PLAIN, **settings})
        times.append(time.perf_counter() - began)
    earned = score(lambda batch: agent.predict(batch)[0]) if "CartPole" in str(env) else np.nan
    return {"rate": settings["steps"] / statistics.median(times), "return": earned}


def theirs(peer: str, algorithm: str, settings: dict[str, Any]) -> dict[str, float]:
    """The median over chunks but the first, which compiles. A slow peer stops after 8 seconds."""
    advance, act = PEERS[peer](algorithm, dict(settings, seed=0))
    times: list[float] = []
    while len(times) * deep_peers.CHUNK < settings["steps"] and sum(times[1:]) < 8:
        began = time.perf_counter()
        advance()
        times.append(time.perf_counter() - began)
    return {"rate": deep_peers.CHUNK / statistics.median(times[1:]), "return": score(act)}


def solve(peer: str) -> dict[str, float]:
    """When PPO, or the JAX loop's A2C, first scores 475. Scoring is off the clock."""
    algorithm, settings = ("a2c", A2C) if peer == "JAX loop" else ("ppo", PPO)
    advance, act = PEERS[peer](algorithm, dict(settings, steps=10**6, seed=0))
    scoring = 0.0
    for _ in range(10**6 // deep_peers.CHUNK):
        advance()
        now = time.time()
        if score(act) >= 475:
            return {"at": now - scoring}
        scoring += time.time() - now
    return {"at": np.inf}


def gigaflops(
    algorithm: str, settings: dict[str, Any], rate: float, sizes: tuple[int, int] = (4, 2)
) -> float:
    """Counts the matrix products alone: 3 passes to learn from a sample, and 1 to value or act."""
    widths = [sizes[0], *settings["net_arch"], sizes[1]]
    weights = sum(a * b for a, b in zip(widths, widths[1:], strict=False))
    if algorithm == "dqn":
        passes = 1 + 4 * settings["batch_size"] * settings["gradient_steps"] / settings[
            "train_freq"
        ] / settings.get("n_envs", 1)
    else:
        weights += weights - widths[-2] * (widths[-1] - 1)  # the critic, with its one output
        passes = 1 + 3 * settings.get("n_epochs", 1)
    return 2 * weights * passes * rate / 1e9


def speed(name: str) -> None:
    algorithm, env, settings, peers = WORKLOADS[name]
    results = {}
    for who, cores in [(who, cores) for who in [*peers, "valiter"] for cores in (1, 2)]:
        call = ("ours", algorithm, env) if who == "valiter" else ("theirs", who, algorithm)
        try:
            result = results[who, cores] = apart(cores, *call, settings)
            print(
                f"  {who:<20}{cores} cores {result['rate']:>12,.0f} steps/s,",
                f"return {result['return']:.0f}",
            )
        except RuntimeError as error:
            print(f"  {who:<20}{cores} cores did not run: {str(error).splitlines()[-1]}")
    best = max(results["valiter", cores]["rate"] for cores in (1, 2))
    rival = max(
        (result["rate"] for (who, _), result in results.items() if who in peers), default=np.nan
    )
    print(
        f"{name}: {best / rival:.2f}x the fastest peer,",
        f"{gigaflops(algorithm, settings, best):.0f} GFLOP/s\n",
    )
    # The small DQN's settings do not learn CartPole reliably, in any library.
    assert settings is SMALL or results["valiter", 1]["return"] > 100, "valiter did not learn"
    assert results["valiter", 1]["return"] == results["valiter", 2]["return"]


def their_control(algorithm: str, env: str) -> float:
    step = deep_peers.rltools_control(algorithm, env, CONTROL[env])
    count = CONTROL[env]["steps"] // 20
    return count / statistics.median(timeit.repeat(step, number=count, repeat=5))


def our_control(algorithm: str, env: str) -> float:
    """Leaves out the first call, which imports the environment."""
    settings = dict(CONTROL[env], policy_delay=1 if algorithm == "sac" else 2)
    ours(algorithm, f"gym:{env}", dict(settings, steps=1), 1e-9)
    return ours(algorithm, f"gym:{env}", settings, 1)["rate"]


def control() -> None:
    """Under AVX2 the peer's BLAS is held to it too, but not the peer's own code."""
    avx2 = dict(VALITER_SIMD="avx2", OPENBLAS_CORETYPE="Haswell")
    for algorithm, env, variables in product(["sac", "td3"], CONTROL, [{}, avx2]):
        own, rival = (
            [apart(cores, who, algorithm, env, **variables) for cores in (1, 2)]
            for who in ["our_control", "their_control"]
        )
        print(
            f"{algorithm} on {env}{', AVX2' if variables else ''}, steps/s on 1 and 2 cores:",
            "valiter {:,.0f} and {:,.0f}, RLtools {:,.0f} and {:,.0f};".format(*own, *rival),
            f"{max(own) / max(rival):.2f}x",
            flush=True,
        )


def blank(observations: int, actions: int, continuous: bool) -> Any:
    """A Gymnasium environment that takes next to no time."""
    import gymnasium
    from gymnasium.spaces import Box, Discrete

    class Blank(gymnasium.Env):
        observation_space = Box(-1, 1, (observations,))
        action_space = Box(-1, 1, (actions,)) if continuous else Discrete(actions)
        count = 0

        def reset(self, **_: Any) -> Any:
            return table[0], {}

        def step(self, _: Any) -> Any:
            self.count += 1
            return table[self.count % 997], self.count % 3, self.count % 200 == 0, False, {}

    table = list(np.random.default_rng(0).uniform(-1, 1, (997, observations)).astype("f4"))
    return Blank


def shapes() -> None:
    short = dict(steps=10_240, learning_starts=0)
    for name, algorithm, sizes, settings in [
        ("PPO, 17 observations, 6 continuous", "ppo", (17, 6, True), dict(PPO, steps=20_480)),
        ("PPO, 400-300", "ppo", None, dict(PPO, net_arch=[400, 300], steps=10_240)),
        ("PPO, batches of 100", "ppo", None, dict(PPO, batch_size=100)),
        ("PPO, 64 environments", "ppo", None, dict(PPO, n_envs=64)),
        ("PPO, 1,000 actions", "ppo", (4, 1000, False), dict(PPO, steps=10_240)),
        ("DQN, 400-300", "dqn", None, dict(SMALL, net_arch=[400, 300], **short)),
        ("DQN, batches of 100", "dqn", None, dict(SMALL, batch_size=100)),
        ("DQN, 1,000 actions", "dqn", (4, 1000, False), dict(SMALL, **short)),
        ("DQN, prioritised", "dqn", None, dict(SMALL, prioritized=True)),
        ("REINFORCE", "reinforce", None, dict(steps=102_400, net_arch=[64, 64])),
    ]:
        env = blank(*sizes) if sizes else "CartPole-v1"
        rates = [ours(algorithm, env, dict(settings, threads=n), 0.4)["rate"] for n in (1, 2)]
        work = [gigaflops(algorithm, settings, rate, sizes or (4, 2)) for rate in rates]
        print(
            f"{name:<36}{rates[0]:>11,.0f}{rates[1]:>11,.0f} steps/s",
            f"{work[0]:>5.0f}{work[1]:>5.0f} GFLOP/s on 1, 2 threads",
        )


def threads() -> None:
    for name in ["dqn", "dqn-wide", "a2c", "ppo"]:
        algorithm, env, settings, _ = WORKLOADS[name]
        settings = (
            dict(settings, steps=10_240, learning_starts=0) if name == "dqn-wide" else settings
        )

        def rate(
            cores: int, count: int, call: Any = (algorithm, env, settings), **variables: str
        ) -> str:
            result = apart(cores, "ours", *call[:2], dict(call[2], threads=count), 0.5, **variables)
            return f"{result['rate']:,.0f}"

        print(
            f"{name}: 8 threads on 1 core {rate(1, 8)}; AVX2 {rate(2, 2, VALITER_SIMD='avx2')}",
            end="; ",
        )
        spin = [sys.executable, "-c", "while True: pass"]
        with subprocess.Popen(
            spin, preexec_fn=lambda: os.sched_setaffinity(0, CORES[:2])
        ) as neighbour:
            try:
                print(f"beside a busy process {rate(2, 1)} on 1 thread, {rate(2, 2)} on 2")
            finally:
                neighbour.kill()


def latency() -> None:
    import valiter

    agent, observation = valiter.train("ppo", "CartPole-v1", steps=1024), np.zeros(4, "f4")
    each = min(timeit.repeat(lambda: agent.predict(observation), number=20_000)) / 20_000
    script = "import numpy, time; t = time.perf_counter()\n"
    script += "from valiter import train, solve, read; print(time.perf_counter() - t)"
    imports = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    print(f"predict: {each * 1e6:.2f} µs;", f"importing after NumPy: {min(imports) * 1e3:.1f} ms")


def command(*words: str) -> dict[str, Any]:
    return json.loads(subprocess.check_output([sys.executable, "-m", "valiter", *words, "--json"]))


def startup() -> None:
    for peer in ["Stable-Baselines3", "JAX loop", "RLtools, OpenBLAS"]:
        began = time.time()
        print(
            f"from process start to a solved CartPole, {peer}:",
            f"{apart(1, 'solve', peer)['at'] - began:.2f} s",
        )
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        command("train", "ppo", "CartPole-v1", "--out", folder)
        seconds, earned = time.time() - began, command("play", folder, "--episodes", "100")
    assert earned["mean_return"] >= 475
    print(f"the whole of `valiter train ppo CartPole-v1`: {seconds:.2f} s")


def main(parts: list[str]) -> None:
    if parts[:1] == ["returns"]:
        return returns.main(parts[1:])
    jobs: dict[str, Any] = {name: partial(speed, name) for name in WORKLOADS}
    jobs.update({job.__name__: job for job in [control, shapes, threads, latency, startup]})
    for part in parts or ["speed", "control", "shapes", "threads", "latency", "startup"]:
        for name in WORKLOADS if part == "speed" else [part]:
            jobs[name]()


if __name__ == "__main__":
    serve(globals())
    main(sys.argv[1:])
