"""From the same weights and batch, our updates match PyTorch's.

This needs torch, so it runs only by name, or from scripts/cross-check.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import Probe
from safetensors.torch import load_file

import valiter

GAMMA, RATE, STEPS = 0.9, 0.01, 150


def run(algorithm, actions, path, shape=(5,), spread=2, **settings):
    """The weights before and after the updates, and the steps that they learned from."""

    def learn(rate):
        random, rows = np.random.default_rng(0), []

        def start(_):
            return random.uniform(-1, 1, shape).astype("f4")

        def move(state, action):
            step = start(None), random.normal(0, spread), random.random() < 0.1
            rows.append((state, action, *step, step[2] or env.age == 6))
            return step

        env = Probe(spaces.Box(-1, 1, shape), actions, start, move, limit=7)
        plain = dict(normalize_observations=False, normalize_rewards=False, eval_every=0, n_envs=1)
        plain.update(steps=STEPS, gamma=GAMMA, learning_rate_schedule="constant", **settings)
        valiter.train(algorithm, env, learning_rate=rate, **plain).save(path)
        return {name: tensor.double() for name, tensor in load_file(path).items()}, rows

    (before, _), (after, rows) = learn(0), learn(RATE)
    return before, after, [torch.tensor(np.array(part, float)) for part in zip(*rows, strict=True)]


def network(weights, name, x, activation):
    for layer in range(3):
        weight, bias = weights[f"{name}.{layer}.weight"], weights[f"{name}.{layer}.bias"]
        x = torch.conv2d(x, weight, bias, 2) if weight.ndim == 4 else x.flatten(1) @ weight.T + bias
        x = activation(x) if layer < 2 else x
    return x


def descend(weights, loss, optimizer, count, norm):
    for _ in range(count):
        optimizer.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), norm)
        optimizer.step()


def assert_same_change(before, ours, theirs):
    for name in before:
        change = theirs[name].detach() - before[name]
        assert (ours[name] - before[name] - change).norm() < 2e-3 * change.norm(), name


def learnable(weights):
    return {name: tensor.clone().requires_grad_() for name, tensor in weights.items()}


@pytest.mark.parametrize(
    "layers",
    [
        dict(net_arch=[30, 30]),
        dict(net_arch=[200, 200]),
        dict(shape=(3, 15, 14), convolutions=[[20, 4, 2], [16, 3, 2]], net_arch=[]),
    ],
)
@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("kind, delta", [("huber", 1), ("squared", 1e9)])
def test_dqn(layers, extras, kind, delta, tmp_path):
    settings = dict(replay=False, train_freq=STEPS, gradient_steps=4, learning_starts=0, n_steps=1)
    settings.update(layers, double=extras, dueling=extras, max_grad_norm=0.2, loss=kind)
    before, ours, steps = run("dqn", spaces.Discrete(3), tmp_path / "policy", **settings)
    (state, action, successor, reward, terminated, _), weights = steps, learnable(before)

    def q(weights, x):
        y = network(weights, "values", x, torch.relu)
        return y[:, 3:] + y[:, :3] - y[:, :3].mean(1, keepdim=True) if extras else y

    def loss():
        choice = q(weights if extras else before, successor).argmax(1)
        target = reward + GAMMA * (1 - terminated) * q(before, successor)[range(STEPS), choice]
        return torch.nn.functional.huber_loss(
            q(weights, state)[range(STEPS), action.long()], target, delta=delta
        )

    descend(weights, loss, torch.optim.Adam(weights.values(), RATE), 4, 0.2)
    assert_same_change(before, ours, weights)


@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,))])
@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_a2c_and_ppo(algorithm, actions, tmp_path):
    ppo = algorithm == "ppo"
    settings = dict(n_steps=STEPS, gae_lambda=0.8, ent_coef=0.05, net_arch=[40, 30])
    settings.update(dict(n_epochs=4, batch_size=STEPS, clip_range=0.05) if ppo else {})
    before, ours, steps = run(algorithm, actions, tmp_path / "policy", **settings)
    (state, action, successor, reward, terminated, over), weights = steps, learnable(before)

    def value(weights, x):
        return network(weights, "values", x, torch.tanh)[:, 0]

    def policy(weights):
        y, kinds = network(weights, "actor", state, torch.tanh), torch.distributions
        if isinstance(actions, spaces.Discrete):
            return kinds.Categorical(logits=y)
        return kinds.Independent(kinds.Normal(y, weights["actor.log_std"].exp()), 1)

    advantage = reward + GAMMA * (1 - terminated) * value(before, successor) - value(before, state)
    for step in reversed(range(STEPS - 1)):
        advantage[step] += GAMMA * 0.8 * (1 - over[step]) * advantage[step + 1]
    target, old = advantage + value(before, state), policy(before).log_prob(action)

    def loss():
        gain = policy(weights).log_prob(action) * advantage
        if ppo:
            ratio = (policy(weights).log_prob(action) - old).exp()
            scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            gain = torch.min(ratio * scaled, ratio.clamp(0.95, 1.05) * scaled)
        error = (value(weights, state) - target) ** 2
        return (0.5 * error - gain - 0.05 * policy(weights).entropy()).mean()

    kind = torch.optim.Adam if ppo else torch.optim.RMSprop
    descend(weights, loss, kind(weights.values(), RATE, eps=1e-5), 4 if ppo else 1, 0.5)
    assert_same_change(before, ours, weights)


def test_the_manuals_recipe_moves_weights_both_ways(tmp_path, monkeypatch):
    page = (Path(__file__).parent.parent / "docs" / "transfer.md").read_text()
    recipe, scope = page.split("```py\n")[1].split("```")[0], {}
    monkeypatch.chdir(tmp_path)
    exec(recipe.replace("# Use or train `actor` here.", "actor[4].bias.data[0] += 1"), scope)
    batch = np.random.default_rng(0).uniform(-0.2, 0.2, (50, 4)).astype("f4")
    logits = scope["actor"](torch.tensor(batch)).detach()
    before = valiter.load("p.safetensors")
    after = valiter.train("a2c", "CartPole-v1", init="q.safetensors", steps=8, learning_rate=0)
    for agent, shift in [(before, 1), (after, 0)]:
        expected = (logits - torch.tensor([shift, 0])).softmax(1)
        np.testing.assert_allclose(agent.probabilities(batch), expected, atol=1e-5)


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_sac_and_td3(algorithm, tmp_path):
    torch.manual_seed(0)
    # One update by plain descent, on so large a batch that it stands for all steps and all noise.
    own = dict(ent_coef=0.3) if algorithm == "sac" else {}
    settings = dict(net_arch=[20, 20], optimizer="sgd", batch_size=2**20, n_steps=1, **own)
    settings.update(policy_delay=1)
    # With small rewards, the batch's chance does not drown the rest of the target.
    settings.update(train_freq=STEPS, gradient_steps=1, learning_starts=STEPS - 1, spread=0.1)
    before, ours, steps = run(algorithm, spaces.Box(-1, 1, (2,)), tmp_path / "policy", **settings)
    state, action, successor, reward, terminated, _ = (
        part.repeat_interleave(5000, 0) for part in steps
    )
    weights, critics = learnable(before), ["critic1", "critic2"]

    def q(weights, name, x, a):
        return network(weights, name, torch.cat([x, a], 1), torch.relu)[:, 0]

    def lower(weights, x, a):
        return torch.min(*(q(weights, name, x, a) for name in critics))

    def draw(weights, x):
        """An action, and the entropy's share of its value."""
        outputs = network(weights, "actor", x, torch.relu)
        if algorithm == "td3":
            return outputs.tanh(), 0
        normal = torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
        free = normal.rsample()
        logs = normal.log_prob(free) - (1 - free.tanh() ** 2 + 1e-6).log()
        return free.tanh(), -0.3 * logs.sum(1)

    ahead, bonus = draw(before, successor)
    if algorithm == "td3":
        ahead = (ahead + (0.2 * torch.randn_like(ahead)).clamp(-0.5, 0.5)).clamp(-1, 1)
    target = reward + GAMMA * (1 - terminated) * (lower(before, successor, ahead) + bonus)

    def critic_loss():
        return sum(((q(weights, name, state, action) - target) ** 2).mean() / 2 for name in critics)

    def actor_loss():
        chosen, bonus = draw(weights, state)
        value = (
            lower(weights, state, chosen)
            if own.get("ent_coef")
            else q(weights, "critic1", state, chosen)
        )
        return -(value + bonus).mean()

    for part, loss in [("critic", critic_loss), ("actor", actor_loss)]:
        moved = [tensor for name, tensor in weights.items() if name.startswith(part)]
        descend(weights, loss, torch.optim.SGD(moved, RATE), 1, np.inf)
    for name in before:
        change = weights[name].detach() - before[name]
        assert (ours[name] - before[name] - change).norm() < 0.04 * change.norm(), name
