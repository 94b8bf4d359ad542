// Once the colours run out, lines get dashes.
const DASHES = [[], [8, 4], [2, 3]];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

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
    const lone = curves[index][0].filter((y) => y !== null).length === 1;
    const points = { show: lone, size: 8, fill: colour(index) };
    return [{ label, value, dash, points, stroke: colour(index), width: 2 }, { ...edge }, { ...edge }];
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
    scales: { x: { time: false } },
    axes: [{ values: ticks }, { values: ticks, size: 64 }],
    series: [{ label: axis, value }, ...series],
    bands: groups.map((_, it) => ({ series: [3 * it + 3, 3 * it + 2], fill: `${colour(it)}30` })),
    legend: { show: groups.length <= 12 },
    cursor: { drag: { x: true, y: true, uni: 20 }, points: { show: false } },
    hooks: { setSeries: [follow] },
  };
  return plot(box, options, [grid, ...curves.flat()]);
}

const GUIDE =
  "Each figure is the interquartile mean over seeds, with a 95% bootstrap interval. Point at a chart " +
  "to read it, drag to zoom, and double-click to zoom out. Click a row to hide or show it.";
add(document.body, "h1", "", "valiter report");
add(document.body, "p", "", GUIDE);
for (const section of DATA) {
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
