// Once the colours run out, lines get dashes.
const DASHES = [[], [8, 4], [2, 3], [10, 3, 2, 3], [3, 8], [14, 8]];
const dashes = (index) => DASHES[Math.floor(index / COLOURS.length) % DASHES.length];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

// A piece of a group's line, to know it by.
function swatch(index) {
  const svg = (tag, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach((attribute) => element.setAttribute(...attribute));
    return element;
  };
  const look = { stroke: colour(index), "stroke-width": 3, "stroke-dasharray": dashes(index).join(" ") };
  const picture = svg("svg", { class: "swatch" });
  picture.append(svg("path", { d: "M0 5h28", ...look }));
  return picture;
}

function summary(parent, { groups, figures }, plots) {
  const rows = table(parent, ["", "seeds", ...figures.map((figure) => figure.title)]);
  groups.forEach((group, index) => {
    const { seeds, planned, remarks } = group;
    const row = add(rows, "tr", "switch");
    add(label(row, swatch(index), group.label), "small", "remarks", remarks);
    add(row, "td", "", seeds === planned ? `${seeds}` : `${seeds} of ${planned}`);
    for (const { lasts } of figures) {
      const [iqm, low, high] = lasts[index] ?? [""];
      add(add(row, "td", "", iqm), "small", "", low !== high ? `${low} to ${high}` : "");
    }
    row.onclick = () => {
      const show = !row.classList.toggle("hidden");
      plots.forEach((plot) => plot.setSeries(1 + 3 * index, { show }));
    };
    onKeys(row, { Enter: row.onclick, " ": row.onclick });
  });
}

function failures(parent, groups) {
  const failed = groups.flatMap((group) => group.failures.map((it) => [group.label, it]));
  if (!failed.length) return;
  add(parent, "h3", "", `Failed runs: ${failed.length}`);
  const list = add(parent, "div", "failures");
  for (const [name, { seed, cause }] of failed) {
    const entry = add(list, "p", "");
    add(entry, "b", "", seed === null ? name : `${name}, seed ${seed}`);
    entry.append(`: ${cause}`);
  }
}

function chart(box, title, groups, { axis, grid, curves }) {
  const value = (_, y) => number(y);
  const edge = { stroke: "transparent", class: "edge", points: { show: false } };
  const series = groups.flatMap(({ label }, index) => {
    // A point between two gaps is on no line.
    const line = curves[index][0];
    const alone = (at) => line[at] !== null && (line[at - 1] ?? line[at + 1] ?? null) === null;
    const lone = [...line.keys()].filter(alone);
    const points = { show: false, filter: () => (lone.length ? lone : null), size: 8, fill: colour(index) };
    const look = { dash: dashes(index), points, stroke: colour(index), width: 2 };
    return [{ label, value, ...look }, { ...edge }, { ...edge }];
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
    legend: { markers: { show: false } },
    cursor: { drag: { x: true, y: true, uni: 20 }, points: { show: false } },
    hooks: { setSeries: [follow] },
  };
  const drawn = plot(box, options, [grid, ...curves.flat()]);
  const names = box.querySelectorAll(".u-series:not(.edge) th");
  groups.forEach((_, index) => names[index + 1].prepend(swatch(index)));
  return drawn;
}

const GUIDE =
  "Each figure is the interquartile mean over seeds, with a 95% bootstrap interval. Point at a chart " +
  "to read it, drag to zoom, and double-click to zoom out. Click a row to hide or show it. " +
  "By keyboard, the arrows read a chart, + and - zoom, and Enter hides a row. " +
  "An infinite figure leaves a gap in its curve.";
const RETURNED =
  "The table scores the policy that each run returned, on fresh episodes or exactly. A curve scores the " +
  "policy as it stood at that moment. The two can differ: a learner with networks returns its best " +
  "policy and not its last, and other episodes bring other luck. The training return includes exploration.";
const LOGGED =
  "Runs that no sweep has finished have no such score, so the table takes the last row of their log, " +
  "which may be of another policy than the one that they returned.";
heading("valiter report");
add(document.body, "p", "", `Runs: ${DATA.counts}.`);
DATA.notes.forEach((note) => add(document.body, "p", "", `Note: ${note}.`));
add(document.body, "p", "guide", GUIDE);
for (const section of DATA.sections) {
  const { environment, groups, figures, settings } = section;
  const plots = [];
  add(document.body, "h2", "", environment);
  summary(document.body, section, plots);
  if (figures.length) {
    add(document.body, "p", "guide", RETURNED, groups.some((it) => it.logged) ? ` ${LOGGED}` : "");
  }
  failures(document.body, groups);
  const once = figures.filter((it) => it.once && it.charts.length);
  if (once.length) {
    const titles = once.map((it) => it.title).join(", ");
    add(document.body, "p", "", `Each run has one point of: ${titles}. For a curve, lower eval_every.`);
  }
  const grid = add(document.body, "div", "charts");
  const boxes = [...figures.filter((it) => !once.includes(it)), ...once].flatMap(({ title, charts }) =>
    charts.map((data) => [add(grid, "div", ""), title, groups, data]),
  );
  plots.push(...boxes.map((box) => chart(...box)));
  if (settings.length) {
    add(document.body, "h3", "", "Settings that differ");
    const rows = table(document.body, ["", ...settings.map((setting) => setting.name)]);
    groups.forEach((group, index) => {
      const row = add(rows, "tr", "");
      [group.label, ...settings.map((it) => it.values[index])].forEach((text) => label(row, text));
    });
  }
}
