// Puts the server's texts, tables and charts in their places. Nothing here is ever read as HTML.
import "/vega.js";

const config = JSON.parse(document.getElementById("chart-theme").textContent);
const boxes = new Map([...document.querySelectorAll("[data-place]")].map((box) => [box.dataset.place, box]));
const shown = new Map();
const views = new Map();
// Charts are drawn one at a time: each waits here with its latest spec.
const waiting = new Map();
let drawing = null;

export function show(places) {
  for (const [name, content] of Object.entries(places)) {
    const box = boxes.get(name);
    const source = JSON.stringify(content);
    if (shown.get(box) === source) continue;
    shown.set(box, source);
    if (typeof content === "string") box.textContent = content;
    else if (Array.isArray(content)) box.replaceChildren(...content.map(tableRow));
    else waiting.set(box, source);
  }
  return drawInSight();
}

export function refit() {
  for (const box of views.keys()) waiting.set(box, shown.get(box));
  return drawInSight().then(() => drawRest());
}

function tableRow([name, ...figures]) {
  const row = document.createElement("tr");
  row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: name }));
  for (const figure of figures) row.insertCell().textContent = figure;
  return row;
}

function inSight(box) {
  const { top, bottom } = box.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

const painted = () => new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));

// Resolves once the charts in sight are drawn. The others wait for `drawRest`.
const drawInSight = () => drawEach([...waiting.keys()].filter(inSight));

// Draws one chart a frame, and gives way as soon as there is something more urgent to do.
export async function drawRest(interrupted = () => false) {
  while (waiting.size) {
    await painted();
    if (interrupted()) return;
    await drawEach([...waiting.keys()].slice(0, 1));
  }
  await drawing;
}

function drawEach(chosen) {
  drawing = Promise.allSettled([drawing]).then(async () => {
    for (const box of chosen) {
      const source = waiting.get(box);
      if (waiting.delete(box)) await draw(box, JSON.parse(source));
    }
  });
  return drawing;
}

// Compiling a chart is slow and feeding it is quick, so rows and axis ranges are taken out of the
// spec, and it is compiled again only if what remains has changed.
async function draw(box, spec) {
  const width = box.clientWidth || views.get(box)?.width || spec.width;
  Object.assign(spec, { width, padding: 2, autosize: { type: "fit-x", contains: "padding" } });
  if (spec.usermeta?.aspect) spec.height = Math.round(width * spec.usermeta.aspect);
  const datasets = {};
  spec.layer.forEach((layer, place) => {
    datasets[`rows${place}`] = layer.data.values;
    layer.data = { name: `rows${place}` };
  });
  const params = ["x", "y"].map((axis) => {
    const { scale } = spec.layer[0].encoding[axis];
    const range = { name: `${axis}Range`, value: scale.domain };
    scale.domain = { expr: range.name };
    return range;
  });

  const skeleton = JSON.stringify(spec);
  const before = views.get(box);
  if (before?.skeleton === skeleton) {
    for (const [name, rows] of Object.entries(datasets)) before.view.data(name, rows);
    for (const { name, value } of params) {
      // Another range has other labels, which may need more room.
      if (String(before.view.signal(name)) !== String(value)) before.view.signal(name, value).resize();
    }
    return before.view.runAsync();
  }
  const stage = document.createElement("div");
  // With `ast`, Vega interprets expressions, so the page's security policy need not allow eval.
  const options = { config, renderer: "svg", actions: false, ast: true };
  const { view, finalize } = await vegaEmbed(stage, { ...spec, datasets, params }, options);
  stage.style.display = "block";
  box.replaceChildren(stage);
  before?.finalize();
  views.set(box, { skeleton, view, finalize, width });
}
