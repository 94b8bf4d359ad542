"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999999"];
const colour = (index) => COLOURS[index % COLOURS.length];
// What is drawn on a canvas follows the page's colours, and is drawn again when they change.
const ink = () => getComputedStyle(document.body).color;
const onThemeChange = (redraw) => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
const digits = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
  useGrouping: false,
});

// For a chart's ticks and readings. The figures in tables and on maps arrive as text.
function number(value) {
  if (typeof value !== "number") return value ?? "";
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-4 && size < 1e15);
  return plain ? digits.format(value) : value.toExponential(3).replace(/\.?0*e\+?/, "e");
}

// Strings among the children become text nodes, so a label is never read as markup.
function add(parent, tag, className, ...children) {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.append(...children);
  return element;
}

const heading = (name) => add(document.body, "h1", "", name.length > 120 ? `${name.slice(0, 120)}…` : name);

// Lets `element` take the focus, and answer the keys that `actions` names.
function onKeys(element, actions) {
  element.tabIndex = 0;
  element.onkeydown = (event) => {
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  };
}

const arrowKeys = (move) => ({
  ArrowLeft: () => move(-1, 0),
  ArrowRight: () => move(1, 0),
  ArrowUp: () => move(0, -1),
  ArrowDown: () => move(0, 1),
});
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function table(parent, header) {
  const element = add(add(parent, "div", "scrolls"), "table", "");
  const row = add(element, "tr", "");
  header.forEach((name) => add(row, "th", "", name));
  return element;
}

// A cell for the user's words, which wrap however long they are.
const label = (row, ...children) => add(add(row, "td", ""), "div", "label", ...children);

// A chart that keeps the width of its box. The arrow keys read it, and + and - zoom.
function plot(box, options, lines) {
  const size = () => ({ width: box.clientWidth, height: 260 });
  const faint = { stroke: "#8883" };
  const axes = options.axes.map((axis) => ({ stroke: ink, grid: faint, ticks: faint, ...axis }));
  const chart = new uPlot({ ...size(), ...options, axes }, lines, box);
  new ResizeObserver(() => chart.setSize(size())).observe(box);
  onThemeChange(() => chart.redraw(false));
  const [xs] = lines;
  const read = (step) => {
    const at = clamp((chart.cursor.idx ?? -1) + step, ...chart.series[0].idxs);
    chart.setCursor({ left: clamp(chart.valToPos(xs[at], "x"), 0, chart.over.clientWidth), top: 0 });
  };
  const zoom = (factor) => {
    const { min, max } = chart.scales.x;
    const centre = xs[chart.cursor.idx] ?? min;
    const end = (x) => clamp(centre + factor * (x - centre), xs[0], xs.at(-1));
    chart.setScale("x", { min: end(min), max: end(max) });
  };
  onKeys(box, { ...arrowKeys((right, down) => read(right - 10 * down)), "+": () => zoom(0.5), "-": () => zoom(2) });
  Object.assign(box, { role: "figure", ariaLabel: options.title ?? `A chart against ${options.series[0].label}` });
  return chart;
}
