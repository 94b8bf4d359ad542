"use strict";

// Okabe and Ito's colours, which stay apart for colour-blind readers. Further lines get dashes.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const DASHES = [[], [8, 4], [2, 3]];
const colour = (index) => COLOURS[index % COLOURS.length];
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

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

function summary(parent, { groups, figures }, plots) {
  const rows = table(parent, ["", "seeds", ...figures.map((figure) => figure.title)]);
  groups.forEach(({ label, seeds, unfinished }, index) => {
    const row = add(rows, "tr", "switch");
    const name = add(row, "td", "");
    add(name, "span", "", "■ ").style.color = colour(index);
    name.append(label);
    add(row, "td", "", unfinished ? `${seeds} (${unfinished} unfinished)` : `${seeds}`);
    for (const { lasts } of figures) {
      const { iqm, low, high } = lasts[index] ?? {};
      const cell = add(row, "td", "", number(iqm), " ");
      if (number(low) !== number(high)) add(cell, "small", "", `${number(low)} to ${number(high)}`);
    }
    row.onclick = () => {
      const show = !row.classList.toggle("hidden");
      plots.forEach((plot) => plot.setSeries(1 + 3 * index, { show }));
    };
  });
}

function chart(box, title, groups, { axis, grid, curves }) {
  const value = (_, y) => number(y);
  const edge = { stroke: "transparent", class: "edge", points: { show: false } };
  const series = groups.flatMap(({ label }, index) => {
    const dash = DASHES[Math.floor(index / COLOURS.length) % DASHES.length];
    return [{ label, value, dash, stroke: colour(index), width: 2 }, { ...edge }, { ...edge }];
  });
  // A band comes and goes with its line.
  const follow = (plot, index, { show }) => {
    if (index % 3 === 1 && show !== undefined) {
      [1, 2].forEach((offset) => plot.setSeries(index + offset, { show }));
    }
  };
  const ticks = (_, all) => all.map((it) => (Math.abs(it) < 1e4 ? number(it) : compact.format(it)));
  const options = {
    title: `${title} against ${axis}`,
    width: box.clientWidth,
    height: 260,
    scales: { x: { time: false } },
    axes: [{ values: ticks }, { values: ticks, size: 64 }],
    series: [{ label: axis, value }, ...series],
    bands: groups.map((_, it) => ({ series: [3 * it + 3, 3 * it + 2], fill: `${colour(it)}30` })),
    legend: { show: groups.length <= 12 },
    cursor: { drag: { x: true, y: true, uni: 20 }, points: { show: false } },
    hooks: { setSeries: [follow] },
  };
  const plot = new uPlot(options, [grid, ...curves.flat()], box);
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: 260 })).observe(box);
  return plot;
}

for (const section of JSON.parse(document.getElementById("data").textContent)) {
  const { environment, groups, figures, settings } = section;
  const plots = [];
  add(document.body, "h2", "", environment);
  summary(document.body, section, plots);
  const grid = add(document.body, "div", "charts");
  const boxes = figures.flatMap(({ title, charts }) =>
    charts.map((data) => [add(grid, "div", ""), title, groups, data]),
  );
  plots.push(...boxes.map((box) => chart(...box)));
  if (settings.length) {
    add(document.body, "h3", "", "Settings that differ");
    const rows = table(document.body, ["", ...groups.map((group) => group.label)]);
    for (const { name, values } of settings) {
      const row = add(rows, "tr", "");
      [name, ...values].forEach((text) => add(row, "td", "", text));
    }
  }
}
