"""Workbooks, Parquet, and the explicit files of PRISM and Storm."""

import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from test_results import MACHINE, RISKY, command

import valiter

pytestmark = pytest.mark.filterwarnings("ignore::valiter.ModelNote")

STATES = ["new", "used", "old"]
KEEP = pd.DataFrame([[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]], STATES, STATES)
REPLACE = pd.DataFrame({"old": [0, None, 0], "new": [1, None, 1]}, ["old", "new", "used"])
COSTS = pd.DataFrame({"replace": [None, 9000, 11000], "keep": [500, 1500, 4000]}, STATES)
# Keep when new or used, and replace when old.
BEST = np.array([[0.6, 0.4, 0], [0, 0.7, 0.3], [1, 0, 0]])
VALUES = np.linalg.solve(np.eye(3) - 0.9 * BEST, [500, 1500, 11000])


def workbook(path, sheets, **options):
    with pd.ExcelWriter(str(path)) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, **options)
    return path


def values(mdp):
    best = valiter.solve(mdp, gamma=0.9)
    return [best.value(state) for state in sorted(mdp.states)]


@pytest.mark.parametrize("ending", ["xlsx", "ods"])
@pytest.mark.parametrize("place", [{}, {"startrow": 3, "startcol": 2}])
def test_a_sheet_for_each_action_and_one_of_costs(tmp_path, ending, place):
    about = pd.DataFrame({"About": ["Figures from the garage", "Costs in euros"]})
    sheets = {"Read me": about, "keep": KEEP, "replace": REPLACE, "Costs": COSTS}
    mdp = valiter.read(workbook(tmp_path / f"van.{ending}", sheets, **place))
    assert (mdp.states, mdp.actions, mdp.minimize) == (STATES, ["keep", "replace"], True)
    assert mdp.notes == ["these sheets were ignored: 'Read me'"]
    best = valiter.solve(mdp, gamma=0.9)
    assert best.values == pytest.approx(VALUES) and np.isnan(best.q[0, 1])


@pytest.mark.parametrize("ending", ["xlsx", "ods", "parquet", "feather"])
def test_a_table_is_the_same_in_any_container(tmp_path, ending):
    table, path = pd.read_csv(MACHINE), tmp_path / f"machine.{ending}"
    save = {"parquet": table.to_parquet, "feather": table.to_feather}.get(ending, table.to_excel)
    save(str(path))
    assert values(valiter.read(path)) == values(valiter.read(MACHINE))
    found, expected = (command("solve", it, "--gamma", 0.9) for it in (path, MACHINE))
    assert found == expected


def test_a_matrix_in_parquet_keeps_its_index(tmp_path):
    KEEP[::-1].to_parquet(tmp_path / "keep.parquet")
    COSTS[["keep"]].rename(columns={"keep": "cost"}).to_parquet(tmp_path / "costs.parquet")
    mdp = valiter.read(tmp_path / "keep.parquet", reward_file=tmp_path / "costs.parquet")
    assert valiter.evaluate(mdp, gamma=0.9).value("old") == pytest.approx(40_000)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "keep.parquet").read_bytes()[:200])
    assert "cut.parquet" in command("chain", tmp_path / "cut.parquet", status=2)


def test_merged_labels_and_rewards_on_a_second_sheet(tmp_path):
    table = pd.read_csv(MACHINE)
    paid = table.columns[-1]
    sheets = {
        "moves": table.drop(columns=paid).set_index(["state", "action", "next_state"]),
        f"{paid}s": table.set_index(["state", "action", "next_state"])[[paid]],
    }
    assert values(valiter.read(workbook(tmp_path / "a.xlsx", sheets))) == values(
        valiter.read(MACHINE)
    )


def test_no_sheet_is_dropped_or_guessed_at(tmp_path):
    def refused(cause, **sheets):
        with pytest.raises(ValueError, match=cause):
            valiter.read(workbook(tmp_path / "a.xlsx", {"keep": KEEP, **sheets}))

    refused(
        "sheet 'replace':\\s+row 2: the row of 'old' sums to 0.9",
        replace=0.9 * REPLACE[:1],
        costs=COSTS,
    )
    refused(
        "'mend' has numbers for the states", replace=REPLACE, mend=KEEP.add_prefix("x"), costs=COSTS
    )
    refused("'odds' has no state in common", odds=pd.DataFrame([[1, 2], [3, 4]]), costs=COSTS)
    refused("a sheet called 'costs'", replace=REPLACE)
    refused("could each hold the rewards", replace=REPLACE, costs=COSTS, rewards=COSTS)
    table = pd.read_csv(MACHINE)
    refused("each hold a table", one=table, other=table)
    assert valiter.read(tmp_path / "a.xlsx", sheet="other").n_states == table.state.nunique()
    with pytest.raises(ValueError, match="did you mean 'other'"):
        valiter.read(tmp_path / "a.xlsx", sheet="othr")


def test_a_formula_without_its_value_is_not_a_blank(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", {"keep": KEEP}))
    book["keep"]["D2"] = "=1-B2-C2"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="row 2: .* formula"):
        valiter.read(tmp_path / "a.xlsx")


def test_text_that_may_hold_thousands_is_not_taken_for_decimals(tmp_path):
    def cost(*cells):
        log = pd.DataFrame({"state": "a", "next_state": "a", "cost": cells})
        path = workbook(tmp_path / "a.xlsx", {"log": log})
        return valiter.solve(valiter.read(path, format="log"), gamma=0).values[0]

    assert cost(1.125, "0,875") == 1 and cost("1.200", "0,5") == 600.25
    with pytest.raises(ValueError, match="row 3: .* decimals or thousands"):
        cost(900, "1.200")


def test_results_in_a_workbook_keep_labels_as_text(tmp_path):
    labels = [*RISKY, "12", "1e5", "TRUE"]
    count, out = len(labels), tmp_path / "decisions.xlsx"
    P = np.stack([np.eye(count), np.roll(np.eye(count), 1, 1)])
    R = np.arange(2.0 * count).reshape(count, 2) % 5
    mdp = valiter.MDP.from_arrays(P, R, "ass", state_labels=labels, action_labels=["=A1", "007"])
    best = valiter.solve(mdp, gamma=0.5)
    best.save(out)
    header, *rows = openpyxl.load_workbook(out).active.iter_rows()
    assert [cell.value for cell in header][:3] == ["state", "action", "value"]
    assert [row[0].value for row in rows] == labels
    assert {(row[0].data_type, row[1].data_type, row[2].data_type) for row in rows} == {(*"ssn",)}
    assert [row[2].value for row in rows] == best.values.tolist()
    assert valiter.evaluate(mdp, out, gamma=0.5).values == pytest.approx(best.values)


def test_a_small_workbook_that_unpacks_to_much_is_refused(tmp_path):
    def rewritten(path, part, change):
        with zipfile.ZipFile(workbook(path, {"keep": KEEP})) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in parts.items():
                archive.writestr(name, change(contents) if name == part else contents)
        return path

    sheet = "xl/worksheets/sheet1.xml"
    repeats = b'<table:table-row table:number-rows-repeated="1000000"><table:table-cell '
    repeats += b'table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    repeats += b"</table:table-row></table:table>"
    for path in [
        rewritten(tmp_path / "a.xlsx", sheet, lambda xml: xml + b" " * 40_000_000),
        rewritten(
            tmp_path / "a.ods", "content.xml", lambda it: it.replace(b"</table:table>", repeats)
        ),
    ]:
        assert path.stat().st_size < 100_000
        with pytest.raises(ValueError, match="unpacks to more than 32 MB"):
            valiter.read(path)
    book = openpyxl.load_workbook(workbook(tmp_path / "far.xlsx", {"keep": KEEP}))
    book["keep"]["XFD1048576"] = "the end"
    book.save(tmp_path / "far.xlsx")
    assert valiter.read(tmp_path / "far.xlsx").states == STATES


# A message gets through with 0.9 for 3, or with 0.5 for 1, and each try takes one unit of time.
PRISM = {
    "a.tra": "# Transitions (MDP)\n2 3 5\n0 0 0 0.1 loud\n0 0 1 0.9 loud\n0 1 0 1/2 soft\n"
    "0 1 1 1/2 soft\n1 0 1 1\n",
    "a.lab": '# Labels\n0="init" 1="deadlock" 2="sent"\n0: 0\n1: 2\n',
    "a1.srew": '# Reward structure "time"\n# State rewards\n2 1\n0 1\n',
    "a2.trew": '# Reward structure "energy"\n2 3 3\n0 0 0 3\n0 0 1 3\n0 1 0 2\n',
}
ROWS = PRISM | {"a.tra": "2 3 5\n0 0.1:0 0.9:1 loud\n0 0.5:0 0.5:1 soft\n1 1:1\n"}
STORM = {
    "a.tra": "mdp\n0 0 0 0.1\n0 0 1 0.9\n0 1 0 0.5\n0 1 1 0.5\n",
    "a.lab": "#DECLARATION\ninit sent\n#END\n0 init\n1 sent\n",
    "a.time.state.rew": "0 1\n",
    "a.energy.trans.rew": "0 0 0 3\n0 0 1 3\n0 1 0 2\n",
}


def written(folder: Path, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "a.tra"


@pytest.mark.parametrize("files", [PRISM, ROWS, STORM], ids=["PRISM", "rows", "Storm"])
def test_explicit_files(tmp_path, files):
    path = written(tmp_path, files)
    question = ["--terminal", "sent", "--gamma", 1, "--minimize", "--json"]
    for reward, value in [("time", 1 / 0.9), ("energy", 2)]:
        answer = json.loads(command("solve", path, "--reward", reward, *question))
        assert answer["start_value"] == pytest.approx(value)
    assert answer["policy"] == ["1" if files is STORM else "soft", None]
    reached = json.loads(command("solve", path, "--reach", "sent", "--horizon", 1, "--json"))
    assert reached["start_value"] == pytest.approx(0.9)
    assert "pick one with --reward" in command("solve", path, *question, status=2)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"a.tra": PRISM["a.tra"][:-8]}, "is it cut short"),
        ({"a.tra": PRISM["a.tra"].replace("0.9", "0.5")}, "state '0', action 'loud': .* 0.6"),
        ({"a.tra": PRISM["a.tra"].replace("0 0 1 0.9", "0 0 7 0.9")}, "line 4: .* no state 7"),
        ({"a.tra": PRISM["a.tra"].replace("0.9", "[0.8,0.9]")}, "interval"),
        ({"a.tra": "2 3 5 1\n"}, "POMDP"),
        ({"a.tra": "dtmc\n0 4000000000 1\n"}, "only 1 transitions"),
        ({"a.lab": '0="init"\n0: 5\n'}, "a.lab: line 2: the label '5' is not declared"),
        ({"a1.srew": "9 1\n0 1\n"}, "a1.srew: line 1"),
        ({"a2.trew": "2 3 1\n1 0 0 4\n"}, "a2.trew: line 2: the model has no such transition"),
    ],
)
def test_a_fault_in_explicit_files_is_named(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        valiter.read(written(tmp_path, PRISM | change), reward="time")
