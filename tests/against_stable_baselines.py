"""Under the preset sb3, the same weights and experience give Stable-Baselines3's update.

This needs `pip install stable-baselines3`, so it runs only by name:
pytest tests/against_stable_baselines.py
"""

import copy
import inspect

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from probes import Probe, chain
from safetensors.numpy import load_file
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor, VecNormalize
from test_gymnasium import train
from test_transfer import blind

import valiter

PORTED = dict(preset="sb3", eval_every=0, progress=False)
NUMBERS, SCREEN = spaces.Box(-1, 1, (5,)), spaces.Box(0, 255, (2, 36, 36), np.uint8)
# Wide enough that no action is clipped, and not centred on 0.
WIDE, THREE = spaces.Box(-40, 60, (2,)), spaces.Discrete(3)


def noise(observations, actions, taken):
    random = np.random.default_rng(0)

    def start(_):
        return (random.random(observations.shape) * 40).astype(observations.dtype)

    def move(state, action):
        taken.append(action)
        return start(None), random.normal(1, 2), random.random() < 0.1

    return Probe(observations, actions, start, move, limit=7)


def assert_same_defaults(kind, ours):
    theirs = {name: it.default for name, it in inspect.signature(kind).parameters.items()}
    if "target_kl" in theirs:
        # Both None and 0 turn it off.
        theirs["target_kl"] = theirs["target_kl"] or 0
    common = ours.keys() & theirs.keys() - {"seed"}
    assert len(common) >= 8 and {it: ours[it] for it in common} == {it: theirs[it] for it in common}


@pytest.mark.parametrize("kind", [sb3.SAC, sb3.TD3])
def test_the_preset_has_the_defaults_of_sac_and_td3(kind):
    agent = valiter.train(kind.__name__, "Pendulum-v1", steps=1, **PORTED)
    assert_same_defaults(kind, agent.settings)


@pytest.mark.parametrize("observations", [NUMBERS, SCREEN])
@pytest.mark.parametrize("kind", [sb3.DQN, sb3.A2C, sb3.PPO])
def test_the_preset_has_every_default_and_the_same_layers(kind, observations, tmp_path):
    env = noise(observations, THREE, [])
    ours = valiter.train(kind.__name__, env, steps=1, out=tmp_path, **PORTED).settings
    assert_same_defaults(kind, ours)

    small = dict(buffer_size=9) if kind is sb3.DQN else {}
    policy = kind("CnnPolicy" if observations is SCREEN else "MlpPolicy", env, **small).policy
    assert type(policy.optimizer).__name__.lower() == ours["optimizer"]
    assert policy.optimizer.defaults["eps"] == ours["optimizer_epsilon"]
    stored = load_file(tmp_path / "policy.safetensors")
    shapes = {name: tuple(weight.shape) for name, weight in named(policy).items()}
    assert shapes == {name: array.shape for name, array in stored.items()}


def named(policy):
    """The parameters of `policy`, under the names that they have in our files."""
    if hasattr(policy, "q_net"):
        networks, found = {"values": [policy.q_net]}, {}
    else:
        first, hidden = policy.features_extractor, policy.mlp_extractor
        networks = {
            "actor": [first, hidden.policy_net, policy.action_net],
            "values": [first, hidden.value_net, policy.value_net],
        }
        found = {"actor.log_std": policy.log_std} if hasattr(policy, "log_std") else {}
    for name, parts in networks.items():
        layers = [it for part in parts for it in part.modules() if hasattr(it, "weight")]
        for index, layer in enumerate(layers):
            found |= {f"{name}.{index}.weight": layer.weight, f"{name}.{index}.bias": layer.bias}
    return found


@pytest.mark.parametrize(
    "kind, observations, actions, common, ours, theirs",
    [
        (sb3.A2C, NUMBERS, WIDE, {}, {}, {}),
        (sb3.A2C, SCREEN, THREE, dict(ent_coef=0.01), {}, {}),
        (
            sb3.A2C,
            SCREEN,
            THREE,
            dict(vf_coef=0.25),
            dict(optimizer="rmsprop-tf"),
            dict(optimizer_class=RMSpropTFLike, optimizer_kwargs=dict(eps=1e-5)),
        ),
        (
            sb3.PPO,
            NUMBERS,
            WIDE,
            dict(n_steps=16, batch_size=16, n_epochs=3),
            dict(log_std_init=-2, ortho_init=False, activation="relu", net_arch=[9]),
            dict(log_std_init=-2, ortho_init=False, activation_fn=torch.nn.ReLU, net_arch=[9]),
        ),
        (
            sb3.PPO,
            SCREEN,
            THREE,
            dict(n_steps=16, batch_size=16, n_epochs=2),
            dict(net_arch=[9]),
            dict(net_arch=[9], activation_fn=torch.nn.ReLU),
        ),
        (sb3.A2C, NUMBERS, THREE, dict(n_steps=1), dict(normalize_rewards=True), {}),
    ],
)
def test_three_rollouts(kind, observations, actions, common, ours, theirs, tmp_path):
    steps, taken = 3 * common.get("n_steps", 5), []

    def learn(taken, **more):
        env, given = noise(observations, actions, taken), {**common, **ours, **more, **PORTED}
        valiter.train(kind.__name__, env, steps=steps, **given).save(tmp_path / "policy")
        arrays = load_file(tmp_path / "policy")
        if actions is WIDE:
            # A stored policy counts in half-widths from the centre.
            last = max(name for name in arrays if name.startswith("actor") and "bias" in name)
            arrays[last] = 10 + 50 * arrays[last].astype("f8")
            arrays[last.replace("bias", "weight")] *= 50
            arrays["actor.log_std"] += np.log(50)
        return arrays

    before, after = learn([], learning_rate=0), learn(taken)
    env = DummyVecEnv([lambda: noise(observations, actions, [])])
    env = VecNormalize(env, norm_obs=False) if "normalize_rewards" in ours else env
    name = "CnnPolicy" if observations is SCREEN else "MlpPolicy"
    model = kind(name, env, policy_kwargs=theirs, **common)
    for name, parameter in named(model.policy).items():
        if name == "actor.log_std":
            np.testing.assert_allclose(parameter.detach(), before[name], atol=1e-5)
        parameter.data.copy_(torch.tensor(before[name]))

    def repeat(observation):
        action = torch.tensor(np.array([taken.pop(0)]))
        return action, *model.policy.evaluate_actions(observation, action)[:2]

    model.policy.forward = repeat
    model.learn(steps)
    for name, parameter in named(model.policy).items():
        moved, expected = after[name] - before[name], parameter.detach().numpy() - before[name]
        assert np.linalg.norm(moved - expected) < 0.02 * np.linalg.norm(expected), name


@pytest.mark.filterwarnings("ignore:.*cannot be copied")
@pytest.mark.parametrize("kind", [DummyVecEnv, lambda makers: SubprocVecEnv(makers, "fork")])
@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_the_probes_through_a_real_vec_env(algorithm, kind):
    masks = [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    cut = chain(lambda s, a: (1, float(s), False), start=lambda r: r.integers(2), limit=1)
    ended = chain(lambda s, a: (1 - s, 4.0 * s, s == 1), limit=2)
    masked = chain(
        lambda s, a: (s + 1, -4.0 if s else a, s == 1), actions=3, mask=masks.__getitem__
    )
    for probe, values, mask in [
        (cut, [1, 2], None),
        (ended, [2, 4], None),
        (masked, [-1, -4], masks[:2]),
    ]:
        env = VecMonitor(kind([lambda probe=probe: copy.deepcopy(probe)] * 2))
        agent = train(algorithm, env, use_action_mask=bool(mask), eval_every=6000)
        env.close()
        assert agent.value([0, 1], mask) == pytest.approx(values, abs=0.15)
    assert agent.evaluation["eval_return"] == -3


@pytest.mark.filterwarnings("ignore:.*cannot be copied")
def test_their_vectors_are_learned_on_and_their_evaluation_stacks_frames():
    agent = valiter.train("ppo", make_vec_env(blind, 8), frame_stack=4, progress=False)
    assert agent.evaluation["eval_return"] > 400
    assert evaluate_policy(agent, make_vec_env(blind, 3))[0] > 400
    with pytest.warns(UserWarning, match="VecNormalize keeps statistics"):
        valiter.train("a2c", VecNormalize(make_vec_env("CartPole-v1", 2)), steps=100)
