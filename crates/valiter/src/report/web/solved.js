const { decisions, progress, map } = DATA;
const worth = DATA.criterion === "average" ? "bias" : DATA.minimize ? "cost" : "value";
const places = Math.min(6, Math.max(0, Math.floor(-Math.log10(DATA.bound))));
// Values come with nine digits.
const kept = (value) => Math.max(0, Math.min(places, 8 - Math.floor(Math.log10(Math.abs(value)))));
const exact = (value) => (typeof value === "number" ? value.toFixed(kept(value)) : number(value));

function drawCells(canvas, frame, [top, left, rows, columns], [low, high]) {
  const size = Math.min(96, Math.max(1, Math.floor(580 / Math.max(rows, columns))));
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
      const shade = shades[Math.round((100 * (value - low)) / (high - low || 1))];
      pen.fillStyle = blocked ? "#444" : (shade ?? "#f6d3c0");
      const gap = size >= 20 ? 1 : 0;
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
      if (roomy) write(typeof value === "number" ? number(+value.toPrecision(3)) : value, 0, 0, 0.17);
      if (!".F".includes(letter)) write(letter, -1, -1, 0.2);
    }
  }
}

function showMap() {
  const { rows, columns, frames } = map;
  add(document.body, "h2", "", "Map");
  const controls = add(document.body, "p", "");
  const slider = add(controls, "input", "");
  Object.assign(slider, { type: "range", max: frames.length - 1, hidden: frames.length < 2 });
  slider.value = slider.max;
  const caption = add(controls, "span", "");
  const boxes = add(document.body, "div", "maps");
  const whole = add(boxes, "canvas", "");
  // Cells too small for arrows get a close-up, which follows clicks on the whole map.
  const SIDE = 12;
  const close = Math.max(rows, columns) > 32 ? add(boxes, "canvas", "") : null;
  const view = [0, 0, Math.min(SIDE, rows), Math.min(SIDE, columns)];
  const range = [Infinity, -Infinity];
  for (const { values } of frames) {
    values.forEach((value, cell) => {
      if (typeof value !== "number" || "#C".includes(map.letters[cell])) return;
      range[0] = Math.min(range[0], value);
      range[1] = Math.max(range[1], value);
    });
  }
  const drawClose = () => close && drawCells(close, frames[slider.value], view, range);
  slider.oninput = () => {
    const { sweep } = frames[slider.value];
    const stage = DATA.horizon ? `${sweep ?? DATA.horizon} steps to go` : `After sweep ${sweep}`;
    caption.textContent =
      ` ${sweep || DATA.horizon ? stage : "The solution"}; light to dark is ${worth} ` +
      `${range.map(number).join(" to ")}.${close ? " Click the map for a close-up." : ""}`;
    drawCells(whole, frames[slider.value], [0, 0, rows, columns], range);
    drawClose();
  };
  whole.onclick = ({ offsetX, offsetY }) => {
    const first = (share, all, shown) => Math.max(0, Math.min(all - shown, Math.round(share * all - shown / 2)));
    view[0] = first(offsetY / whole.clientHeight, rows, view[2]);
    view[1] = first(offsetX / whole.clientWidth, columns, view[3]);
    drawClose();
  };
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

function showDecisions() {
  const PAGE = 50;
  const { states, actions, policy, values, gains, ties, tied, next, costs } = decisions;
  const state = (at) => states?.[at] ?? `${at}`;
  const action = (at) => (at < 0 ? "" : (actions?.[at] ?? `${at}`));
  add(document.body, "h2", "", DATA.horizon ? "Decisions at the first stage" : "Decisions");
  const controls = add(document.body, "p", "");
  const search = Object.assign(add(controls, "input", ""), { placeholder: "Find a state or action" });
  const [back, on] = ["Previous", "Next"].map((name) => add(controls, "button", "", name));
  const [count, box] = [add(controls, "span", ""), add(document.body, "div", "")];
  let [found, first] = [[], 0];
  const show = (from) => {
    const header = ["state", "action", ...(gains ? ["gain"] : []), worth];
    box.replaceChildren();
    const rows = table(box, [...header, "tied actions", "next best", "would lose"]);
    const shown = found.slice((first = from), from + PAGE);
    for (const at of shown) {
      const row = add(rows, "tr", "");
      const cells = [state(at), policy[at] < 0 ? "(terminal)" : action(policy[at])];
      cells.push(...(gains ? [exact(gains[at])] : []), exact(values[at]));
      cells.push(ties[tied[at]].map(action).join(" | "), action(next[at]), number(costs[at]));
      cells.forEach((text) => add(row, "td", "", text));
    }
    count.textContent = ` ${from + Math.min(1, shown.length)} to ${from + shown.length} of ${found.length}`;
    [back.disabled, on.disabled] = [from === 0, from + PAGE >= found.length];
  };
  [back.onclick, on.onclick] = [() => show(first - PAGE), () => show(first + PAGE)];
  search.oninput = () => {
    const wanted = search.value.toLowerCase();
    const has = (text) => text.toLowerCase().includes(wanted);
    found = [...policy.keys()].filter((at) => !wanted || has(state(at)) || has(action(policy[at])));
    show(0);
  };
  search.oninput();
}

add(document.body, "h1", "", DATA.name);
const discount = DATA.gamma < 1 ? `, discount ${DATA.gamma}` : "";
const start = decisions.gains ? "" : ` The ${worth} from the start is ${exact(DATA.start)}.`;
const accuracy = `Every ${decisions.gains ? "gain" : worth} is within ${number(DATA.bound)} of the truth`;
add(document.body, "p", "", `Criterion: ${DATA.criterion}${discount}.${start} ${accuracy} (${DATA.method}).`);
DATA.notes.forEach((note) => add(document.body, "p", "", `Note: ${note}`));
if (map) showMap();
if (progress?.errors.some((error) => error > 0)) showProgress();
showDecisions();
