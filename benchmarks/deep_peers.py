"""The fastest peers at DQN, A2C and PPO on CartPole, each given valiter's settings.

A peer is a function of the algorithm and those settings. It returns `advance`, which takes the
next `CHUNK` steps, and `act`, its greedy policy on a batch.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

CHUNK = 5120
Peer = tuple[Callable[[], None], Callable[[Any], Any]]


def stable_baselines(algorithm: str, settings: dict[str, Any]) -> Peer:
    """Stable-Baselines3 on Gymnasium's CartPole, with fused Adam and without argument checks."""
    import gymnasium
    import stable_baselines3
    import torch
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    given = dict(settings)
    steps, policy = given.pop("steps"), {"net_arch": given.pop("net_arch")}
    if algorithm != "a2c":
        policy["optimizer_kwargs"] = {"fused": True, "eps": 1e-5 if algorithm == "ppo" else 1e-8}
    envs = DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * given.pop("n_envs", 1))
    kind = getattr(stable_baselines3, algorithm.upper())
    model = kind("MlpPolicy", envs, policy_kwargs=policy, device="cpu", **given)

    def advance() -> None:
        # Each call aims at the run's end, so that the schedules are those of one long run.
        until = model.num_timesteps + CHUNK
        model.learn(
            steps - model.num_timesteps,
            lambda *_: model.num_timesteps <= until,
            None,
            reset_num_timesteps=False,
        )

    return advance, lambda batch: model.predict(batch, deterministic=True)[0]


def jax_loop(algorithm: str, settings: dict[str, Any]) -> Peer:
    """What an expert would write: the environment and the learner as one compiled program."""
    import jax

    make = _jax_dqn if algorithm == "dqn" else _jax_a2c
    state, period, draw, iterate = make(SimpleNamespace(**settings))

    def chunk(state: Any, key: Any) -> Any:
        noise = draw(key, CHUNK // period)
        return jax.lax.scan(lambda state, row: (iterate(state, row), None), state, noise)[0]

    state = jax.tree.map(lambda leaf: jax.numpy.array(np.asarray(leaf)), state)
    keys = iter(list(jax.random.split(jax.random.key(settings["seed"]), 1000)))
    compiled = jax.jit(chunk, donate_argnums=0)

    def advance() -> None:
        nonlocal state
        state = jax.block_until_ready(compiled(state, next(keys)))

    def act(batch: Any) -> Any:
        layers = jax.tree.map(np.asarray, state["nets"][0])
        activation = (lambda x: np.maximum(x, 0)) if algorithm == "dqn" else np.tanh
        return _forward(layers, batch, activation).argmax(-1)

    return advance, act


def _layers(seed: int, widths: list[int], last_gain: float | None = None) -> list[Any]:
    random, layers = np.random.default_rng(seed), []
    for inputs, outputs in zip(widths, widths[1:], strict=False):
        both = random.uniform(-1, 1, (inputs + 1, outputs)) / inputs**0.5
        if last_gain is not None:
            left, _, right = np.linalg.svd(both[:-1], full_matrices=False)
            gain = last_gain if len(layers) == len(widths) - 2 else 2**0.5
            both = np.vstack([gain * left @ right, np.zeros(outputs)])
        layers.append((both[:-1].astype("f4"), both[-1].astype("f4")))
    return layers


def _forward(layers: list[Any], x: Any, activation: Any) -> Any:
    for index, (weights, bias) in enumerate(layers):
        x = (activation(x) if index else x) @ weights + bias
    return x


def _push(carts: Any, ages: Any, right: Any, uniform: Any) -> tuple[Any, ...]:
    """One step of each cart: the successors, which fell, which restart, the new carts and ages."""
    import jax.numpy as jnp

    _, speed, angle, spin = carts.T
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    thrust = (20 * right - 10 + 0.05 * spin**2 * sin) / 1.1
    turn = (9.8 * sin - cos * thrust) / (2 / 3 - cos**2 / 22)
    moved = carts + 0.02 * jnp.stack([speed, thrust - turn * cos / 22, spin, turn], 1)
    fell = (abs(moved[:, 0]) > 2.4) | (abs(moved[:, 2]) > np.radians(12))
    over = fell | (ages == 499)
    fresh = jnp.where(over[:, None], (uniform - 0.5) / 10, moved)
    return moved, fell, over, fresh, jnp.where(over, 0, ages + 1)


def _jax_dqn(s: SimpleNamespace) -> tuple[Any, ...]:
    import jax
    import jax.numpy as jnp
    import optax
    from jax import lax

    net = _layers(s.seed, [4, *s.net_arch, 2])
    adam = optax.chain(optax.clip_by_global_norm(10.0), optax.adam(s.learning_rate))
    slots = s.buffer_size - s.buffer_size % s.train_freq
    state = dict(nets=(net, net), adam=adam.init(net), memory=np.zeros((slots, 11), "f4"))
    state["world"] = np.zeros((1, 4), "f4"), np.zeros(1, "i4"), np.int32(0)

    def draw(key: Any, count: int) -> Any:
        shapes = (count, s.train_freq, 6), (count, s.gradient_steps, s.batch_size)
        return tuple(map(jax.random.uniform, jax.random.split(key), shapes))

    def iterate(state: Any, noise: Any) -> Any:
        net, target = state["nets"]

        def step(world: Any, u: Any) -> Any:
            cart, age, time = world
            fallen = jnp.minimum(time / (s.exploration_fraction * s.steps), 1)
            q = _forward(net, cart, jax.nn.relu)
            explores = u[4] < 1 - fallen * (1 - s.exploration_final_eps)
            right = jnp.where(explores, u[5] < 0.5, q[:, 0] < q[:, 1]).astype("f4")
            moved, fell, _, fresh, age = _push(cart, age, right, u[:4])
            row = jnp.hstack([cart[0], moved[0], right, jnp.ones(1), s.gamma * (1.0 - fell)])
            return (fresh, age, time + 1), row

        world, rows = lax.scan(step, state["world"], noise[0])
        memory = lax.dynamic_update_slice(state["memory"], rows, (state["world"][2] % slots, 0))
        time = world[2]
        target = lax.cond(
            time % s.target_update_interval < s.train_freq, lambda: net, lambda: target
        )
        batches = memory[(noise[1] * jnp.minimum(time, slots)).astype("i4")]

        def loss(net: Any, batch: Any) -> Any:
            ahead = _forward(target, batch[:, 4:8], jax.nn.relu).max(1)
            q = _forward(net, batch[:, :4], jax.nn.relu)
            taken = jnp.where(batch[:, 8] == 1, q[:, 1], q[:, 0])
            return optax.huber_loss(taken, batch[:, 9] + batch[:, 10] * ahead).mean()

        def update(index: Any, both: Any) -> Any:
            change, moments = adam.update(jax.grad(loss)(both[0], batches[index]), both[1])
            return optax.apply_updates(both[0], change), moments

        count = s.gradient_steps * (time > s.learning_starts)
        learned, moments = lax.fori_loop(0, count, update, (net, state["adam"]))
        return dict(nets=(learned, target), adam=moments, memory=memory, world=world)

    return state, s.train_freq, draw, iterate


def _jax_a2c(s: SimpleNamespace) -> tuple[Any, ...]:
    """It does less than valiter, for it does not bootstrap through the time limit."""
    import jax
    import jax.numpy as jnp
    import optax

    nets = _layers(s.seed, [4, *s.net_arch, 2], 0.01), _layers(s.seed + 1, [4, *s.net_arch, 1], 1)
    rmsprop = optax.rmsprop(s.learning_rate, 0.99, 1e-5, eps_in_sqrt=False)
    rmsprop = optax.chain(optax.clip_by_global_norm(0.5), rmsprop)
    world = np.zeros((s.n_envs, 4), "f4"), np.zeros(s.n_envs, "i4")

    def draw(key: Any, count: int) -> Any:
        return jax.random.uniform(key, (count, s.n_steps, s.n_envs, 5))

    def iterate(state: Any, noise: Any) -> Any:
        actor, critic = state["nets"]

        def step(world: Any, u: Any) -> Any:
            logits = _forward(actor, world[0], jnp.tanh)
            right = (u[:, 4] < jax.nn.sigmoid(logits[:, 1] - logits[:, 0])).astype("f4")
            _, _, over, *after = _push(*world, right, u[:, :4])
            return tuple(after), (world[0], right, s.gamma * (1.0 - over))

        world, (carts, right, discounts) = jax.lax.scan(step, state["world"], noise)
        returns = [_forward(critic, world[0], jnp.tanh)[:, 0]]
        for discount in discounts[::-1]:
            returns.insert(0, 1 + discount * returns[0])

        def loss(nets: Any) -> Any:
            logits, values = (_forward(net, carts.reshape(-1, 4), jnp.tanh) for net in nets)
            logs, error = jax.nn.log_softmax(logits), jnp.hstack(returns[:-1]) - values[:, 0]
            taken = jnp.where(right.ravel() == 1, logs[:, 1], logs[:, 0])
            return (0.5 * error**2 - taken * jax.lax.stop_gradient(error)).mean()

        change, moments = rmsprop.update(jax.grad(loss)(state["nets"]), state["moments"])
        return dict(nets=optax.apply_updates(state["nets"], change), moments=moments, world=world)

    return (
        dict(nets=nets, moments=rmsprop.init(nets), world=world),
        s.n_steps * s.n_envs,
        draw,
        iterate,
    )


def rltools(algorithm: str, settings: dict[str, Any], blas: str) -> Peer:
    """RLtools' PPO, compiled for this one problem. It has only continuous actions, so the sign of
    one is the push, and it does not clip gradients."""
    if blas != "mkl":
        os.environ["RL_TOOLS_DISABLE_MKL"] = "1"
    import rltools

    s, name = SimpleNamespace(**settings), f"valiter_cart_pole_{blas}"
    folder = Path(tempfile.mkdtemp())
    (folder / "environment.h").write_text(Path(__file__).with_name("cart_pole.h").read_text())
    sizes = dict(N_ENVIRONMENTS=s.n_envs, ON_POLICY_RUNNER_STEPS_PER_ENV=s.n_steps)
    sizes.update(BATCH_SIZE=s.batch_size, N_EPOCHS=s.n_epochs, OPTIMIZER_ALPHA=s.learning_rate)
    for part in ("ACTOR", "CRITIC"):
        sizes.update({f"{part}_HIDDEN_DIM": s.net_arch[0], f"{part}_ACTIVATION_FUNCTION": "TANH"})
    module = rltools.PPO(
        dict(path=str(folder), observation_dim=4, action_dim=1),
        interface_name=name,
        enable_blas=True,
        GAMMA=s.gamma,
        LAMBDA=s.gae_lambda,
        EPSILON_CLIP=s.clip_range,
        ACTION_ENTROPY_COEFFICIENT=s.ent_coef,
        STEP_LIMIT=10**6,
        evaluation_interval=10**6,
        num_evaluation_episodes=1,
        **sizes,
    )
    run = module.State(s.seed)

    def advance() -> None:
        for _ in range(CHUNK // (s.n_envs * s.n_steps)):
            run.step()

    return advance, lambda batch: np.array([run.action(row.copy())[0] > 0 for row in batch], int)


def rltools_control(algorithm: str, env: str, settings: dict[str, Any]) -> Any:
    """RLtools' SAC or TD3 on OpenBLAS and Gymnasium, as a function that takes one step."""
    os.environ["RL_TOOLS_DISABLE_MKL"] = "1"
    import gymnasium
    import rltools

    def make() -> Any:
        scaled = gymnasium.wrappers.RescaleAction(gymnasium.make(env), *np.float32([-1, 1]))
        scaled.reset(seed=0)
        return scaled

    width, rows = settings["net_arch"][0], settings["batch_size"]
    sizes = {f"{part}_HIDDEN_DIM": width for part in ("ACTOR", "CRITIC")}
    sizes |= {f"{part}_BATCH_SIZE": rows for part in ("ACTOR", "CRITIC")}
    module = getattr(rltools, algorithm.upper())(
        make,
        interface_name=f"valiter_{algorithm}_{width}",
        enable_evaluation=False,
        STEP_LIMIT=settings["buffer_size"],
        N_WARMUP_STEPS=rows,
        **sizes,
    )
    step = module.State(0).step
    for _ in range(rows + 20):
        step()
    return step
