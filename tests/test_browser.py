"""Reports in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from test_reports import DIVERGING
from test_results import command as printed_by
from test_studies import LAKE, MACHINE, command, sweep

import valiter

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs chromium on the PATH")

COUNT = """(canvas, colour) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    count += [...colour, 255].every((level, part) => Math.abs(data[at + part] - level) < 45);
  }
  return count;
}"""
# Notes what is written on a canvas since it was last cleared, and where.
SPY = """
const { fillText, fillRect } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillRect = function (x, y, ...rest) {
  if (x === 0 && y === 0) this.canvas.written = [];
  fillRect.call(this, x, y, ...rest);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
  this.canvas.written?.push([text, x / this.canvas.width, y / this.canvas.height]);
  fillText.call(this, text, x, y, ...rest);
};
"""
ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent).join('\\t'))"
HEADER = "state,action,next_state,probability,reward\n"
BLUE, RED = [0, 114, 178], [213, 94, 0]
DESK, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ^NOTFOUND"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=offline)


@pytest.fixture
def show(browser):
    """Opens a file, which must ask for nothing else and cause no error."""
    page, faults = browser.new_page(), []
    page.add_init_script(SPY)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda it: it.is_navigation_request() or faults.append(it.url))
    yield lambda path, size=DESK: page.set_viewport_size(size) or page.goto(path.as_uri()) and page
    page.close()
    assert not faults


def solved(show, folder, *words, size=DESK):
    assert command("solve", *words, "--report", "page.html", cwd=folder)[0] == 0
    return show(folder / "page.html", size)


def cells(canvas, rows, columns):
    """The number and the arrows that each cell of a map shows."""
    numbers, arrows = {}, [[] for _ in range(rows * columns)]
    for text, x, y in canvas.evaluate("canvas => canvas.written"):
        cell = int(y * rows) * columns + int(x * columns)
        if text in "↑→↓←":
            arrows[cell].append("↑→↓←".index(text))
        elif not text.isalpha():
            numbers[cell] = float(text)
    return [numbers[cell] for cell in range(rows * columns)], arrows


def test_a_curve_of_one_point_is_seen(show, tmp_path):
    sweep(LAKE | {"algorithms": "sarsa", "eval_every": 5000}, tmp_path)
    valiter.report(tmp_path, out=tmp_path / "report.html")
    chart = show(tmp_path / "report.html").locator(".uplot", has_text="value error against steps")
    assert chart.locator("canvas").evaluate(COUNT, BLUE) > 5


def test_a_click_hides_a_curve_and_a_drag_zooms(show, tmp_path):
    sweep(LAKE | {"seeds": 4, "eval_every": 50}, tmp_path)
    valiter.report(tmp_path, out=tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    chart = page.locator(".uplot", has_text="value error against steps")

    def drawn():
        page.evaluate("new Promise(requestAnimationFrame)")
        return [chart.locator("canvas").evaluate(COUNT, colour) > 50 for colour in (BLUE, RED)]

    def steps_at_the_left():
        chart.locator(".u-over").hover(position={"x": 2, "y": 50})
        drawn()
        return int(chart.locator(".u-value").first.inner_text().replace(",", ""))

    assert drawn() == [True, True]
    page.locator("tr.switch").first.click()
    assert drawn() == [False, True]
    page.locator("tr.switch").first.click()
    assert drawn() == [True, True]

    assert steps_at_the_left() < 500
    plot = chart.locator(".u-over")
    width = plot.bounding_box()["width"]
    start, end = ({"x": share * width, "y": 50} for share in (0.5, 0.9))
    plot.drag_to(plot, source_position=start, target_position=end, steps=4)
    assert 2300 < steps_at_the_left() < 2900
    plot.dblclick()
    assert steps_at_the_left() < 500


def test_the_slider_shows_each_sweep_with_every_tied_arrow(show, tmp_path):
    mdp, page = valiter.model("frozen-lake"), solved(show, tmp_path, "frozen-lake", "--gamma", 0.9)
    best, canvas = valiter.solve(mdp, 0.9), page.locator(".maps canvas")
    values, arrows = cells(canvas, 4, 4)
    np.testing.assert_allclose(values, best.values, rtol=6e-3)
    assert arrows == best.tied_actions and max(map(len, arrows)) == 2
    page.get_by_role("slider").press("Home")
    for count in (1, 2, 3):
        expect(page.get_by_text(f"After sweep {count};")).to_be_visible()
        early, (values, arrows) = valiter.solve(mdp, 0.9, horizon=count), cells(canvas, 4, 4)
        np.testing.assert_allclose(values, early.values[0], rtol=6e-3)
        assert arrows == early.tied_actions[0]
        page.get_by_role("slider").press("ArrowRight")


def test_a_large_map_has_a_close_up_and_its_table_has_pages_and_a_search(show, tmp_path):
    rows = ["." * 40] * 39 + ["." * 39 + "G"]
    page = solved(show, tmp_path, "grid:map=S" + "/".join(rows)[1:], "--gamma", 1)
    whole, close = page.locator(".maps canvas").all()
    assert cells(close, 12, 12)[0][0] == -78
    box = whole.bounding_box()
    whole.click(position={"x": box["width"] - 2, "y": box["height"] / 2})
    assert cells(close, 12, 12)[0][0] == -(11 + 25)

    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("51 to 100 of 1600")).to_be_visible()
    name = str(valiter.model("grid", map="S" + "/".join(rows)[1:]).states[1598])
    page.get_by_placeholder("Find a state").fill(name)
    expect(page.locator(".scrolls tr").last).to_contain_text(f"{name}right-1")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()


def rows_of(page):
    return [row.split("\t") for row in page.locator(".scrolls tr").evaluate_all(ROWS)[1:]]


def test_every_stage_of_a_horizon_can_be_found(show, tmp_path):
    page = solved(show, tmp_path, MACHINE, "--horizon", 30)
    mdp = valiter.read(MACHINE)
    best = valiter.solve(mdp, horizon=30)
    for stage in (0, 17, 29):
        page.get_by_label("Stage (0 to 29)").fill(str(stage))
        states, actions, values, *_ = zip(*rows_of(page), strict=True)
        assert list(actions) == [best.action(state, stage) for state in states]
        np.testing.assert_allclose(np.array(values, float), best.values[stage], atol=0.01)
    page.get_by_label("All stages").check()
    expect(page.get_by_text("1 to 50 of 180")).to_be_visible()
    page.get_by_placeholder("Find a state").fill("worn")
    plan = [[str(stage), "worn", best.action("worn", stage)] for stage in range(30)]
    assert [row[:3] for row in rows_of(page)] == plan and plan[0][2] != plan[-1][2]


def test_a_search_puts_the_exact_match_first_or_alone(show, tmp_path):
    rows = [f"{state},go,{state},1,1\n" for state in range(200, 0, -1)]
    (tmp_path / "m.csv").write_text(
        HEADER + "".join(f"s{row}".replace(",go,", ",go,s") for row in rows)
    )
    page = solved(show, tmp_path, "m.csv", "--gamma", 0.5)
    page.get_by_placeholder("Find a state").fill("S1")
    assert rows_of(page)[0][0] == "s1" and len(rows_of(page)) == 50
    page.get_by_label("Exact match").check()
    assert [row[0] for row in rows_of(page)] == ["s1"]


def test_the_page_has_the_digits_of_the_terminal(show, tmp_path):
    rewards = {"dear": (300_000.25, 104_034.43), "risk": (8.6e-11, 0), "ruin": (-1e20, -2e20)}
    rows = [f"{s},{a},end,1,{r}\n" for s in rewards for a, r in zip("ab", rewards[s], strict=True)]
    (tmp_path / "m.csv").write_text(HEADER + "".join(rows))
    page = solved(show, tmp_path, "m.csv", "--gamma", 0.9, "--start", "dear")
    assert [[cell for cell in row if cell] for row in rows_of(page)][:3] == [
        ["dear", "a", "300000.25", "b", "195965.82"],
        ["risk", "a", "8.6e-11", "b", "8.6e-11"],
        ["ruin", "a", "-1e20", "b", "1e20"],
    ]
    printed = printed_by("solve", tmp_path / "m.csv", "--gamma", 0.9).splitlines()
    assert [line.split() for line in printed[1:5]] == [" ".join(it).split() for it in rows_of(page)]
    expect(page.get_by_text(printed[-1])).to_be_visible()


def test_on_a_phone_long_labels_leave_the_action_in_sight(show, tmp_path):
    state, name = "s" * 200, "m" * 120 + ".csv"
    (tmp_path / name).write_text(f"{HEADER}{state},{'a' * 200},{state},1,1\n")
    page = solved(show, tmp_path, name, "--horizon", 3, size=PHONE)
    assert fits(page, page.get_by_role("cell", name="aaa"))


@pytest.mark.parametrize(
    ("side", "size"), [(29, DESK), (30, DESK), (32, DESK), (33, DESK), (20, PHONE)]
)
def test_a_map_of_any_size_shows_arrows_that_can_be_read(side, size, show, tmp_path):
    rows = "/".join(["." * side] * side)
    page = solved(show, tmp_path, f"grid:map=S{rows[1:-1]}G", "--gamma", 1, size=size)
    canvas = page.locator(".maps canvas").last
    places = {y for text, _, y in canvas.evaluate("it => it.written") if text == "→"}
    assert places and canvas.bounding_box()["height"] / len(places) >= 20
    assert fits(page, canvas)


def test_failed_and_missing_runs_are_shown_with_their_causes(show, tmp_path):
    with pytest.warns(UserWarning, match="diverged"):
        shutil.rmtree(sweep(DIVERGING, tmp_path).folder[0])
    valiter.report(tmp_path, out=tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    expect(page.get_by_text("4 planned, 1 finished, 2 failed, 1 not started")).to_be_visible()
    good, bad = page.locator("tr.switch").all()
    expect(good).to_contain_text("1 not started, too few seeds1 of 2")
    expect(bad).to_have_text("sarsa learning_rate=50.02 failed0 of 2")
    expect(page.get_by_text("learning_rate=50.0, seed 1: learning diverged")).to_be_visible()
    expect(page.get_by_text("scores the policy that each run returned")).to_be_visible()


def fits(page, locator):
    box, width = locator.bounding_box(), page.viewport_size["width"]
    spills = page.evaluate("document.documentElement.scrollWidth") > width
    return box["x"] + box["width"] <= width and not spills


def test_many_groups_keep_their_legend_even_on_a_phone(show, tmp_path):
    rates = [rate / 100 for rate in range(1, 9)] + [50]
    with pytest.warns(UserWarning, match="diverged"):
        sweep(LAKE | {"environment": "forest", "grid": {"learning_rate": rates}}, tmp_path)
    valiter.report(tmp_path, out=tmp_path / "report.html")
    page = show(tmp_path / "report.html", PHONE)
    chart = page.locator(".uplot").first
    lines = chart.locator(".u-series:visible path").evaluate_all(
        "all => all.map(it => it.outerHTML)"
    )
    assert len(set(lines)) == 18
    first_figure = page.locator("tr.switch").first.locator("td").nth(2)
    assert all(fits(page, part) for part in (chart, first_figure, page.locator(".failures")))


def test_the_names_of_runs_stay_text(show, tmp_path):
    model = tmp_path / "<" / "script><img src=x onerror=alert(1)><!--.csv"
    model.parent.mkdir()
    shutil.copy(MACHINE, model)
    sweep(LAKE | {"environment": [model, "cliff"], "seeds": 4}, tmp_path / "runs")
    valiter.report(tmp_path / "runs", out=tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    assert (page.locator("canvas").count(), page.locator("img").count()) == (16, 0)
    assert page.locator("h2").all_inner_texts() == [str(model), "cliff"]


@pytest.mark.parametrize("words", [["--horizon", 3], ["--criterion", "average"], ["--gamma", 1]])
def test_a_solved_models_labels_stay_text_under_every_criterion(words, show, tmp_path):
    rows = "state,action,next_state,probability,reward\n<b>,</script><i>,<b>,1,1\n<b>,go,end,1,0\n"
    (tmp_path / "m.csv").write_text(rows)
    page = solved(show, tmp_path, "m.csv", *words)
    assert page.locator("td").all_inner_texts()[:2] == ["<b>", "</script><i>"]
    assert page.locator("b, i").count() == 0
    assert command("solve", "m.csv", *words, "--report", "m.csv", cwd=tmp_path)[0] == 2


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_policy_map_follows_its_controls(show, tmp_path, is_stored):
    def step(x, y, z, move):
        return {"reward": move == (x + 2 * y + (z == "<b>")) % 3}

    states = {"x": range(4), "y": range(5), "z": ["a", "<b>"]}
    model = valiter.MDP.from_rules(step, states, {"move": range(3)}, gamma=0.5)
    valiter.solve(valiter.MDP(model._native) if is_stored else model).save(tmp_path / "page.html")
    page = show(tmp_path / "page.html")
    page.get_by_label("across").select_option("y")
    page.get_by_label("up").select_option("x")
    page.get_by_label("z = a").fill("1")
    # The map is 520 by 400 pixels, 60 from the left.
    page.locator("canvas.plane").hover(position={"x": 60 + 520 * 4.5 / 5, "y": 400 * 1.5 / 4})
    expect(page.get_by_text(f"y = 4, x = 2: {'action' if is_stored else 'move'} 2")).to_be_visible()
    expect(page.get_by_text("z = <b>")).to_be_visible()
    assert page.locator("canvas.plane").evaluate(COUNT, RED) > 50_000


VAN = MACHINE.with_name("van.csv")


def test_the_sensitivity_page_has_each_corner_and_each_change(show, tmp_path):
    found = valiter.sensitivity(valiter.read(VAN, start="new"), "downtime", 0, 2000, gamma=0.9)
    found.save(tmp_path / "page.html")
    page = show(tmp_path / "page.html", PHONE)
    first, change = rows_of(page)
    assert float(first[0]) == 0 and change[1:4] == ["used", "keep", "replace"]
    assert [float(change[0])] == pytest.approx(found.breakpoints, abs=1e-3)
    chart = page.get_by_role("figure")
    assert fits(page, chart)
    for corner in sorted(set(zip(found.totals, found.values, strict=True))):
        chart.press("ArrowRight")
        assert reading(chart) == pytest.approx(corner, rel=1e-3)


def reading(chart):
    return [float(it.replace(",", "")) for it in chart.locator(".u-value").all_inner_texts()]


def test_the_trace_is_read_and_zoomed_by_keyboard(show, tmp_path):
    mdp = valiter.read(MACHINE, start="new")
    trace = valiter.solve(mdp, 0.95).trace(50)
    page = solved(show, tmp_path, MACHINE, "--gamma", 0.95, "--start", "new")
    chart = page.get_by_role("figure", name="against step")
    states = [mdp.index(name) for name in chart.locator(".u-label").all_inner_texts()[1:]]
    assert sorted(states) == np.flatnonzero(trace.any(axis=0)).tolist()
    for key, step in [("ArrowRight", 0), ("ArrowRight", 1), ("ArrowUp", 11), ("ArrowLeft", 10)]:
        chart.press(key)
        assert reading(chart) == pytest.approx([step, *trace[step, states]], abs=1e-4)
    for key in ["+", *["ArrowUp"] * 5]:
        chart.press(key)
    assert reading(chart)[0] == 30


def test_maps_and_rows_answer_the_keyboard(show, tmp_path):
    page = solved(
        show, tmp_path, "grid:map=S" + "/".join(["." * 40] * 40)[1:-1] + "G", "--gamma", 1
    )
    whole, close = page.locator(".maps canvas").all()
    whole.press("ArrowRight")
    whole.press("ArrowDown")
    assert cells(close, 12, 12)[0][0] == -76

    sweep(LAKE, tmp_path / "runs")
    valiter.report(tmp_path / "runs", out=tmp_path / "report.html")
    page = show(tmp_path / "report.html")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("tr.hidden")).to_have_count(1)


def test_the_policy_map_can_be_read_on_a_phone_in_the_dark_by_keyboard(show, tmp_path):
    def step(x, y, move):
        return {"reward": move == (x + 2 * y) % 3}

    model = valiter.MDP.from_rules(step, {"x": range(4), "y": range(5)}, {"move": range(3)})
    valiter.solve(model, 0.5).save(tmp_path / "page.html")
    page, light = show(tmp_path / "page.html", PHONE), [228] * 3
    canvas = page.get_by_role("img", name="Policy map")
    # It is not scaled down, so neither is its text.
    assert fits(page, canvas) and canvas.evaluate("it => it.width == it.clientWidth")
    assert canvas.evaluate(COUNT, light) == 0
    page.emulate_media(color_scheme="dark")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert canvas.evaluate(COUNT, light) > 20
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    for key in ("ArrowRight", "ArrowRight", "ArrowUp", "ArrowUp"):
        canvas.press(key)
    expect(page.get_by_text("x = 1, y = 2: move 2")).to_be_visible()
