"""Matrices as people save them, files of rewards, and files that are not read."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import valiter

pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")

STATES = ["sun", "fog", "rain"]
WEATHER = np.array([[0.75, 0.25, 0], [0.25, 0.5, 0.25], [0, 0.4, 0.6]])
SQUARE = ",sun,fog,rain\nsun,0.75,0.25,0\nfog,0.25,0.5,0.25\nrain,0,0.4,0.6\n"
NUMBERS = "0.75,0.25,0\n0.25,0.5,0.25\n0,0.4,0.6\n"
COUNTS = "from,sun,fog,rain\nsun,30,10,0\nfog,5,10,5\nrain,0,4,6\n"


@pytest.fixture
def read(tmp_path):
    def read(text, rewards=None, name="model.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        if rewards is not None:
            options["reward_file"] = tmp_path / "second.csv"
            options["reward_file"].write_text(rewards)
        return valiter.read(tmp_path / name, **options)

    return read


def matrix(mdp, states):
    order = [mdp.index(state) for state in states]
    return valiter.Chain(mdp).matrix.toarray()[np.ix_(order, order)]


LABELLED = {
    "empty corner": SQUARE,
    "title in the corner": "From \\ To" + SQUARE,
    "no corner, as R writes": SQUARE[1:].replace(",", " "),
    "columns in another order": "from,rain,sun,fog\nsun,,.75,.25\nfog,.25,.25,.5\nrain,.6,-,.4\n",
    "title and remarks": "Weather, by day\n\n"
    + SQUARE
    + "\nSource: the roof, 2020\nDays, not hours",
    "a header above the header": ",to,,\n" + SQUARE,
    "semicolons and decimal commas": SQUARE.replace(",", ";").replace(".", ","),
    "percent signs": ",sun,fog,rain\nsun,75%,25%,0%\nfog,25%,50%,25%\nrain,0%,40%,60%\n",
    "percentages": ",sun,fog,rain\nsun,75,25,0\nfog,25,50,25\nrain,0,40,60\n",
    "counts": COUNTS,
    "counts with margins": "from,sun,fog,rain,All\nsun,30,10,0,40\nfog,5,10,5,20\nrain,0,4,6,10\n"
    "All,35,24,11,70\n",
    "a header alone": "sun,fog,rain\n" + NUMBERS,
    "a header and pandas' index": pd.DataFrame(WEATHER, columns=STATES).to_csv(),
    "row labels alone": SQUARE.partition("\n")[2],
    "an index before the labels": pd.read_csv(io.StringIO("from" + SQUARE)).to_csv(),
    "sides that say which they are": SQUARE.replace("\n", "\nfrom_", 3).replace(",", ",to_", 3),
    "away from the corner": "\n,,,,\n," + SQUARE.replace("\n", "\n,"),
    "a column of remarks": SQUARE.replace("rain\n", "rain,Remarks\n").replace("0.6", "0.6,wet"),
    "a row commented out": SQUARE + "#rain,0,0,1\n# sun,1,0,0\n",
    "utf-16 with tabs": SQUARE.replace(",", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("text", LABELLED.values(), ids=LABELLED)
def test_every_labelled_form_gives_the_same_chain(read, text):
    mdp = read(text)
    assert list(mdp.states) == STATES
    assert matrix(mdp, STATES) == pytest.approx(WEATHER)


def saved_by_numpy():
    np.savetxt(text := io.StringIO(), WEATHER, header="tomorrow's weather")
    return text.getvalue()


NUMBERED = {
    "plain": NUMBERS,
    "blanks": "0.75,0.25,\n0.25,0.5,0.25\n,0.4,0.6\n",
    "numpy": saved_by_numpy(),
    "pandas": pd.DataFrame(WEATHER).to_csv(),
    "pandas without its index": pd.DataFrame(WEATHER).to_csv(index=False),
    "reversed": pd.DataFrame(WEATHER).iloc[::-1, [1, 2, 0]].to_csv(),
    "a crosstab after a shift": "state,0.0,1.0,2.0\n0,30,10,0\n1,5,10,5\n2,0,4,6\n",
}


@pytest.mark.parametrize("text", NUMBERED.values(), ids=NUMBERED)
def test_every_numbered_form_gives_the_same_chain(read, text):
    assert matrix(read(text), range(3)) == pytest.approx(WEATHER)


def test_numbers_are_not_taken_for_labels(read):
    for rows in (
        [[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]],
        [[0, 0.3, 0.7], [0.3, 0, 0.7], [0.7, 0.3, 0]],
        [[0, 1], [1, 0]],
    ):
        for zero in ("0", ""):
            text = "".join(",".join(str(it or zero) for it in row) + "\n" for row in rows)
            assert matrix(read(text), range(len(rows))) == pytest.approx(np.array(rows))


def test_random_crosstabs_are_matched_by_label(read):
    rng = np.random.default_rng(5)
    for trial in range(30):
        names = rng.permutation([*"abcdef"] if trial % 2 else np.arange(6) * 7 - 7)
        steps = pd.DataFrame({"s": rng.choice(names[1:], 300), "t": rng.choice(names[:-1], 300)})
        shares = pd.crosstab(steps.s, steps.t, normalize="index")
        table = [shares, 100 * shares, pd.crosstab(steps.s, steps.t)][trial % 3]
        table = table.sample(frac=1, random_state=trial).sample(frac=1, axis=1, random_state=1)
        expected = shares.reindex(index=names, columns=names).fillna(0).to_numpy()
        models = read(table.to_csv()), valiter.MDP.from_table(table), valiter.Chain(table).mdp
        for mdp in models:
            assert matrix(mdp, map(str, names)) == pytest.approx(expected)


def test_a_negative_diagonal_makes_a_generator(read):
    chain = valiter.Chain(read(",up,down\nup,-1,1\ndown,3,-3\n"))
    assert chain.stationary() == pytest.approx([0.75, 0.25])
    assert chain.distribution(0.5, "up")[1] == pytest.approx((1 - np.exp(-2)) / 4)
    with pytest.raises(ValueError, match="line 3: .* 'down' does not sum to 0"):
        read(",up,down\nup,-1,1\ndown,0.5,0.5\n")


def test_a_rating_table_is_rescaled_and_ends_where_it_has_no_row(read):
    table = "From/to,A,B,D,NR\nA,90.01,6.67,0.00,3.33\nB,5.00,80.00,4.99,10.00\n"
    mdp = read(table + "NR: not rated.\n")
    assert "rescaled" in mdp.notes[0] and "terminal: 'D', 'NR'" in mdp.notes[1]
    assert valiter.Chain(mdp).distribution(1, "B")[2] == pytest.approx(4.99 / 99.99)


FAULTS = {
    "line 3: the row of 'fog' sums to 0.9": SQUARE.replace("0.5", "0.4"),
    "line 2: the entry for 'fog' is 'x'": SQUARE.replace("0.25,0\n", "x,0\n"),
    "line 5: line 4 has this state too": SQUARE + "rain,0,0,1\n",
    "two columns are both for the state 'sun'": SQUARE.replace(",fog", ",sun"),
    "'fog' differs from the state 'Fog'": SQUARE.replace(",fog", ",Fog"),
    "transpose it": pd.DataFrame(WEATHER.T, STATES, STATES).to_csv(),
    "column that names no state": SQUARE + "\nhail,0,0,0.5,0.5\n".lstrip(),
    "name no state alike": SQUARE.replace(",sun,fog,rain", ",x,y,z"),
    "must stand in its first columns": pd.read_csv(io.StringIO(SQUARE))
    .iloc[:, ::-1]
    .to_csv(index=False),
    "2 rows and 3 columns": NUMBERS.partition("\n")[2],
    "whole numbers that count": COUNTS.replace("30", "30.5"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(read, cause):
    with pytest.raises(ValueError, match=cause):
        read(FAULTS[cause])


PAIRS = "state,action,good,worn\ngood,run,0.75,0.25\ngood,fix,0,0\nworn,run,0,1\nworn,fix,1,0\n"
TABLE = (
    "state,action,next_state,probability\n"
    "good,run,good,0.75\ngood,run,worn,0.25\nworn,run,worn,1\nworn,fix,good,1\n"
)


def q(mdp):
    """The expected reward of running when good, running when worn, and fixing."""
    q = valiter.solve(mdp, gamma=0).q
    places = [("good", "run"), ("worn", "run"), ("worn", "fix")]
    assert np.isnan(q[mdp.index("good"), mdp.actions.index("fix")])
    return [q[mdp.index(state), mdp.actions.index(action)] for state, action in places]


@pytest.mark.parametrize(
    "text",
    [
        "state,action,good,worn,cost\ngood,run,.75,.25,1\nworn,run,0,1,2\nworn,fix,1,0,3\n",
        "job,unit,cost,worn,good\nrun,good,1,25,75\n,worn,2,100,0\nfix,worn,3,0,100\n",
        "x,y,good,worn,cost\ngood,run,.75,.25,1\ngood,fix,,,\nworn,run,,1,2\n,fix,1,,3\n",
    ],
)
def test_a_row_for_each_state_and_action(read, text):
    mdp = read(text.replace("job", "action"))
    assert mdp.minimize and q(mdp) == [1, 2, 3]


REWARDS = {
    "by state": ("state,profit\nworn,2\ngood,1\n", [1, 2, 2], False),
    "by state, without a header": ("worn,2\ngood,1\n", [1, 2, 2], False),
    "a Series": (pd.Series({"worn": 2, "good": 1}).to_csv(), [1, 2, 2], False),
    "by action": ("action,cost\nfix,3\nrun,1\n", [1, 1, 3], True),
    "by pair": ("Lage;Tat;cost (€)\nworn;fix;3,5\nworn;run;2\ngood;run;1\n", [1, 2, 3.5], True),
    "by pair, under any names": ("a,b,c\nfix,worn,3\nrun,worn,2\nrun,good,1\n", [1, 2, 3], False),
    "states × actions": ("Cost,fix,run\nworn,3,2\ngood,9,1\n", [1, 2, 3], True),
    "actions × states": (",worn,good\nfix,3,\nrun,2,1\n", [1, 2, 3], False),
    "by transition": ("state,action,next_state,gain\ngood,run,worn,8\n", [2, 0, 0], False),
    "states × next states": ("from,worn,good\ngood,8,4\nworn,,3\n", [5, 0, 3], False),
}


@pytest.mark.parametrize("model", [PAIRS, TABLE], ids=["matrix", "table"])
@pytest.mark.parametrize("name", REWARDS)
def test_rewards_in_a_second_file(read, model, name):
    text, expected, are_costs = REWARDS[name]
    mdp = read(model, text)
    assert (q(mdp), mdp.minimize) == (expected, are_costs)


def test_a_reward_file_is_not_guessed_at(read):
    two = "state,euros,hours\ngood,1,5\nworn,2,6\n"
    assert q(read(TABLE, two, reward="hours")) == [5, 6, 6]
    assert read(TABLE, two, columns={"cost": "euros"}).minimize
    for text, cause in [
        (two, "could each hold the rewards"),
        ("state,reward\ngood,1\nwron,2\n", "line 3: .* did you mean 'worn'"),
        ("state,reward\ngood,1\ngood,2\n", "line 3: line 2 gives this reward too"),
        (",run,fix\ngood,1,\nworn,2,\n", "action 'fix' has transitions, but no reward"),
        ("good,,,cost\n", "second.csv"),
        (",run,fx\ngood,1,\nworn,2,3\n", "no action 'fx'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(TABLE, text)
    with pytest.raises(ValueError, match="reward_file="):
        read(PAIRS)
    ending, rewards = ",a,b\na,0.5,0.5\n", "state,reward\na,1\nb,7\n"
    with pytest.raises(ValueError, match="terminal={'b': 7}"):
        read(ending, rewards)
    assert valiter.solve(read(ending, rewards, terminal={"b": 7}), gamma=1).value("a") == 9


def test_an_index_means_nothing_to_a_table():
    table = pd.read_csv(io.StringIO(TABLE + ",,,\n")).assign(cost=[1, 1, 2, 3, None])
    assert q(valiter.MDP.from_table(table.set_axis([*"vwxyz"]))) == [1, 2, 3]


def test_a_dict_of_frames_is_read_as_a_workbook_is():
    states = ["good", "worn"]
    run = pd.DataFrame([[75, 25], [0, 100]], states, states)
    fix = pd.DataFrame([[0, 0], [0, 1]], states, states[::-1])
    costs = pd.DataFrame({"fix": [3, 9], "run": [2, 1]}, states[::-1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert q(valiter.MDP.from_table({"run": run, "fix": fix, "costs": costs})) == [1, 2, 3]
        assert q(valiter.MDP.from_arrays({"run": run, "fix": fix}, costs)) == [1, 2, 3]


UNREAD = [
    ("a.csv", "state,action,next_state,reward\na,x,b,1\n", "format='log'"),
    ("a.csv", "s,a,r,sp\n1,1,0,2\n2,1,5,1\n1,2,0,1\n2,2,1,2\n", "format='log'"),
    ("a.csv", "pump,week,state,action,cost\n1,1,a,x,3\n", "unit='NAME' time='NAME'"),
    ("a.csv", "state,action\na,x\n", "looks like a policy"),
    ("a.csv", "state,action,reward\na,x,1\n", "reward_file="),
    ("a.json", '{"P": [[1, 0], [0, 1]]}', "JSON"),
    ("a.txt", "mdp\nmodule m\n x : [0..1];\nendmodule\n", "PRISM's language"),
    ("a.txt", "@type: MDP\n@model\n", "format='drn'"),
    ("a.txt", "discount: 0.9\nstates: 2\nactions: 1\n", "format='cassandra'"),
    ("a.txt", "dtmc\n0 0 1\n", "format='tra'"),
    ("a.lab", "0: 0\n", "name the .tra"),
    ("a.npy", b"\x93NUMPY\x01\x00", "from_arrays"),
    ("a.pkl", b"\x80\x04\x95\x00", "pickle"),
    ("a.dat", b"PK\x03\x04\x00", "format='xlsx'"),
    ("a.xlsx", "a,b\n", "format='csv'"),
    ("a.xls", "<html><table></table></html>", "web page"),
]


@pytest.mark.parametrize("name, contents, advice", UNREAD)
def test_a_file_that_is_not_read_is_told_what_it_looks_like(read, name, contents, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        read(contents, name=name)
    assert "Rename" not in str(refusal.value)
