"""DRN, Cassandra and npz files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import valiter

EXAMPLES = Path(__file__).parents[1] / "examples"
DRN = (EXAMPLES / "retry.drn").read_text()
BATTERY = (EXAMPLES / "battery.mdp").read_text()
pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")


@pytest.fixture
def read(tmp_path):
    def read(ending, text, **options):
        (tmp_path / f"model.{ending}").write_bytes(text.encode())
        return valiter.read(tmp_path / f"model.{ending}", **options)

    return read


def test_drn_rewards_of_states_and_actions_add(read):
    def worth(text, reward, minimize):
        mdp = read("drn", text, terminal="delivered", reward=reward)
        return valiter.solve(mdp, gamma=1, minimize=minimize).start_value

    exact = DRN.replace("0.25", "$0").replace("0.75", "3/4").replace("\n", "\r\n")
    for text in (DRN, exact.replace("@model", "@placeholders\n$0 : 1/4\n@model")):
        assert worth(text, "time", False) == pytest.approx(1.5 / 0.75)
        assert worth(text, "energy", True) == pytest.approx(1.125 / 0.75)


def test_drn_names_may_repeat_and_labels_may_be_quoted(read):
    text = DRN.replace("safe", "cheap").replace("delivered", '"all done" final')
    assert read("drn", text, reward="time").actions == ["cheap", "cheap#2", "back_off", "0"]
    for terminal in ("all done", "final", 2):
        mdp = read("drn", text, reward="time", terminal=terminal)
        assert valiter.solve(mdp, gamma=1).policy[2] == -1


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("@type: MDP", "@type: CTMC", "continuous-time"),
        ("@type: MDP", "@type: Markov Automaton", "continuous-time"),
        ("@type: MDP", "@type: POMDP", "POMDP.*underlying_mdp=True"),
        ("@parameters\n", "@parameters\np q", "parametric"),
        ("0.25", "[0.2, 0.3]", "line 14: .*interval"),
        ("0.25", "0.3", "line 14: state '0', action 'cheap'.* 1.05"),
        ("1 : 0.25", "7 : 0.25", "line 14: there is no state 7"),
        ("time energy", "speed energy", "'time' is not one of"),
        ("back_off", "safe\0", "line 19: .* zero byte"),
        ("[1, 3]", "[1]", "line 16: there are 1 rewards"),
        ("delivered", "deliverd", "did you mean 'deliverd'"),
        ("@nr_states\n3", "@nr_states\n4", "cut short"),
        ("@nr_states\n3", "@nr_states\n90000000000", "too large"),
        ("\t\t0 : 1\n", "", "line 19 has no transitions"),
        ("\n", "\r", "CR alone"),
    ],
)
def test_drn_faults(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read("drn", DRN.replace(old, new), reward="time", terminal="delivered")


def test_drn_asks_which_reward_model(read):
    with pytest.raises(ValueError, match="'time', 'energy'; pick one"):
        valiter.solve(read("drn", DRN), 0.9)


def test_cassandra_example():
    best = valiter.solve(valiter.read(EXAMPLES / "battery.mdp"))
    assert [best.mdp.actions[action] for action in best.policy] == ["search", "recharge"]
    assert best.start_value == pytest.approx(4 / (1 - 0.9 * 0.7 - 0.81 * 0.3))


def random_cassandra(rng, states, actions, observations):
    """A file of random entries, and the dense arrays that the same assignments give."""
    arrays = {
        "T": np.zeros((actions, states, states)),
        "O": np.zeros((actions, states, observations)),
        "R": np.zeros((actions, states, states) + (observations,) * (observations > 0)),
    }
    lines = [f"actions: {actions} states: {states} discount: 0.5"]
    lines += [f"observations: {observations}"] * (observations > 0)

    def assign(table, index, value, text=None):
        arrays[table][tuple(slice(None) if at == "*" else at for at in index)] = value
        text = text or " ".join(map(repr, np.ravel(value).tolist()))
        lines.append(f"{table}: {' : '.join(map(str, index))}\n{text}")

    def pick(shape):
        return ["*" if rng.random() < 0.4 else rng.integers(size) for size in shape]

    for table in ("T", "O")[: 1 + (observations > 0)]:
        width = arrays[table].shape[2]
        assign(table, ["*"], 1 / width, "uniform")
        for _ in range(6):
            index = pick(arrays[table].shape[: rng.integers(1, 3)])
            if rng.random() < 0.4:
                shape = arrays[table].shape[len(index) : 2]
                assign(table, index, rng.dirichlet([1] * width, shape))
            elif len(index) == 1 and table == "T":
                assign(table, index, np.eye(states), "identity")
            elif len(index) == 2:
                assign(table, [*index, "*"], 0.0)
                assign(table, [*index, rng.integers(width)], 1.0)
    shape = arrays["R"].shape
    for given in rng.integers(len(shape) - 2, len(shape) + 1, size=8):
        assign("R", pick(shape[:given]), rng.integers(-3, 4, shape[given:]))
    if observations:
        arrays["R"] = np.einsum("asto,ato->ast", arrays["R"], arrays["O"])
    return "\n".join(lines), arrays["T"], arrays["R"]


def test_cassandra_entries_overwrite_as_assignments_do(read):
    rng = np.random.default_rng(0)
    for _ in range(300):
        text, T, R = random_cassandra(rng, *rng.integers([1, 1, 0], [5, 5, 3]).tolist())
        ours = valiter.solve(read("POMDP", text, underlying_mdp=True), tol=1e-10)
        dense = valiter.solve(valiter.MDP.from_arrays(T, R, "ass"), gamma=0.5, tol=1e-10)
        np.testing.assert_allclose(ours.q, dense.q, atol=1e-9, err_msg=text)


@pytest.mark.parametrize(
    "start, expected",
    [
        ("start: 0.2 0.3 0.5", [0.2, 0.3, 0.5]),
        ("start: 0 0 1", [0, 0, 1]),
        ("start: 1", [0, 1, 0]),
        ("start: c", [0, 0, 1]),
        ("start: uniform", [1 / 3] * 3),
        ("start include: a 2", [0.5, 0, 0.5]),
        ("start exclude: a", [0, 0.5, 0.5]),
    ],
)
def test_cassandra_starts(read, start, expected):
    mdp = read("MDP", f"values: cost states: a b c actions: 1 {start} T: 0 identity")
    assert mdp.minimize and mdp.start == pytest.approx(expected)


@pytest.mark.parametrize(
    "text, message",
    [
        (BATTERY.replace("start", "observations: 2 start"), "line 6: this is a POMDP"),
        (BATTERY.replace("0.4 0.6", "0.4 0.5"), "line 11: state 'low', action 'search'"),
        (BATTERY.replace("0.4 0.6", "0.4"), "line 12: expected a number, but found 'T'"),
        (BATTERY.replace("0.4 0.6", "0.4 0.6 0"), "line 11: expected an entry"),
        (BATTERY.replace("R: wait", "R: waits"), "line 16: .* did you mean 'wait'"),
        (BATTERY.replace("T: * identity", ""), "state 'high', action 'wait' has no transitions"),
        (BATTERY.replace("0.9", "1.5"), "line 2: gamma is 1.5"),
        ("states: a a actions: 1 T: * identity", "more than one state"),
        ("states: \0 \0\0 actions: 1 T: * identity", "zero byte"),
        ("states: 0020000000", "no T entries"),
        ("states: 90000000000", "limit"),
        ("states: 100000 actions: 100000", "too large"),
        ("states: 1000000 actions: 2 T: * uniform", "imply"),
    ],
)
def test_cassandra_faults(read, text, message):
    with pytest.raises(ValueError, match=message):
        read("mdp", text)


def test_a_large_identity_costs_only_its_diagonal(read):
    mdp = read("mdp", "states: 200000 actions: 1 T: * : * : * 0 T: * identity R: * : * : * 1")
    assert valiter.solve(mdp, gamma=0.5).values == pytest.approx(2)


ARRAYS = dict(
    shape=[3, 2],
    indptr=[0, 2, 3, 4],
    indices=[0, 1, 0, 1],
    data=[0.5, 0.5, 1, 1],
    states=[0, 1, 1],
    actions=[0, 0, 1],
    rewards=[1, 0, 2],
)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("integer, real", [("i8", "f8"), (">u2", ">f4"), ("i1", "f4")])
def test_numpy_can_write_a_model(tmp_path, save, integer, real):
    arrays = {name: np.array(x, real if name == "data" else integer) for name, x in ARRAYS.items()}
    save(tmp_path / "a.npz", **arrays, state_labels=["été", "冬"], gamma=0.5)
    mdp = valiter.read(tmp_path / "a.npz")
    assert mdp.states == ["été", "冬"]
    assert valiter.solve(mdp).values == pytest.approx([8 / 3, 4])


def test_numpy_and_scipy_can_read_a_model(tmp_path):
    valiter.model("forest").save(tmp_path / "a.npz")
    arrays = np.load(tmp_path / "a.npz")
    assert arrays["version"] == 1 and list(arrays["action_labels"]) == ["wait", "cut"]
    assert list(arrays["rewards"]) == [0, 0, 0, 1, 4, 2]
    assert list(sparse.load_npz(tmp_path / "a.npz").toarray()[0]) == [0.1, 0.9, 0]


@pytest.mark.parametrize(
    "change, message",
    [
        (dict(state_labels=np.array(["a", None], object)), "pickled"),
        (dict(version=3), "version 3"),
        (dict(indices=[0, 1, 0, 5]), "outside the model"),
        (dict(indices=[0, 1, 0, -1]), "not an index"),
        (dict(indptr=[0, 3, 2, 4]), "damaged"),
        (dict(shape=[3, 4_000_000_000]), "memory"),
        (dict(data=[[0.5, 0.5], [1, 1]]), "dimensions"),
        (dict(state_labels=["a", "a"]), "more than one state"),
        (dict(terminated=[True]), "4 probabilities"),
    ],
)
def test_npz_faults(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **ARRAYS | change)
    with pytest.raises(ValueError, match=message):
        valiter.read(tmp_path / "a.npz")


def test_a_changed_byte_is_noticed(tmp_path):
    valiter.model("forest").save(tmp_path / "a.npz")
    four, five = np.float64(4).tobytes(), np.float64(5).tobytes()
    (tmp_path / "b.npz").write_bytes((tmp_path / "a.npz").read_bytes().replace(four, five))
    with pytest.raises(ValueError, match="checksum"):
        valiter.read(tmp_path / "b.npz")


def test_version_1_opens_whole():
    mdp = valiter.read(Path(__file__).parent / "fixtures" / "model-v1.npz")
    for mdp in (mdp, pickle.loads(pickle.dumps(mdp))):  # noqa: B020
        assert (mdp.states, mdp.actions) == (["on", "éteint"], ["stay", "go"])
        assert (mdp.gamma, mdp.minimize, list(mdp.start)) == (0.5, True, [1, 0])
        assert mdp._native.max_episode_steps == 7
        np.testing.assert_allclose(valiter.solve(mdp).q[0], [3 + 4 / 3, 8 / 3], atol=1e-6)


@pytest.mark.parametrize("names, named", [("time  ", 1.5 / 0.75), (" time ", 3)])
def test_drn_may_have_an_unnamed_reward_model_beside_a_named_one(read, names, named):
    text = DRN.replace("time energy", names)
    both = {
        valiter.solve(read("drn", DRN, terminal="delivered", reward=name), 1).start_value
        for name in ("time", "energy")
    }
    found = [
        valiter.solve(read("drn", text, terminal="delivered", reward=name), 1).start_value
        for name in ("time", "")
    ]
    assert found[0] == pytest.approx(named) and set(found) == both
    with pytest.raises(ValueError, match="pick one"):
        valiter.solve(read("drn", text), 0.9)


def test_a_cassandra_state_may_look_like_a_keyword(read):
    text = "states: Normal Uniform actions: 1 start: Uniform T: 0 identity"
    assert list(read("mdp", text).start) == [0, 1]
    with pytest.raises(ValueError, match="both a keyword and a state"):
        read("mdp", text.replace("Uniform", "uniform"))


def test_cassandra_needs_no_spaces_around_stars_and_signs(read):
    text = "states: a-1 2-3 actions: 2 T:*:*:*0.5 R:0:*:*-1e-1 R:1:a-1 -4-2 R:1:2-3:0-8 R:1:1:1:*+2"
    assert valiter.solve(read("mdp", text), 0).q == pytest.approx(np.array([[-0.1, -3]] * 2))


def test_cassandra_sums_may_miss_by_its_own_tolerance(read):
    text = "states: 2 actions: 1 start: 0.5 0.499991 T: 0 : * 0.5 {} R: * : * : * 1"
    assert valiter.solve(read("mdp", text.format(0.499991)), 0.5).start_value == pytest.approx(2)
    with pytest.raises(ValueError, match="sum to"):
        read("mdp", text.format(0.499981))


@pytest.mark.parametrize(
    "labels", [np.array([2**62, 2**62 + 1]), np.uint64([2**64 - 1, 3]), np.float32([0.1, 0.7])]
)
def test_npz_labels_keep_their_digits(tmp_path, labels):
    np.savez(tmp_path / "a.npz", **ARRAYS, state_labels=labels)
    assert valiter.read(tmp_path / "a.npz").states == list(map(str, labels))
