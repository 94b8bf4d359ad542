"""Starting from a policy, keyword arguments, held-out environments and stacks of frames."""

import json
import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from probes import Probe, chain, guessing
from safetensors.numpy import load_file
from test_runs import HERE, shell

import valiter

train = partial(valiter.train, progress=False)
sweep = partial(valiter.sweep, progress=False)
FROZEN = dict(learning_rate=0, steps=8, eval_every=0, seed=5)
SOLID = {"is_slippery": False}
pytestmark = pytest.mark.filterwarnings("ignore:.*episodes in flight")


def shop(price, pay=(0,)):
    """One step, which pays `price`. `pay` must arrive as it was given."""
    assert type(pay) in (tuple, np.ndarray, type(None))
    return chain(lambda s, a: (0, price + (0 if pay is None else pay[0]), True))


def blind():
    """CartPole without its velocities."""
    space = spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda o: o[::2], space)


@pytest.mark.parametrize(
    "algorithm, env, shaping",
    [
        ("ppo", "gym:Pendulum-v1", dict(net_arch=dict(pi=[9], vf=[7, 5]), activation="relu")),
        ("ppo", "gym:Pendulum-v1", dict(preset="sb3", n_steps=64)),
        ("dqn", "gym:CartPole-v1", dict(dueling=True, net_arch=[12], frame_stack=2)),
        ("a2c", "catch", dict(share_features_extractor=True)),
        ("actor-critic", "gym:CartPole-v1", dict(critic="q", normalize_observations=False)),
        ("q-learning", "gym:Taxi-v4", dict(double=True)),
        ("sarsa", "gym:MountainCar-v0", dict(features="tiles", tilings=4, tiles=5)),
        ("sarsa", "gym:MountainCar-v0", dict(net_arch=[6])),
        ("td", "cliff", {}),
    ],
)
def test_a_run_begins_with_all_that_its_policy_knows(algorithm, env, shaping):
    first = train(algorithm, env, steps=1500, eval_every=0, **shaping)
    again = train(algorithm, env, init=first, **FROZEN)
    own = {"catch": spaces.Box(0, 1, (1, 10, 10), np.uint8), "cliff": spaces.Discrete(37)}
    space = own.get(env) or gym.make(env[4:]).observation_space
    batch = np.array([np.clip(space.sample(), -499, 499) for _ in range(50)])
    batch = np.clip(batch, -0.1, 0.1) if "Cart" in env else batch
    assert np.ptp(first.value(batch)) > 0
    assert again.value(batch) == pytest.approx(
        first.value(batch), abs=5e-3 * np.ptp(first.value(batch))
    )
    assert np.isclose(again.predict(batch)[0], first.predict(batch)[0], atol=5e-3).mean() > 0.95


def test_a_policy_keeps_its_actions_and_its_spread_within_other_bounds():
    def aiming(low, high):
        move = lambda s, a: (0, -((a[0] - 1.5) ** 2), True)  # noqa: E731
        return Probe(spaces.Discrete(1), spaces.Box(low, high), lambda r: 0, move)

    first = train("ppo", aiming(0, 2), steps=4000, eval_every=0)
    for settings in [{}, dict(scale_actions=False)]:
        again = train("a2c", aiming(-10, 30), init=first, **FROZEN, **settings)
        assert again.predict(0)[0] == pytest.approx(first.predict(0)[0], abs=1e-4)
        assert again.metrics["std"][-1] == pytest.approx(first.metrics["std"][-1], rel=1e-4)
    wider = train("a2c", aiming(-10, 30), init=first, log_std_init=0, **FROZEN)
    assert wider.metrics["std"][-1] == pytest.approx(1)


def test_init_in_the_shell_outlives_its_file_and_is_a_head_start(tmp_path):
    train("ppo", "CartPole-v1", steps=50_000, out=tmp_path / "easy")
    words = ["train", "ppo", "CartPole-v1", "--env-kwargs", "sutton_barto_reward=True"]
    words += ["--steps", 2048, "--learning-rate", 1e-5, "--eval-episodes", 2, "--json"]
    assert shell(*words, cwd=tmp_path)["eval_length"] < 300
    assert shell(*words, "--init", "easy", "--out", "on", cwd=tmp_path)["eval_length"] > 400
    shutil.rmtree(tmp_path / "easy")
    assert shell("resume", tmp_path / "on", "--steps", 3000, "--json")["eval_length"] > 400
    agent = train(
        "a2c", "CartPole-v1", init=valiter.load(tmp_path / "on"), out=tmp_path / "a", **FROZEN
    )
    shell("train", "--config", tmp_path / "a/config.toml", "--out", tmp_path / "b")
    assert valiter.load(tmp_path / "b").value([0] * 4) == agent.value([0] * 4)


def keyed(**parts):
    seen = spaces.Dict(**parts)
    return guessing(seen, lambda r: seen.sample(), lambda s: 0)


ONE, TWO = spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    "before, after, settings, message",
    [
        ("CartPole-v1", "Acrobot-v1", {}, r"policy has Box\(\[4\]\), and Acrobot-v1 has Box\(\[6"),
        (chain(None), chain(None, actions=3), {}, r"actions differ.*Discrete\(2\).*Discrete\(3\)"),
        (keyed(a=ONE), keyed(a=ONE, b=ONE), {}, "Probe has the key 'b', and the policy has not"),
        (keyed(a=ONE, b=TWO), keyed(a=TWO, b=ONE), {}, r"'a' is Box\(\[1\]\) in the policy"),
        ("CartPole-v1", "CartPole-v1", dict(net_arch=[3]), r"hidden layers \[64, 64\].*\[3\]"),
        ("CartPole-v1", "CartPole-v1", dict(frame_stack=2), "frame_stack of 1, and this run of 2"),
        ("CartPole-v1", "CartPole-v1", dict(algorithm="dqn"), "it has an actor"),
        (chain(None), chain(None), dict(algorithm="sarsa"), "an actor|network"),
    ],
)
def test_what_does_not_fit_is_named(before, after, settings, message):
    if isinstance(before, Probe):
        before.move = lambda s, a: (s, 0.0, True)
    first, settings = train("a2c", before, **FROZEN), dict(settings)
    with pytest.raises(ValueError, match=f"cannot start from.*({message})"):
        train(settings.pop("algorithm", "ppo"), after, init=first, **settings)


def test_a_sweep_starts_from_policies_and_notices_a_changed_file(tmp_path):
    def knowing(best):
        return train("sarsa", chain(lambda s, a: (0, float(a == best), True)), steps=200)

    env = lambda: chain(lambda s, a: (0, float(a), True))  # noqa: E731
    study = dict(environment=env, algorithm="sarsa", steps=20, learning_rate=0)
    runs = sweep({**study, "grid": {"init": [knowing(0), knowing(1)]}}, tmp_path)
    assert runs["eval_return"] == [0, 1]
    for best in (0, 1):
        knowing(best).save(tmp_path / "start")
        assert sweep({**study, "init": tmp_path / "start"}, tmp_path)["eval_return"] == [best]


def test_keyword_arguments_are_kept_with_the_run_and_the_policy(tmp_path):
    agent = train("q-learning", "FrozenLake-v1", env_kwargs=SOLID, steps=20_000, out=tmp_path)
    assert agent.settings["env_kwargs"] == SOLID and agent.evaluation["eval_return"] == 1
    for policy in (agent, tmp_path, tmp_path / "policy.safetensors"):
        assert valiter.play(policy)["returns"] == [1] * 10
    assert valiter.play(agent, "FrozenLake-v1", episodes=50)["mean_return"] < 0.5
    assert (
        valiter.play(tmp_path, env_kwargs={"is_slippery": True}, episodes=50)["mean_return"] < 0.5
    )
    assert valiter.resume(tmp_path, steps=21_000).evaluation["eval_return"] == 1
    words = ["--env-kwargs", "is_slippery=true", "--episodes", 50, "--json"]
    assert shell("play", tmp_path, *words)["mean_return"] < 0.5


@pytest.mark.parametrize("pay, extra", [((2,), 2), (None, 0), (np.ones(1), 1)])
@pytest.mark.parametrize("env", [shop, "gym:test_transfer:shop"])
def test_keyword_arguments_arrive_as_they_were_given(env, pay, extra, tmp_path):
    kwargs = {"price": 5, "pay": pay}
    agent = train("a2c", env, env_kwargs=kwargs, steps=80, out=tmp_path, processes=True)
    assert agent.evaluation["eval_return"] == agent.metrics["episode_return"][-1] == 5 + extra
    again = {"env_kwargs": kwargs} if isinstance(pay, np.ndarray) else {}
    resumed = valiter.resume(tmp_path, env, steps=160, progress=False, **again)
    assert resumed.evaluation["eval_return"] == 5 + extra


@pytest.mark.parametrize(
    "words", [["price=7", "pay=(1,)"], ["{price = 8}"], ['{"price": 8}'], ["price=8,"]]
)
def test_keyword_arguments_in_the_shell(words, tmp_path):
    given = ["--steps", 20, "--out", tmp_path, "--json", "--env-kwargs", *words]
    assert shell("train", "sarsa", "gym:test_transfer:shop", *given)["eval_return"] == 8
    assert "imports a module" in shell("play", tmp_path, code=2).stderr
    assert shell("play", tmp_path, "--env", "gym:test_transfer:shop", "--json")["mean_return"] == 8


@pytest.mark.parametrize(
    "env, settings, message",
    [
        (
            "FrozenLake-v1",
            dict(env_kwargs={"slippery": 0}),
            "unexpected keyword argument 'slippery'",
        ),
        ("FrozenLake-v1", dict(env_kwargs=3), "env_kwargs must be a table"),
        ("cliff", dict(env_kwargs={"a": 0}), "is a model"),
        ("ALE/Pong-v5", dict(env_kwargs={"obs_type": "ram"}), "but not obs_type"),
        ("CartPole-v1", dict(eval_env="Acrobot-v1"), "eval_env: the policy maps Box"),
        ("CartPole-v1", dict(eval_env="cliff"), "eval_env: .*48 states"),
        ("CartPole-v1", dict(eval_env="Nothing"), "eval_env: 'Nothing' is no file"),
        ("CartPole-v1", dict(init="nowhere"), "cannot load the policy nowhere"),
        ("cliff", dict(frame_stack=2), "frame_stack needs"),
        ("ALE/Pong-v5", dict(frame_stack=4), "4 frames already"),
        ("CartPole-v1", dict(net_arch=dict(pi=[3])), "two lists pi and vf"),
    ],
)
def test_bad_arguments_are_named_before_the_run(env, settings, message):
    with pytest.raises(ValueError, match=message):
        train("ppo", env, **settings)


def test_the_best_policy_is_chosen_on_the_held_out_environment(tmp_path):
    def pushing(sign):
        move = lambda s, a: (0, sign * float(a[0]), True)  # noqa: E731
        return Probe(spaces.Discrete(1), spaces.Box(-9, 9), lambda r: 0, move)

    given = dict(steps=8000, learning_rate=1e-4, env_kwargs={"sign": 1})
    usual = train("ppo", pushing, **given)
    held = train("ppo", pushing, eval_env=pushing(-1), out=tmp_path, **given)
    overlaid = train("ppo", pushing, eval_env_kwargs={"sign": -1}, **given)
    assert held.steps == overlaid.steps < 2000 and usual.steps == 8000
    assert held.evaluation["eval_return"] == -held.predict(0)[0][0]
    assert held.last.predict(0)[0] == usual.predict(0)[0]
    with pytest.raises(ValueError, match="<Probe> was an object"):
        valiter.resume(tmp_path, pushing)
    assert valiter.resume(tmp_path, pushing, eval_env=pushing(-1)).steps == held.steps


def test_a_model_grades_what_was_learned_in_gymnasium():
    model = valiter.MDP.from_gymnasium(gym.make("FrozenLake-v1", **SOLID))
    agent = train("q-learning", "FrozenLake-v1", env_kwargs=SOLID, eval_env=model, steps=20_000)
    assert agent.evaluation["regret"] == 0


def test_a_folder_never_has_its_held_out_environment_imported(tmp_path):
    name = "gym:test_transfer:shop"
    words = ["--eval-env", name, "--eval-env-kwargs", "price=3", "--steps", 20, "--json"]
    own = [name, "--env-kwargs", "price=1"]
    assert shell("train", "sarsa", *own, *words, "--out", tmp_path)["eval_return"] == 3
    assert "eval_env imports" in shell("resume", tmp_path, "--env", name, code=2).stderr
    assert (
        shell("resume", tmp_path, "--env", name, "--eval-env", name, "--json")["eval_return"] == 3
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_a_study_varies_keyword_arguments_and_held_out_environments(workers, tmp_path):
    (tmp_path / "study.toml").write_text("""
        environment = "gym:test_transfer:shop"
        algorithm = "sarsa"
        steps = 20
        eval_env_kwargs = { pay = { python = "(10,)" } }
        [grid]
        env_kwargs = [{ price = 1 }, { price = 2 }]
    """)
    assert sweep(tmp_path / "study.toml", tmp_path, workers=workers)["eval_return"] == [11, 12]
    study = dict(environment=shop, env_kwargs={"price": 1}, algorithm="sarsa", steps=20)
    for price in (3, 4):
        held_out = {"eval_env": partial(shop, price)}
        assert sweep(study | held_out, tmp_path, workers=workers)["eval_return"] == [price]
    assert len(valiter.report(tmp_path, out=tmp_path / "report.html")["groups"]) == 4


@pytest.fixture(scope="module")
def stacking():
    return train("ppo", blind, frame_stack=4, steps=100_000)


def test_a_stack_of_frames_stands_in_for_velocities(stacking, tmp_path):
    assert train("ppo", blind, steps=30_000).evaluation["eval_return"] < 100
    stacking.save(tmp_path / "policy")
    assert valiter.play(tmp_path / "policy", blind)["mean_return"] > 400


@pytest.mark.parametrize("passes_state", [True, False])
def test_predict_and_export_stack_the_frames_alike(stacking, passes_state, tmp_path):
    stacking.save(tmp_path / "policy")
    agent, env = valiter.load(tmp_path / "policy"), blind()
    agent.export(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert session.get_modelmeta().custom_metadata_map["frame_stack"] == "4"
    for seed in range(2):
        frames, state = [env.reset(seed=seed)[0]] * 4, None
        for step in range(200):
            stack = np.array([frames[-4:]])
            assert agent.value(frames[-1], state=state) == agent.value(stack)[0] or step == 0
            if passes_state:
                action, state = agent.predict(frames[-1], state)
            else:
                action, _ = agent.predict(frames[-1], episode_start=step == 0)
            assert action == session.run(None, {"obs": stack})[0][0]
            frame, _, has_fallen, *_ = env.step(action)
            frames.append(frame)
            assert not has_fallen


def test_a_batch_begins_its_episodes_apart(stacking):
    _, state = stacking.predict([[1, 1], [2, 2]], episode_start=True)
    _, state = stacking.predict([[3, 3], [4, 4]], state, [False, True])
    assert state[:, :, 0].tolist() == [[1, 1, 1, 3], [4, 4, 4, 4]]
    with pytest.raises(ValueError, match="state and episode_start"):
        stacking.predict([0, 0], state)


def test_actor_and_critic_have_widths_of_their_own(tmp_path):
    words = ["--net-arch", 5, "--critic-net-arch", "7,3", "--steps", 64, "--out", tmp_path]
    shell("train", "ppo", "CartPole-v1", *words)
    arrays = load_file(tmp_path / "policy.safetensors")
    shapes = {name: it.shape for name, it in arrays.items() if name.endswith("weight")}
    assert [shapes[name] for name in sorted(shapes)] == [(5, 4), (2, 5), (7, 4), (3, 7), (1, 3)]
    widths = [dict(pi=[5], vf=[7]), dict(pi=[5], vf=[])]
    study = dict(environment="CartPole-v1", algorithm="ppo", steps=64, grid={"net_arch": widths})
    assert sweep(study, tmp_path / "study")["critic_net_arch"] == [[7], []]


def test_minigrid_without_its_mission(tmp_path):
    name = "MiniGrid-Empty-5x5-v0"
    with pytest.raises(ValueError, match=r"MissionSpace.*drop_keys=\[.mission.\].*--drop-keys"):
        train("ppo", name)
    with pytest.raises(ValueError, match="'missoin', which is no key|MissionSpace"):
        train("ppo", name, drop_keys=["missoin"])
    given = [
        "--drop-keys",
        "mission",
        "--steps",
        16_000,
        "--processes",
        "--out",
        tmp_path,
        "--json",
    ]
    assert shell("train", "ppo", name, *given)["eval_return"] > 0.9
    assert shell("play", tmp_path, "--json")["mean_return"] > 0.9
    agent = valiter.load(tmp_path)
    assert agent.predict(gym.make(name).reset()[0])[0] in range(7)
    assert load_file(tmp_path / "policy.safetensors")["actor.0.weight"].shape == (16, 3, 3, 3)
    assert train("ppo", name, init=agent, **FROZEN).settings["drop_keys"] == ["mission"]


@pytest.mark.parametrize("algorithm, settings", [("ppo", {}), ("dqn", dict(frame_stack=2))])
def test_images_in_a_dict_get_convolutions_beside_the_numbers(algorithm, settings, tmp_path):
    seen = spaces.Dict(
        a=spaces.Discrete(2),
        depth=spaces.Box(0, 1, (1, 6, 6)),
        far=spaces.Box(1000, 1001, (1,)),
        view=spaces.Box(0, 255, (6, 6, 2), np.uint8),
    )

    def start(random):
        view = np.zeros((6, 6, 2), np.uint8)
        view[2:4, 2:4, random.integers(2)] = 9
        far, depth = 1000 + random.integers(2, size=1), random.random((1, 6, 6), np.float32) / 9
        return {"a": random.integers(2), "depth": depth, "far": far, "view": view}

    # It takes the image, the choice and the number to tell.
    answer = lambda s: int(s["view"][2, 2, 0] / 9 + s["a"] + s["far"][0] > 1001)  # noqa: E731
    settings = dict(learning_starts=200, **settings) if settings else dict(n_steps=32)
    env = guessing(seen, start, answer)
    agent = train(algorithm, env, steps=15_000, out=tmp_path, **settings)
    assert agent.evaluation["eval_return"] > 0.97
    arrays, frames = load_file(tmp_path / "policy.safetensors"), agent.frame_stack
    assert arrays["values.0.weight"].shape == (16, 3 * frames, 3, 3)
    assert arrays["values.1.weight"].shape == (128, 16 * 4 * 4 + 3 * frames)

    samples = [start(np.random.default_rng(seed)) for seed in range(100)]
    rows = [np.tile(np.hstack([np.ravel(it[key]) for key in seen]), frames) for it in samples]
    agent.export(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (exported,) = session.run(None, {"obs": np.float32(rows)})
    assert exported.tolist() == valiter.load(tmp_path).predict(samples)[0].tolist()
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["obs"])) == 4 * frames


@pytest.mark.parametrize(
    "name, environment, given",
    [("ppo", "CartPole-v1", dict(log_std_init=-1.0)), ("pixels", "catch", dict(net_arch=[4]))],
)
def test_a_sweep_of_the_first_release_is_not_reused_where_a_setting_has_changed_its_meaning(
    name, environment, given, tmp_path
):
    algorithm = "ppo" if name == "ppo" else "dqn"
    study = dict(environment=environment, algorithm=algorithm, steps=64, **given)
    (folder,) = sweep(study, tmp_path)["folder"]
    # The first release had no plans, and none of the later settings.
    old = (HERE / "fixtures" / f"run-v1-{name}" / "config.toml").read_text()
    keys = {line.split(" = ")[0] for line in old.splitlines()}
    (config,), (plan,) = tmp_path.glob("*/seed-0/config.toml"), tmp_path.glob("*/plan-*")
    lines = [line for line in config.read_text().splitlines() if line.split(" = ")[0] in keys]
    config.write_text("\n".join(lines))
    plan.unlink()
    assert sweep(study, tmp_path)["folder"] != [folder]


def test_a_spread_of_the_first_release_is_in_half_widths(tmp_path):
    old = (HERE / "fixtures" / "run-v1-ppo" / "config.toml").read_text()
    (tmp_path / "old.toml").write_text(old.replace("log_std_init = 0.0", "log_std_init = -1.0"))
    given = ["--config", tmp_path / "old.toml", "--learning-rate", 0, "--out", tmp_path / "run"]
    shell("train", "ppo", "Pendulum-v1", *given)
    assert valiter.resume(tmp_path / "run").metrics["std"][-1] == pytest.approx(2 / np.e)
