"""Q-learning on tables and SARSA on tiles, beside loops that numba compiles for each one problem.

Those loops are the fastest peers known. Both sides use one thread and the same constant step size
and ε. valiter is timed over its whole `train` call, and numba after compilation. Give words, such
as ``Taxi``, to run only some.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from scipy import sparse

import valiter

REPEATS = 5
RATE, GAMMA, EPSILON = 0.1, 0.99, 0.1
CAR_RATE, CAR_EPSILON = 0.5, 0.01
compiled = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, inline="always")


@inlined
def random_bits(counter: Any) -> Any:
    """SplitMix64, which is several times faster than numba's own generator."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ bits >> np.uint64(31))


def table_loop(outcomes: Any, starts: Any, limit: int) -> Callable[[int, int], Any]:
    """`outcomes` is states x actions x successors x (probability, next state, reward, ends)."""
    states, actions, fan, _ = outcomes.shape
    threshold = int(EPSILON * 2**16)
    arrays = (
        outcomes[..., 0].cumsum(-1),
        outcomes[..., 1].astype(np.uint32),
        outcomes[..., 2].copy(),
        outcomes[..., 3] > 0,
        starts.astype(np.uint32),
    )

    @compiled
    def loop(
        q: Any, cumulative: Any, nexts: Any, rewards: Any, ends: Any, starts: Any, span: Any
    ) -> None:
        state, age = starts[0], 0
        for counter in range(span[0], span[1]):
            bits = random_bits(counter)
            pick = bits >> 16 & 0xFFFF
            if bits & 0xFFFF < threshold:
                choice = pick * actions >> 16
            else:
                choice, best, tied = 0, q[state, 0], 0
                for other in range(1, actions):
                    if q[state, other] > best:
                        choice, best = other, q[state, other]
                for other in range(actions):
                    tied += q[state, other] == best
                if tied > 1:
                    wanted = pick * tied >> 16
                    for other in range(actions):
                        if q[state, other] == best:
                            if wanted == 0:
                                choice = other
                            wanted -= 1
            action, chance, passed = np.uint32(choice), (bits >> 32 & 0xFFFFFFFF) / 2**32, 0
            for place in range(fan - 1):
                passed += chance >= cumulative[state, action, place]
            drawn = np.uint32(passed)
            after, ended = nexts[state, action, drawn], ends[state, action, drawn]
            ahead = q[after, 0]
            for other in range(1, actions):
                ahead = max(ahead, q[after, other])
            target = rewards[state, action, drawn] + (0.0 if ended else GAMMA * ahead)
            q[state, action] += RATE * (target - q[state, action])
            state, age = after, age + 1
            if ended or age == limit:
                state, age = starts[(random_bits(~counter) & 0xFFFFFFFF) * len(starts) >> 32], 0

    def learn(steps: int, seed: int) -> Any:
        q = np.zeros((states, actions))
        loop(q, *arrays, (seed << 40, (seed << 40) + steps))
        return q.argmax(1)

    return learn


def car_loop(tilings: int, tiles: int) -> Callable[[int, int], Any]:
    side, rate, threshold = tiles + 1, CAR_RATE / tilings, int(CAR_EPSILON * 2**24)

    @inlined
    def estimates(weights: Any, position: float, velocity: float, active: Any) -> Any:
        across = np.uint64((position + 1.2) * (tiles * tilings / 1.8))
        down = np.uint64((velocity + 0.07) * (tiles * tilings / 0.14))
        left, coast, right = 0.0, 0.0, 0.0
        for tiling in range(tilings):
            row = np.uint32((across + np.uint64(tiling)) // np.uint64(tilings))
            column = np.uint32((down + np.uint64(3 * tiling % tilings)) // np.uint64(tilings))
            tile = active[tiling] = np.uint32((tiling * side + row) * side + column)
            left, coast = left + weights[tile, 0], coast + weights[tile, 1]
            right += weights[tile, 2]
        return left, coast, right

    @inlined
    def choose(row: Any, bits: Any) -> Any:
        left, coast, right = row
        if bits & 0xFFFFFF < threshold:
            action = (bits >> 24 & 0xFFFF) * 3 >> 16
        else:
            action = 0 if left >= coast and left >= right else 1 if coast >= right else 2
        return action, left if action == 0 else coast if action == 1 else right

    @compiled
    def loop(weights: Any, span: Any) -> None:
        here, there = np.zeros(tilings, np.uint32), np.zeros(tilings, np.uint32)
        position, velocity, action, age = 0.0, 0.0, 0, 200
        for counter in range(span[0], span[1]):
            if age == 200:
                bits = random_bits(~counter)
                position, velocity, age = -0.6 + 0.2 * (bits >> 40 & 0xFFFFFF) / 2**24, 0.0, 0
                action, _ = choose(estimates(weights, position, velocity, here), bits)
            velocity += 0.001 * (action - 1) - 0.0025 * np.cos(3 * position)
            velocity = min(max(velocity, -0.07), 0.07)
            position, age = min(max(position + velocity, -1.2), 0.6), age + 1
            if position <= -1.2 and velocity < 0:
                velocity = 0.0
            row = estimates(weights, position, velocity, there)
            following, ahead = choose(row, random_bits(counter))
            if position >= 0.5 and velocity >= 0:
                ahead, age = 0.0, 200
            column, estimate = np.uint32(action), 0.0
            for tiling in range(tilings):
                estimate += weights[here[tiling], column]
            for tiling in range(tilings):
                weights[here[tiling], column] += rate * (ahead - 1 - estimate)
                here[tiling] = there[tiling]
            action = following

    def learn(steps: int, seed: int) -> Any:
        weights, active = np.zeros((tilings * side * side, 4)), np.zeros(tilings, np.uint32)
        loop(weights, (seed << 40, (seed << 40) + steps))

        def act(seen: Any) -> Any:
            position, velocity = np.maximum(np.float64(seen), [-1.2, -0.07])
            return np.argmax(estimates(weights, position, velocity, active))

        return act

    return learn


def ours(algorithm: str, env: Any, epsilon: float, **settings: Any) -> Callable[[int, int], Any]:
    settings.update(exploration_initial_eps=epsilon, exploration_final_eps=epsilon)
    settings.update(threads=1, eval_every=0, progress=False)
    return lambda steps, seed: valiter.train(algorithm, env, steps=steps, seed=seed, **settings)


def on_table(mdp: valiter.MDP, outcomes: Any, limit: int) -> Any:
    def score(policy: Any) -> float:
        return valiter.evaluate(mdp, policy, GAMMA).start_value

    settings = {"gamma": GAMMA, "learning_rate": RATE, "max_episode_steps": limit}
    peer = table_loop(outcomes, np.flatnonzero(mdp.start), limit)
    return ours("q-learning", mdp, EPSILON, **settings), peer, score


def toy_text(name: str) -> Any:
    env: Any = gym.make(name)
    rows = [list(row.values()) for row in env.unwrapped.P.values()]
    fan = max(len(pair) for row in rows for pair in row)
    padded = [[pair + [(0, *pair[-1][1:])] * (fan - len(pair)) for pair in row] for row in rows]
    return on_table(valiter.MDP.from_gymnasium(env), np.float64(padded), env.spec.max_episode_steps)


def random_model(states: int, actions: int, fan: int) -> Any:
    rng, pairs = np.random.default_rng(0), np.arange(states * actions)
    outcomes = np.zeros((len(pairs), fan, 4))
    outcomes[..., 0] = rng.dirichlet(np.ones(fan), len(pairs))
    outcomes[..., 1] = rng.integers(states, size=(len(pairs), fan))
    outcomes[..., 2] = rng.random((len(pairs), 1)) - 1
    places = pairs.repeat(fan), outcomes[..., 1].ravel().astype(int)
    P = sparse.csr_matrix((outcomes[..., 0].ravel(), places), (len(pairs), states))
    mdp = valiter.MDP.from_pairs(P, outcomes[:, 0, 2], *np.divmod(pairs, actions))
    return on_table(mdp, outcomes.reshape(states, actions, fan, 4), 1000)


def mountain_car(tilings: int, tiles: int) -> Any:
    def score(policy: Any) -> float:
        act = policy if callable(policy) else lambda seen: policy.predict(seen)[0]
        env, total = gym.make("MountainCar-v0"), 0.0
        for episode in range(20):
            (seen, _), over = env.reset(seed=episode), False
            while not over:
                seen, reward, terminated, truncated, _ = env.step(act(seen))
                total, over = total + float(reward), terminated or truncated
        return total / 20

    settings = {"tilings": tilings, "tiles": tiles, "gamma": 1, "learning_rate": CAR_RATE}
    learner = ours("sarsa", "MountainCar-v0", CAR_EPSILON, features="tiles", **settings)
    return learner, car_loop(tilings, tiles), score


# How to set each one up, its steps, and how far our median score may lie below the peer's.
WORKLOADS: dict[str, tuple[Callable[[], Any], int, float]] = {
    "Q-learning, Taxi": (lambda: toy_text("Taxi-v4"), 30_000_000, 0.1),
    "Q-learning, FrozenLake 8x8": (lambda: toy_text("FrozenLake8x8-v1"), 30_000_000, 0.1),
    "Q-learning, random 100 x 50 x 4": (lambda: random_model(100, 50, 4), 20_000_000, 0.5),
    "Q-learning, random 10,000 x 8 x 8": (lambda: random_model(10_000, 8, 8), 20_000_000, 0.5),
    "SARSA, MountainCar, 8 tilings of 8": (lambda: mountain_car(8, 8), 10_000_000, 25),
    "SARSA, MountainCar, 16 tilings of 16": (lambda: mountain_car(16, 16), 10_000_000, 25),
}


def main(words: list[str]) -> int:
    print(f"{'million steps a second':38}valiter   numba   ratio   scores (valiter, numba)")
    failures = 0
    for name, (set_up, steps, slack) in WORKLOADS.items():
        if words and not any(word in name for word in words):
            continue
        *learners, score = set_up()
        seconds, scores = np.zeros((2, 2, REPEATS))
        for side, learn in enumerate(learners):
            learn(1, side)
        for seed in range(REPEATS):
            for side, learn in enumerate(learners):
                began = time.perf_counter()
                policy = learn(steps, seed)
                seconds[side, seed] = time.perf_counter() - began
                scores[side, seed] = score(policy)
        (own, peer), (earned, wanted) = steps / 1e6 / np.median(seconds, 1), np.median(scores, 1)
        verdict = "  WORSE" if earned < wanted - slack else ""
        failures += bool(verdict)
        speeds = f"{own:7.1f} {peer:7.1f} {own / peer:7.2f}"
        print(f"{name:38}{speeds}   {earned:.3f}, {wanted:.3f}{verdict}")
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
