"""How near to the optimum PPO comes on models given as rules, with its defaults, and how fast.

benchmarks/run rules_learning            everything, in about eight minutes
benchmarks/run rules_learning speed      one table: exact, published, unseen or speed
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import rules_problems as problems
from scipy import stats

import valiter

STEPS = 10_000_000
LAWS = {"Poisson": stats.poisson(5), "geometric": stats.geom(1 / 6, -1)}
# The simulated costs of the invman project's learned policies, at a lead time of 10.
PUBLISHED = {
    ("Poisson", 4): 5.013,
    ("Poisson", 19): 10.629,
    ("geometric", 4): 10.912,
    ("geometric", 19): 26.037,
}


def learn(model: Any, **settings: Any) -> tuple[valiter.Agent, float]:
    started = time.perf_counter()
    agent = valiter.train("ppo", model, **{"steps": STEPS, "progress": False} | settings)
    return agent, time.perf_counter() - started


def grade(name: str, model: valiter.MDP) -> None:
    question: dict[str, Any] = {} if model.gamma else {"criterion": "average"}
    agent, seconds = learn(model, seed=1, **question)
    graded = valiter.evaluate(model, agent, tol=1e-4, **question)
    best = graded.optimum.start_value
    figures = f"{model.n_states:,} | {best:.4f} | {graded.regret / abs(best):.2%} | {seconds:.0f}"
    print(f"| `{name}` | {figures} |", flush=True)


def exact() -> None:
    print("| Problem | States | Optimum | Regret | Seconds |\n|---|---|---|---|---|")
    for lead in (4, 6):
        for penalty in (4, 9, 19, 39):
            grade(f"lost_sales({lead}, {penalty})", problems.lost_sales(lead, penalty))


def unseen() -> None:
    print("| Problem | States | Optimum | Regret | Seconds |\n|---|---|---|---|---|")
    grade("de_moor(4, 2, True)", problems.de_moor(4, 2, True))
    grade("machines(6)", problems.machines(6))
    grade("dual_sourcing(4)", problems.dual_sourcing(4))


def published() -> None:
    print("| Demand | Penalty | Cost | Published | Seconds |\n|---|---|---|---|---|")
    for (law, penalty), theirs in PUBLISHED.items():
        model = problems.lost_sales(10, penalty, LAWS[law])
        agent, seconds = learn(model, seed=1, criterion="average")
        found = valiter.evaluate(model, agent, criterion="average", episodes=1000)
        cost = f"{found.start_value:.3f} ± {found.standard_error:.3f}"
        print(f"| {law} | {penalty} | {cost} | {theirs} | {seconds:.0f} |", flush=True)


def speed() -> None:
    same = {"steps": 1_000_000, "n_envs": 8, "n_steps": 128, "batch_size": 256, "n_epochs": 4}
    same |= {"eval_every": 0, "max_episode_steps": 200}
    print("| Rules | Steps a second | Built in | Steps a second | Share |\n|---|---|---|---|---|")
    rivals = [("lost_sales(16)", problems.lost_sales(16), "CartPole-v1")]
    for name, model, rival in [*rivals, ("pendulum()", problems.pendulum(), "Pendulum-v1")]:
        ours, theirs = (
            same["steps"] / learn(it, net_arch=[64, 64], **same)[1] for it in (model, rival)
        )
        print(f"| `{name}` | {ours:,.0f} | {rival} | {theirs:,.0f} | {ours / theirs:.0%} |")


TABLES: list[Callable[[], None]] = [exact, unseen, published, speed]

if __name__ == "__main__":
    for table in TABLES:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            table()
            print()
