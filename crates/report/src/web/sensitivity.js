const { measure, objective, range, breakpoints, corners, rows, more } = DATA;

heading(DATA.name);
const count = ["no weight", "one weight"][breakpoints] ?? `${breakpoints} weights`;
add(document.body, "p", "", `As the weight of ${measure} rises from ${range.join(" to ")}, a decision changes at ${count}.`);

// A change in a state that the start never leads to moves neither total.
const points = [...new Map(corners)].sort(([one], [other]) => one - other);
if (points.length > 1) {
  add(document.body, "h2", "", "Trade-off");
  add(document.body, "p", "", "Each corner is a best policy, from the start. A policy that randomises reaches the line between two.");
  const [value, ticks] = [(_, it) => number(it), (_, all) => all.map(number)];
  const options = {
    scales: { x: { time: false } },
    axes: [{ label: measure, values: ticks }, { label: objective, values: ticks, size: 80 }],
    series: [{ label: measure, value }, { label: objective, value, stroke: colour(0), width: 2 }],
  };
  plot(add(document.body, "div", ""), options, [0, 1].map((axis) => points.map((it) => it[axis])));
}

add(document.body, "h2", "", "Decisions that change");
const [header, ...lines] = rows;
const shown = header.map((_, at) => at).filter((at) => lines.some((line) => line[at]));
const changes = table(document.body, shown.map((at) => header[at]));
const isLabel = (at) => at >= 2 && at <= 4;
shown.forEach((at, place) => (changes.rows[0].cells[place].className = isLabel(at) ? "" : "figure"));
for (const line of lines) {
  const row = add(changes, "tr", "");
  shown.forEach((at) => (isLabel(at) ? label(row, line[at]) : add(row, "td", "figure", line[at])));
}
if (more) add(document.body, "p", "", `There are ${more} more. A table written with --out holds all.`);
