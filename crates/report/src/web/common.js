"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const colour = (index) => COLOURS[index % COLOURS.length];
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

function table(parent, header) {
  const element = add(add(parent, "div", "scrolls"), "table", "");
  const row = add(element, "tr", "");
  header.forEach((name) => add(row, "th", "", name));
  return element;
}

// A cell for the user's words, which wrap however long they are.
const label = (row, ...children) => add(add(row, "td", ""), "div", "label", ...children);

// A chart that keeps the width of its box.
function plot(box, options, lines) {
  const size = () => ({ width: box.clientWidth, height: 260 });
  const chart = new uPlot({ ...size(), ...options }, lines, box);
  new ResizeObserver(() => chart.setSize(size())).observe(box);
  return chart;
}
