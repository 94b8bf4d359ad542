"""Transition tables, as people save them and as data frames."""

import io
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import valiter

EXAMPLES = Path(__file__).parents[1] / "examples"
HEADER = "state,action,next_state,probability,reward\n"
CLEAN = HEADER + "good,run,good,0.75,10\ngood,run,worn,0.25,10\nworn,fix,good,1,-1500.5\n"
# The equations are v(good) = 10 + (3 v(good) + v(worn)) / 8 and v(worn) = -1500.5 + v(good) / 2.
VALUES = np.linalg.solve([[5 / 8, -1 / 8], [-1 / 2, 1]], [10, -1500.5])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "model.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return valiter.read(path, **options)

    return read


def values(mdp, gamma=0.5):
    return dict(zip(mdp.states, valiter.solve(mdp, gamma=gamma, tol=1e-9).values, strict=True))


def frame():
    return pd.read_csv(io.StringIO(CLEAN))


SPELLINGS = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "returns only": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in any case": CLEAN.replace(HEADER, " State ,ACTION,Next State,Prob.,Reward (€)\n"),
    "title and empty rows": "Plan, by state,,,\n\n,,,,\n" + CLEAN.replace("\nworn", "\n\n,,\nworn"),
    "remarks": "# from the workshop\n" + CLEAN + "# the end\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "percent and fraction": CLEAN.replace("0.75", "75%").replace("0.25", "1/4"),
    "accounting": CLEAN.replace("-1500.5", '"($1,500.50)"'),
    "repeated rows": CLEAN.replace("0.75,10", "0.5,10\ngood,run,good,0.25,10"),
    "index column": frame().to_csv(),
    "all quoted": frame().to_csv(index=False, quoting=1, lineterminator="\r\n"),
    "any order": frame().iloc[::-1, ::-1].to_csv(index=False),
    "header in words": CLEAN.replace(
        HEADER, "Current State,Decision,Next State,Transition Probability,Reward\n"
    ),
    "craam": CLEAN.replace(HEADER, '"idstatefrom","idaction","idstateto",probability,reward\n'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.filterwarnings("error")
def test_spellings_give_the_same_model(read, spelling):
    expected = {"good": VALUES[0], "worn": VALUES[1]}
    assert values(read(SPELLINGS[spelling])) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text, message",
    [
        (CLEAN.replace("0.25", "0.2"), "line 2: state 'good', action 'run': .* sum to 0.95"),
        (CLEAN.replace("0.25", "-0.25"), "line 3: .* between 0 and 1"),
        (CLEAN.replace("-1500.5", "nan"), "line 4: .* finite"),
        (CLEAN.replace("0.25", "x").replace("-1500.5", ""), "(?s)line 3: .*'x'.*line 4: .*empty"),
        ("\r\n\r\n" + CLEAN.replace("\n", "\r\n\r\n").replace(",1,", ",x,"), "line 9: "),
        (CLEAN.replace("run,worn", 'run,"wo\nrn"').replace(",1,", ",x,"), "line 5: "),
        (CLEAN.replace("0.25", "0,25"), "line 3: the row has 6 cells"),
        (CLEAN.replace("run,worn", 'run,"worn'), "line 3: a quote opens"),
        (CLEAN.replace("run,worn", "run,Worn"), "line 3: .*'Worn' .*'worn' only in case"),
        (CLEAN.replace("run,worn", "run,wo rn"), "line 3: .*'wo rn'"),
        (CLEAN + "Worn,sell,good,1,0", "nothing leads to the state 'Worn'"),
        (CLEAN.replace("run,worn", "Run,worn"), "(?s)sum to 0.75.*'run' and 'Run' look alike"),
        (HEADER + "1,a,1.0,1,0", "differs from the state"),
        (CLEAN.replace("worn,fix", ",fix"), "line 4: state is empty"),
        (CLEAN.replace("worn", "usé").encode("cp1252"), "line 3: .* not UTF-8"),
        (CLEAN + "Total", "line 5: .* only one cell"),
        (CLEAN.replace("probability", "probabilty"), "did you mean 'probabilty'"),
        (CLEAN.replace("reward", "profit"), "reward='NAME'"),
        (CLEAN.replace("reward", "reward,cost"), "both 'reward' and 'cost'"),
        (CLEAN.replace("action", "state"), "mean the same"),
        (HEADER + 'a,b,a,1,"1,200"', "line 2: .* decimals or thousands"),
        (HEADER, "no transitions"),
        ("", "no header"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_rounded_rows_are_rescaled_with_one_note(read):
    rows = "".join(f"{s},a,{t},0.333,3\n" for s in "xyz" for t in "xyz")
    with pytest.warns(valiter.ModelNote, match="rescaled") as notes:
        assert values(read(HEADER + rows)) == pytest.approx(dict.fromkeys("xyz", 6))
    assert len(notes) == 1


def test_rounded_numbers_may_stand_beside_fractions(read):
    with pytest.warns(valiter.ModelNote, match="rescaled"):
        read(CLEAN.replace("0.75", "0.667").replace("0.25", "1/3"))
    with pytest.raises(ValueError, match="sum to"):
        read(CLEAN.replace("0.75", "0.67").replace("0.25", "1/3"))


def test_the_analysts_spreadsheet():
    with pytest.warns(valiter.ModelNote, match="rescaled"):
        mdp = valiter.read(EXAMPLES / "pumps.csv")
    best = valiter.solve(mdp, gamma=0)
    costs = [(0.9834 * 40 + 0.0167 * 1250) / 1.0001, (2 * 180.5 + 1400) / 3, 4800]
    assert mdp.minimize and best.values == pytest.approx(costs)


def test_states_without_rows_are_terminal_and_named(read):
    with pytest.warns(valiter.ModelNote, match="terminal: 'wron'"):
        mdp = read(CLEAN.replace("run,worn", "run,wron"))
    assert mdp.states == ["good", "worn", "wron"]
    assert valiter.solve(mdp, gamma=0.5).policy[2] == -1


def test_labels_are_compared_as_they_look(read):
    assert read(HEADER + "é\u00a0,a, e\u0301,1,0").states == ["é"]
    with pytest.warns(valiter.ModelNote, match="look alike"):
        assert read(HEADER + "Aa,self,aa,1,0\naa,self,aa,1,0").states == ["Aa", "aa"]


def test_integer_labels_are_ordered_and_allocate_nothing(read):
    mdp = read(HEADER + "90000000000,1,2,1,0\n10,0,2,1,0\n2,0,10,1,0")
    assert (mdp.states, mdp.actions) == (["2", "10", "90000000000"], range(2))


def test_reward_processes_endings_starts_and_terminals(read):
    mdp = read("state,next_state,probability,reward,terminated\na,a,.5,1,no\na,,.5,3,TRUE")
    assert valiter.evaluate(mdp, gamma=1).values == pytest.approx([4])
    mdp = read(CLEAN, terminal="worn", start="good=1/4,worn=75%")
    assert values(mdp, 1) == pytest.approx({"good": 40, "worn": 0})
    assert list(mdp.start) == [0.25, 0.75]
    with pytest.raises(ValueError, match="did you mean 'worn'"):
        read(CLEAN, terminal="worm")


def test_other_columns_can_be_mapped(read):
    text = CLEAN.replace(HEADER, "Von,Tat,Nach,Chance,Euro\n")
    columns = dict(state="Von", action="Tat", next_state="Nach", probability="Chance", cost="Euro")
    mdp = read(text, columns=columns)
    assert mdp.minimize and list(values(mdp).values()) == pytest.approx(VALUES)


@pytest.mark.parametrize("column", ["idoutcome", "scenario"])
def test_stacked_models_are_never_merged(read, column):
    stacked = pd.concat([frame().assign(**{column: 0}, reward=0), frame().assign(**{column: 1})])
    with pytest.raises(ValueError, match=f"select={{'{column}': "):
        read(stacked.to_csv(index=False))
    chosen = read(stacked.to_csv(index=False), select={column: 1})
    assert list(values(chosen).values()) == pytest.approx(VALUES)
    assert values(valiter.MDP.from_table(stacked, select={column: 1})) == values(chosen)
    with pytest.raises(ValueError, match="no row has"):
        read(stacked.to_csv(index=False), select={column: 2})


def test_a_second_file_of_rewards(read, tmp_path):
    transitions = "stateFrom,action,stateTo,probability\n0,0,0,0.75\n0,0,1,0.25\n1,1,0,1\n"
    rewards = tmp_path / "rewards.csv"
    rewards.write_text("stateFrom,action,reward\n1,1,-1500.5\n0,0,10\n")
    assert list(values(read(transitions, reward_file=rewards)).values()) == pytest.approx(VALUES)
    rewards.write_text("stateFrom,action,reward\n0,1,3\n")
    with pytest.raises(ValueError, match="line 2: .* no transitions"):
        read(transitions, reward_file=rewards)
    for rows, cause in [("", "no rows"), ("0,0,nan", "rewards.csv: line 2: the reward is NaN")]:
        rewards.write_text(f"stateFrom,action,reward\n{rows}")
        with pytest.raises(ValueError, match=cause):
            read(transitions, reward_file=rewards)


FRAMES = {
    "pandas": frame,
    "objects": lambda: frame().astype(object),
    "categories": lambda: frame().astype({"state": "category", "action": "category"}),
    "indexed": lambda: frame().set_index(["state", "action"]),
    "empty row": lambda: frame().reindex(range(4)),
    "nullable": lambda: frame().convert_dtypes(),
    "text numbers": lambda: frame().assign(probability=["75%", "1/4", "1"]),
    "polars": lambda: pl.from_pandas(frame()),
    "lazy categories": lambda: pl.from_pandas(frame()).cast({"state": pl.Categorical}).lazy(),
    "arrow": lambda: pa.Table.from_pandas(frame()),
    "arrow slices": lambda: pa.concat_tables([pa.Table.from_pandas(frame())] * 2).slice(3),
    "arrow categories": lambda: pa.Table.from_pandas(frame().astype({"state": "category"})),
    "polars categories in arrow": lambda: (
        pl.from_pandas(frame())
        .cast({"state": pl.Categorical})
        .to_arrow(compat_level=pl.CompatLevel.newest())
    ),
    "unused Int128": lambda: pl.from_pandas(frame()).with_columns(index=pl.lit(2**100, pl.Int128)),
    "index and column": lambda: (
        frame().set_index("state", drop=False).set_index("action", append=True)
    ),
    "series in two orders": lambda: dict(frame().items()) | {"reward": frame().reward[::-1]},
    "lists": lambda: frame().to_dict("list"),
    "arrays": lambda: {name: np.array(list(column)) for name, column in frame().items()},
}


@pytest.mark.parametrize("kind", FRAMES)
def test_data_frames(kind):
    assert list(values(valiter.MDP.from_table(FRAMES[kind]())).values()) == pytest.approx(VALUES)


def test_faults_in_a_data_frame_name_the_row():
    with pytest.raises(ValueError, match="row 2: next_state is empty"):
        valiter.MDP.from_table(frame().assign(next_state=["good", None, "good"]))
    with pytest.raises(ValueError, match="has 3 rows, but 'reward' has 1"):
        valiter.MDP.from_table(frame().to_dict("list") | {"reward": [1]})


@pytest.mark.parametrize("states", [3, 40, 6000])
def test_neither_order_nor_names_change_a_value(read, states):
    """The largest spans many blocks and threads, with quotes and newlines across their borders."""
    rng = np.random.default_rng(states)
    pairs = np.arange(3 * states).repeat(4)
    successors, chances = rng.integers(states, size=len(pairs)), rng.dirichlet([1] * 4, 3 * states)
    rewards = rng.normal(size=len(pairs))
    P = sparse.coo_matrix((chances.ravel(), (pairs, successors)), shape=(3 * states, states))
    means = np.bincount(pairs, chances.ravel() * rewards)
    expected = values(valiter.MDP.from_pairs(P, means, *divmod(np.arange(3 * states), 3)), 0.9)

    forms = ["s{}", "состояние {}", '({}, "x")', "two\nlines {}", '{}" pipe', "a" * 300 + "{}"]
    names = np.array([random.Random(state).choice(forms).format(state) for state in range(states)])
    columns = [names[pairs // 3], pairs % 3, names[successors], chances.ravel(), rewards]
    table = pd.DataFrame(dict(zip(HEADER.strip().split(","), columns, strict=True)))
    for rows in (table, table.sample(frac=1, random_state=0)):
        for mdp in (read(rows.to_csv(index=False)), valiter.MDP.from_table(rows)):
            assert mdp.states == list(rows.state.unique())
            found = values(mdp, 0.9)
            np.testing.assert_allclose([found[n] for n in names], [*expected.values()], atol=2e-9)


def test_a_fault_deep_in_a_large_file_has_its_line(read):
    rows = [f"s{n},a,s{n},1,0" for n in range(100_000)]
    rows[70_000] = "s70000,a,s0,0.5,0"
    with pytest.raises(ValueError, match="line 70002: state 's70000'"):
        read(HEADER + "\n".join(rows))


@pytest.mark.parametrize("ending", ["csv", "tsv", "npz"])
@pytest.mark.parametrize("name", ["taxi", "grid", "student", "gambler", "blackjack", "car-rental"])
def test_every_model_survives_saving(tmp_path, name, ending):
    mdp = valiter.model(name, **({"cars": 4} if name == "car-rental" else {}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", valiter.ModelNote)
        mdp.save(tmp_path / f"model.{ending}")
        again = valiter.read(tmp_path / f"model.{ending}")
    assert values(again) == pytest.approx(values(mdp), abs=2e-9)
    if ending == "npz":
        assert (again.states, again.actions, again.gamma) == (mdp.states, mdp.actions, mdp.gamma)
        assert list(again.start) == list(mdp.start)


@pytest.mark.parametrize(
    "row",
    ["# worn,sell,good,1,7", "#worn,sell,good,1,7", '# "worn",sell,sold,1,7', "## new,a,b,1,?"],
)
def test_a_row_may_be_commented_out(read, row):
    text = CLEAN + row
    table = pd.read_csv(io.StringIO(text))
    for mdp in (read(text), valiter.MDP.from_table(table), read(table.iloc[:, ::-1].to_csv())):
        assert list(values(mdp).values()) == pytest.approx(VALUES)
    assert read(frame().to_csv() + "#3,worn,sell,good,1,7").actions == ["run", "fix"]


@pytest.mark.parametrize("names", [["#1", "#2"], ["# of jobs: 0", "# of jobs: 1"], ["#start", "a"]])
def test_a_label_may_start_as_a_remark_does(read, tmp_path, names):
    mdp = read(HEADER + "{0},go,{1},1,1\n{1},go,{1},1,2\n# {1},stay,{1},1,9".format(*names))
    mdp.save(tmp_path / "saved.csv")
    for copy in (mdp, valiter.read(tmp_path / "saved.csv")):
        assert values(copy) == pytest.approx(dict(zip(names, [3, 4], strict=True)))


@pytest.mark.parametrize("rows", ["#s0,b,s0,1,0", "s0,b,# x,1,0\n# x,a,s0,1,5"])
def test_a_doubtful_remark_deep_in_a_file_is_refused(read, rows):
    with pytest.raises(ValueError, match="the state '#"):
        read(HEADER + "".join(f"s{n},a,s{n},1,0\n" for n in range(30_000)) + rows)


@pytest.mark.parametrize(
    "separator, chance, sums, expected",
    [
        (";", "1", ["$1,200", "$900"], None),
        (",", "1.0", ["1.200 €", "900 €"], None),
        (";", "1.0", ["$1,200", "$900"], 1200),
        (";", "1,0", ["1.200 €", "900 €"], 1200),
        (";", "1", ["1,659 €", "0,50 €"], 1.659),
    ],
)
def test_only_money_shows_that_money_has_three_decimals(read, separator, chance, sums, expected):
    rows = [HEADER.split(","), *(["a", name, "a", chance, name + "\n"] for name in sums)]
    text = "".join(map(separator.join, rows))
    if expected is None:
        with pytest.raises(ValueError, match="line 2: .*decimals or thousands"):
            read(text)
    else:
        assert values(read(text), 0) == pytest.approx({"a": expected})


@pytest.mark.parametrize("column, cells", [("reward", [1, None, 2]), ("action", ["a", None, "b"])])
def test_a_missing_cell_is_never_filled(column, cells):
    masked = np.ma.array([cell or cells[0] for cell in cells], mask=[0, 1, 0])
    encoded = pa.array(cells).dictionary_encode()
    for gappy in (masked, list(masked), encoded, pa.chunked_array([encoded[:1], encoded[1:]])):
        with pytest.raises(ValueError, match="row 2: .*(empty|NaN)"):
            valiter.MDP.from_table(frame().to_dict("list") | {column: gappy})


@pytest.mark.parametrize("kind", [lambda it: pd.Series(it, dtype="Int64"), pl.Series, pa.array])
def test_large_integers_stay_apart_beside_a_gap(kind):
    states = [2**60, 2**60 + 1]
    columns = dict(state=states, next_state=kind([states[1], None]), terminated=[False, True])
    mdp = valiter.MDP.from_table(columns | dict(probability=[1, 1], reward=[1, 2]))
    assert list(values(mdp).values()) == pytest.approx([2, 2])


@pytest.mark.parametrize("last", ["é😀", "x" * 1000, 7, np.str_("n")])
@pytest.mark.parametrize("kind", [dict, lambda columns: pd.DataFrame(columns, dtype=object)])
def test_labels_that_are_python_objects_are_read_whatever_their_kind(last, kind):
    ring = {"state": ["a", " b ", last], "next_state": ["b", last, "a"], "action": ["go"] * 3}
    mdp = valiter.MDP.from_table(kind(ring | {"probability": [1.0] * 3, "reward": [7.0, 0.0, 0.0]}))
    best = valiter.solve(mdp, 0.5)
    assert [best.value(it) for it in ("a", "b", str(last))] == pytest.approx([8, 2, 4])
