// The policy, or the values, over any two variables. The others are held where their controls say.
function showPlane({ variables, figures, held, states, is_whole, stages }) {
  add(document.body, "h2", "", "Policy map");
  const controls = add(document.body, "p", "controls");
  const choice = (title, names, first) => {
    const select = add(add(controls, "label", "", `${title} `), "select", "");
    names.forEach((name) => add(select, "option", "", name));
    select.selectedIndex = first;
    select.parentNode.hidden = names.length < 2;
    return select;
  };
  const names = variables.map(({ name }) => name);
  const shown = choice("show", figures.map(({ name }) => name), 0);
  const across = choice("across", names, 0);
  const up = choice("up", names, Math.min(1, names.length - 1));
  const holders = add(document.body, "p", "controls");
  const slider = (max, value) => {
    const box = add(holders, "label", "");
    const input = Object.assign(add(box, "input", ""), { type: "range", max, value, oninput: draw });
    input.style.width = "8em";
    return [input, add(box, "span", "")];
  };
  const sliders = variables.map(({ values }, at) => slider(values.length - 1, held[at]));
  sliders.forEach(([input]) => (input.disabled = !is_whole));
  const [stage, stageText] = slider(stages - 1, 0);
  stage.parentNode.hidden = stages < 2;
  const canvas = add(add(document.body, "div", "maps"), "canvas", "plane");
  const [legend, reading] = [add(document.body, "p", "controls"), add(document.body, "p", "guide")];
  // Where the page holds only some states, each has its place in the lists of figures.
  const places = states && new Map(states.map((state, place) => [state, place]));
  const MARGIN = 60;
  const WIDTH = clamp(canvas.parentNode.clientWidth - MARGIN, 120, 520);
  const HEIGHT = Math.min(400, WIDTH);
  const text = (value) => String(number(value));
  // The cell that the arrow keys are on, and the reading at a point.
  let cursor, point;
  reading.ariaLive = "polite";

  function draw() {
    const [x, y] = [across.selectedIndex, up.selectedIndex];
    const { name, values: labels, cells } = figures[shown.selectedIndex];
    const [columns, rows] = [variables[x].values.length, x === y ? 1 : variables[y].values.length];
    const positions = sliders.map(([input, caption], at) => {
      input.parentNode.hidden = at === x || at === y;
      caption.textContent = ` ${names[at]} = ${text(variables[at].values[input.value])}`;
      return Number(input.value);
    });
    stageText.textContent = ` stage ${stage.value}`;
    const figure = (column, row) => {
      [positions[y], positions[x]] = [row, column];
      const state = positions.reduce((sum, at, axis) => sum * variables[axis].values.length + at, 0);
      return cells[(stage.value * cells.length) / stages + (places ? places.get(state) : state)];
    };
    const [wide, tall] = [Math.min(columns, WIDTH), Math.min(rows, HEIGHT)];
    const nth = (at, drawn, all) => Math.floor((at * all) / drawn);
    const drawn = Array.from({ length: wide * tall }, (_, at) =>
      figure(nth(at % wide, wide, columns), nth(Math.floor(at / wide), tall, rows)),
    );
    const known = drawn.filter((cell) => typeof cell === "number");
    const [low, high] = labels
      ? [0, labels.length - 1]
      : known.reduce(([least, most], cell) => [Math.min(least, cell), Math.max(most, cell)], [Infinity, -Infinity]);
    const isNamed = labels && labels.length <= COLOURS.length;
    const shade = (cell) => {
      if (typeof cell !== "number") return "#8884";
      const share = (cell - low) / (high - low || 1);
      return isNamed ? colour(cell) : `hsl(${260 - 205 * share} 65% ${28 + 42 * share}%)`;
    };
    [canvas.width, canvas.height] = [MARGIN + WIDTH, HEIGHT + 40];
    const pen = canvas.getContext("2d");
    const edge = (at, count, length) => Math.round((at * length) / count);
    drawn.forEach((cell, at) => {
      const [column, row] = [at % wide, Math.floor(at / wide)];
      const [left, bottom] = [edge(column, wide, WIDTH), edge(row, tall, HEIGHT)];
      pen.fillStyle = shade(cell);
      pen.fillRect(MARGIN + left, HEIGHT - bottom, edge(column + 1, wide, WIDTH) - left, bottom - edge(row + 1, tall, HEIGHT));
    });
    Object.assign(pen, { fillStyle: ink(), font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    for (let at = 0; at < columns; at += Math.ceil(columns / Math.floor(WIDTH / 57))) {
      pen.fillText(text(variables[x].values[at]), MARGIN + ((at + 0.5) * WIDTH) / columns, HEIGHT + 12, 54);
    }
    pen.fillText(names[x], MARGIN + WIDTH / 2, HEIGHT + 31);
    for (let at = 0; x !== y && at < rows; at += Math.ceil(rows / 12)) {
      pen.fillText(text(variables[y].values[at]), MARGIN - 22, Math.min(HEIGHT - 6, HEIGHT - ((at + 0.5) * HEIGHT) / rows), 40);
    }
    if (cursor) {
      cursor = [clamp(cursor[0], 0, columns - 1), clamp(cursor[1], 0, rows - 1)];
      const [left, top] = [MARGIN + (cursor[0] * WIDTH) / columns, HEIGHT - ((cursor[1] + 1) * HEIGHT) / rows];
      Object.assign(pen, { strokeStyle: ink(), lineWidth: 3 }).strokeRect(left, top, WIDTH / columns, HEIGHT / rows);
    }
    pen.rotate(-Math.PI / 2);
    if (x !== y) pen.fillText(names[y], -HEIGHT / 2, 8);

    const says = (cell) => (cell == null ? "none" : text(labels ? labels[cell] : cell));
    const count = Math.min(labels ? labels.length : 5, 12);
    legend.replaceChildren(`${name}:`);
    for (let at = 0; known.length && at < count; at++) {
      const exact = low + ((high - low) * at) / (count - 1 || 1);
      const cell = labels ? Math.round(exact) : exact;
      const entry = add(legend, "span", "");
      add(entry, "span", "", "■ ").style.color = shade(cell);
      entry.append(says(cell));
    }
    const describe = (column, row) => {
      if (column < 0 || column >= columns || row < 0 || row >= rows) return "";
      const place = [[x, column], [y, row]].slice(0, x === y ? 1 : 2);
      const words = place.map(([axis, at]) => `${names[axis]} = ${text(variables[axis].values[at])}`);
      return `${words.join(", ")}: ${name} ${says(figure(column, row))}`;
    };
    point = (right, down) => describe(Math.floor(((right - MARGIN) / WIDTH) * columns), Math.floor((1 - down / HEIGHT) * rows));
    reading.textContent = cursor ? describe(...cursor) : "Point at the map, or move over it with the arrow keys.";
  }
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const scale = canvas.width / canvas.clientWidth;
    reading.textContent = point(offsetX * scale, offsetY * scale);
  };
  const move = (right, down) => {
    cursor = cursor ? [cursor[0] + right, cursor[1] - down] : [0, 0];
    draw();
  };
  onKeys(Object.assign(canvas, { role: "img", ariaLabel: "Policy map" }), arrowKeys(move));
  onThemeChange(draw);
  [shown, across, up].forEach((select) => (select.onchange = draw));
  draw();
}
