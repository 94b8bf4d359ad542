"""The fastest peers at DQN on images.

An update is the target's forward pass, the learner's passes forward and back, Huber's loss and
Adam, on 32 images of bytes. Each function returns one that does the next piece of work.
"""

import copy
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

BATCH, ACTIONS, CHANNELS = 32, 6, 4
NETWORKS: dict[str, dict[str, Any]] = {
    "nature": dict(side=84, high=255, convolutions=[[32, 8, 4], [64, 4, 2], [64, 3, 1]], dense=512),
    "minatar": dict(side=10, high=1, convolutions=[[16, 3, 1]], dense=128),
}


def images(name: str, *counts: int) -> Any:
    """Noise, with channels last."""
    side, high = NETWORKS[name]["side"], NETWORKS[name]["high"]
    return np.random.default_rng(0).integers(0, high + 1, (*counts, side, side, CHANNELS), np.uint8)


def pytorch(name: str, bf16: bool = False) -> Callable[[], None]:
    """With channels last, fused Adam and no denormal numbers, each of which makes it faster."""
    import torch
    from torch import nn

    torch.set_flush_denormal(True)
    sizes, layers, channels = NETWORKS[name], [], CHANNELS
    for filters, kernel, stride in sizes["convolutions"]:
        layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
        channels = filters
    layers += [nn.Flatten(), nn.LazyLinear(sizes["dense"]), nn.ReLU(inplace=True)]
    learner = nn.Sequential(*layers, nn.Linear(sizes["dense"], ACTIONS))
    batches = cycle(torch.from_numpy(images(name, 8, 2, BATCH)).movedim(-1, -3))
    learner(next(batches)[0].float())
    learner.to(memory_format=torch.channels_last)
    target = copy.deepcopy(learner).requires_grad_(False)
    adam = torch.optim.Adam(learner.parameters(), 1e-4, fused=True)
    actions, rewards = torch.randint(ACTIONS, (BATCH, 1)), torch.randn(BATCH)

    def update() -> None:
        now, then = (batch.float().mul_(1 / sizes["high"]) for batch in next(batches))
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            ahead, taken = target(then).amax(1), learner(now).gather(1, actions)
        adam.zero_grad()
        nn.functional.huber_loss(taken[:, 0].float(), rewards + 0.99 * ahead.float()).backward()
        adam.step()

    return update


def jax_update(name: str) -> Callable[[], None]:
    """The whole update as one compiled program, which reuses its buffers."""
    import jax
    import jax.numpy as jnp
    import optax

    sizes, random = NETWORKS[name], np.random.default_rng(0)
    shapes, channels, side = [], CHANNELS, sizes["side"]
    for filters, kernel, stride in sizes["convolutions"]:
        shapes.append((kernel, kernel, channels, filters))
        channels, side = filters, (side - kernel) // stride + 1
    shapes += [(side * side * channels, sizes["dense"]), (sizes["dense"], ACTIONS)]
    first = [
        (random.uniform(-1, 1, shape) / np.prod(shape[:-1]) ** 0.5, np.zeros(shape[-1]))
        for shape in shapes
    ]
    adam = optax.adam(1e-4)

    def values(layers: Any, batch: Any) -> Any:
        x = batch * jnp.float32(1 / sizes["high"])
        for (weights, bias), (*_, stride) in zip(layers, sizes["convolutions"], strict=False):
            axes = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, weights, [stride] * 2, "VALID", None, None, axes)
            x = jax.nn.relu(x + bias)
        x = jax.nn.relu(x.reshape(BATCH, -1) @ layers[-2][0] + layers[-2][1])
        return x @ layers[-1][0] + layers[-1][1]

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, target: Any, now: Any, then: Any, actions: Any, rewards: Any) -> Any:
        goals = rewards + 0.99 * values(target, then).max(1)

        def loss(layers: Any) -> Any:
            return optax.huber_loss(values(layers, now)[jnp.arange(BATCH), actions], goals).mean()

        moves, moments = adam.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], moves), moments

    learner, target = jax.tree.map(partial(jnp.array, dtype="f4"), (first, first))
    batches = cycle([tuple(map(jnp.array, pair)) for pair in images(name, 8, 2, BATCH)])
    taken = jnp.array(random.integers(ACTIONS, size=BATCH)), jnp.array(random.normal(size=BATCH))
    state = learner, adam.init(learner)

    def update() -> None:
        nonlocal state
        state = jax.block_until_ready(step(state, target, *next(batches), *taken))

    return update


def stable_baselines(steps: int, copies: int) -> Callable[[], None]:
    """So many steps of DQN on Pong, with channels last and fused Adam."""
    import ale_py  # noqa: F401
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_flush_denormal(True)
    games = make_atari_env("ALE/Pong-v5", copies, seed=0, env_kwargs={"frameskip": 1})
    model = DQN(
        "CnnPolicy",
        VecFrameStack(games, 4),
        buffer_size=10_000,
        learning_starts=100,
        train_freq=4 // copies,
        target_update_interval=1000,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        device="cpu",
    )
    model.policy.to(memory_format=torch.channels_last)
    return partial(model.learn, steps, reset_num_timesteps=False)
