"""PPO on vector environments and in worker processes, beside the built-in CartPole.

benchmarks/run environments [vectors] [workers]
"""

import statistics
import sys
from functools import partial
from typing import Any

import gymnasium

import valiter

REPEATS = 5


def rate(env: Any, **settings: Any) -> float:
    """Steps a second by the run's own clock, which starts once its environments are made."""
    agent = valiter.train("ppo", env, eval_every=0, progress=False, **settings)
    return agent.steps / agent.metrics["seconds"][-1]


def compare(cases: dict[str, Any]) -> None:
    """The cases take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[case() for case in cases.values()] for _ in range(REPEATS)]
    medians = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    for name, median in zip(cases, medians, strict=True):
        print(f"{name}: {median:,.0f} steps/s, {median / medians[0]:.2f} of the first", flush=True)


def vectors() -> None:
    import envpool

    environments = {
        "built in": "CartPole-v1",
        "NumPy": partial(gymnasium.make_vec, "CartPole-v1", 256),
        "EnvPool": partial(envpool.make_gymnasium, "CartPole-v1", num_envs=256),
        "a gym: id": "gym:CartPole-v1",
    }
    # The same for all, tuned or not.
    same = dict(steps=2**17, n_envs=256, normalize_observations=False, normalize_rewards=False)
    for work in [{}, dict(batch_size=256, n_epochs=4)]:
        print("256 copies of CartPole,", work or "the default updates")
        compare({name: partial(rate, env, **same, **work) for name, env in environments.items()})


def workers(env: str = "HalfCheetah-v5") -> None:
    for work in [dict(n_epochs=1, batch_size=1024, net_arch=[8]), {}]:
        print(f"8 copies of {env},", "with next to no learning" if work else "the default PPO")
        run = partial(rate, env, steps=16_384, **work)
        compare({f"processes={flag}": partial(run, processes=flag) for flag in (False, True)})


if __name__ == "__main__":
    for part in sys.argv[1:] or ["vectors", "workers"]:
        {"vectors": vectors, "workers": workers}[part]()
