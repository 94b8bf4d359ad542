const { decisions, progress, map, worth, horizon } = DATA;
// The least side of a cell that has arrows, in pixels.
const LEGIBLE = 18;
const cellSize = (rows, columns) => Math.min(96, Math.max(1, Math.floor(580 / Math.max(rows, columns))));

function drawCells(canvas, frame, [top, left, rows, columns], range) {
  const [size, [low, high]] = [cellSize(rows, columns), range.map(parseFloat)];
  [canvas.width, canvas.height] = [columns * size, rows * size];
  const pen = canvas.getContext("2d");
  Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
  // Up, right, down, left and stay, in the order of a grid's actions, each with its place in the cell.
  const marks = [["↑", 0, -1], ["→", 1, 0], ["↓", 0, 1], ["←", -1, 0], ["○", 1, 1]];
  const shades = Array.from({ length: 101 }, (_, at) => `hsl(205 70% ${97 - 0.45 * at}%)`);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const cell = (top + row) * map.columns + left + column;
      const [value, letter] = [frame.values[cell], map.letters[cell]];
      const blocked = "#C".includes(letter);
      const shade = shades[Math.round((100 * (parseFloat(value) - low)) / (high - low || 1))];
      pen.fillStyle = blocked ? "#444" : (shade ?? "#f6d3c0");
      const gap = size >= LEGIBLE ? 1 : 0;
      pen.fillRect(column * size, row * size, size - gap, size - gap);
      if (blocked || !gap) continue;
      const write = (text, x, y, scale) => {
        pen.font = `${scale * size}px system-ui, sans-serif`;
        pen.fillText(text, (column + 0.5 + 0.37 * x) * size, (row + 0.5 + 0.34 * y) * size, 0.5 * size);
      };
      pen.fillStyle = "#000";
      const [tied, roomy] = [frame.arrows.charCodeAt(cell), size >= 48];
      const [reach, scale] = roomy ? [1, 0.22] : [0.6, 0.5];
      marks.forEach(([mark, x, y], at) => tied & (1 << at) && write(mark, reach * x, reach * y, scale));
      if (roomy) write(`${value}`, 0, 0, 0.17);
      if (!".F".includes(letter)) write(letter, -1, -1, 0.2);
    }
  }
}

function showMap() {
  const { rows, columns, frames } = map;
  add(document.body, "h2", "", "Map");
  const controls = add(document.body, "p", "");
  const slider = add(controls, "input", "");
  Object.assign(slider, { type: "range", ariaLabel: horizon ? "Stages to go" : "Sweep", max: frames.length - 1, hidden: frames.length < 2 });
  slider.value = slider.max;
  const caption = add(controls, "span", "");
  const boxes = add(document.body, "div", "maps");
  const whole = add(boxes, "canvas", "");
  // Cells too small for arrows get a close-up, which follows clicks and keys on the whole map.
  const SIDE = 12;
  const cramped = Math.min(cellSize(rows, columns), boxes.clientWidth / columns) < LEGIBLE + 2;
  const close = cramped ? add(boxes, "canvas", "") : null;
  const view = [0, 0, Math.min(SIDE, rows), Math.min(SIDE, columns)];
  const [extremes, range] = [[Infinity, -Infinity], []];
  for (const { values } of frames) {
    values.forEach((text, cell) => {
      if ("#C".includes(map.letters[cell])) return;
      const value = parseFloat(text);
      if (value < extremes[0]) [extremes[0], range[0]] = [value, text];
      if (value > extremes[1]) [extremes[1], range[1]] = [value, text];
    });
  }
  const drawClose = () => close && drawCells(close, frames[slider.value], view, range);
  slider.oninput = () => {
    const { sweep } = frames[slider.value];
    const left = sweep ?? horizon;
    const when = horizon ? `Stage ${horizon - left}, with ${left} to go` : sweep ? `After sweep ${sweep}` : "The solution";
    caption.textContent =
      ` ${when}; light to dark is ${worth} ${range.join(" to ")}.${close ? " Click the map, or use the arrow keys on it, to move the close-up." : ""}`;
    drawCells(whole, frames[slider.value], [0, 0, rows, columns], range);
    drawClose();
  };
  whole.onclick = ({ offsetX, offsetY }) => {
    const first = (share, all, shown) => clamp(Math.round(share * all - shown / 2), 0, all - shown);
    view[0] = first(offsetY / whole.clientHeight, rows, view[2]);
    view[1] = first(offsetX / whole.clientWidth, columns, view[3]);
    drawClose();
  };
  const move = (right, down) => {
    [view[0], view[1]] = [clamp(view[0] + down, 0, rows - view[2]), clamp(view[1] + right, 0, columns - view[3])];
    drawClose();
  };
  if (close) onKeys(whole, arrowKeys(move));
  Object.assign(whole, { role: "img", ariaLabel: "The values and best actions, which the table below lists" });
  slider.oninput();
}

function showProgress() {
  add(document.body, "h2", "", "Value iteration from zero");
  const lines = [["largest error", progress.errors], ["proven bound", progress.bounds]]
    .map(([label, all]) => [label, all.map((it) => (it > 0 ? it : null))])
    .filter(([, all]) => all.some((it) => it));
  const value = (_, y) => number(y);
  const series = lines.map(([label], at) => ({ label, value, stroke: colour(at), width: 2 }));
  const ticks = (_, all) => all.map(number);
  const options = {
    scales: { x: { time: false }, y: { distr: 3 } },
    axes: [{ label: "sweep" }, { values: ticks, size: 80, grid: { show: false } }],
    series: [{ label: "sweep" }, ...series],
  };
  const sweeps = progress.errors.map((_, at) => at + 1);
  plot(add(document.body, "div", ""), options, [sweeps, ...lines.map(([, all]) => all)]);
}

function showTrace({ lines, caveat }) {
  add(document.body, "h2", "", "Where the policy leads");
  const guide = "The chance of each state at each step from the start. An episode that has ended stays where it ended";
  add(document.body, "p", "guide", `${guide}${caveat ? `; ${caveat}` : ""}.`);
  const value = (_, y) => number(y);
  const options = {
    scales: { x: { time: false }, y: { range: [0, 1] } },
    axes: [{ label: "step", incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500] }, {}],
    series: [{ label: "step" }, ...lines.map(([label], at) => ({ label, value, stroke: colour(at), width: 2 }))],
  };
  plot(add(document.body, "div", ""), options, [[...lines[0][1].keys()], ...lines.map(([, chances]) => chances)]);
}

// A checkbox or a field, with its name.
function field(parent, name, properties) {
  const box = add(parent, "label", "", `${name} `);
  return Object.assign(add(box, "input", ""), properties);
}

function showDecisions() {
  const [PAGE, FIND] = [50, "Find a state or action"];
  const { states, actions, policy, figures, ties, tied, next, draws } = decisions;
  const size = policy.length / figures.length;
  const state = (at) => states?.[at] ?? `${at}`;
  const action = (at) => (at < 0 ? "" : (actions?.[at] ?? `${at}`));
  const lines = [];
  const texts = (stage, at) => (lines[stage] ??= figures[stage].split("\n"))[at].split(",");

  add(document.body, "h2", "", "Decisions");
  if (figures.length < horizon) {
    const limit = `This page has room for the first ${figures.length} of the ${horizon} stages`;
    add(document.body, "p", "", `${limit}. A table written with --out holds all.`);
  }
  const controls = add(document.body, "p", "controls");
  const search = Object.assign(add(controls, "input", ""), { placeholder: FIND, ariaLabel: FIND });
  const whole = field(controls, "Exact match", { type: "checkbox" });
  const last = figures.length - 1;
  const stage = horizon && field(controls, `Stage (0 to ${last})`, { type: "number", min: 0, max: last, value: 0 });
  const every = horizon && field(controls, "All stages", { type: "checkbox" });
  const pages = add(document.body, "p", "controls");
  const [back, on] = ["Previous", "Next"].map((name) => add(pages, "button", "", name));
  const [count, box] = [add(pages, "span", ""), add(document.body, "div", "")];

  let [found, first] = [[], 0];
  const show = (from) => {
    const [staged, average, logged] = [every?.checked, worth === "bias", DATA.uncertainty?.length > 0];
    const header = [staged && "stage", "state", "action", logged && "observations", logged && "chance best", average && "gain", worth];
    box.replaceChildren();
    const rows = table(box, [...header.filter(Boolean), "tied actions", "next best", "would lose"]);
    const shown = found.slice((first = from), from + PAGE);
    for (const at of shown) {
      const [row, itsStage] = [add(rows, "tr", ""), Math.floor(at / size)];
      const [gain, value, margin, seen, chance] = texts(itsStage, at % size);
      if (staged) add(row, "td", "figure", `${itsStage}`);
      label(row, state(at % size));
      label(row, policy[at] < 0 ? "(terminal)" : (draws[at] ?? action(policy[at])));
      if (logged) [seen, chance].forEach((text) => add(row, "td", "figure", text));
      if (average) add(row, "td", "figure", gain);
      add(row, "td", "figure", value);
      label(row, draws[at] ? "" : ties[tied[at]].map(action).join(" | "));
      label(row, action(next[at]));
      add(row, "td", "figure", margin);
    }
    [...(rows.rows[1]?.cells ?? [])].forEach((cell, at) => (rows.rows[0].cells[at].className = cell.className));
    count.textContent = `${from + Math.min(1, shown.length)} to ${from + shown.length} of ${found.length}`;
    [back.disabled, on.disabled] = [from === 0, from + PAGE >= found.length];
  };
  [back.onclick, on.onclick] = [() => show(first - PAGE), () => show(first + PAGE)];

  controls.oninput = () => {
    const wanted = search.value.toLowerCase();
    const chosen = clamp(Math.floor(stage?.value ?? 0), 0, last);
    const [from, to] = every?.checked ? [0, policy.length] : [chosen * size, (chosen + 1) * size];
    if (stage) stage.disabled = every.checked;
    // The states of that very name come first, then those with that very action.
    const [named, acting, others] = [[], [], []];
    for (let at = from; at < to; at++) {
      const [name, choice] = wanted ? [state(at % size).toLowerCase(), action(policy[at]).toLowerCase()] : ["", ""];
      if (name === wanted) named.push(at);
      else if (choice === wanted) acting.push(at);
      else if (!whole.checked && (name.includes(wanted) || choice.includes(wanted))) others.push(at);
    }
    found = named.concat(acting, others);
    show(0);
  };
  controls.oninput();
}

heading(DATA.name);
const accuracy = DATA.accuracy ? ` ${DATA.accuracy.replace("every", "Every")}.` : "";
const sentence = (line) => add(document.body, "p", "", `${line[0].toUpperCase()}${line.slice(1)}.`);
DATA.uncertainty?.forEach(sentence);
const counted = DATA.uncertainty?.length ? ", as counted," : "";
const start = `The ${worth === "bias" ? "gain" : worth} from the start${counted} is ${DATA.start}.`;
add(document.body, "p", "", `Criterion: ${DATA.criterion}. ${start}${accuracy}`);
DATA.figures.forEach(sentence);
DATA.notes.forEach((note) => add(document.body, "p", "", `Note: ${note}`));
if (map) showMap();
if (DATA.plane) showPlane(DATA.plane);
showDecisions();
if (DATA.trace) showTrace(DATA.trace);
if (progress?.errors.some((error) => error > 0)) showProgress();
