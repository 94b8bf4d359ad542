"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const colour = (index) => COLOURS[index % COLOURS.length];
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

function number(value) {
  if (typeof value !== "number") return value ?? "";
  return value !== 0 && Math.abs(value) < 1e-4 ? value.toExponential(1) : digits.format(value);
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

// A chart that keeps the width of its box.
function plot(box, options, lines) {
  const size = () => ({ width: box.clientWidth, height: 260 });
  const chart = new uPlot({ ...size(), ...options }, lines, box);
  new ResizeObserver(() => chart.setSize(size())).observe(box);
  return chart;
}
