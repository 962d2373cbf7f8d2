// The viewer's state and controls. Names from users' files only ever reach the page as text nodes.
const byId = id => document.getElementById(id);
const textOf = (column, index) => column.names[column.codes[index]];
const state = { data: null, scene: null, position: 0, agent: null, marks: [], timer: null };

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function indexScene(scene) {
  if (scene.frames) return;
  scene.frames = new Map();
  scene.frame.forEach((frame, row) => {
    if (!scene.frames.has(frame)) scene.frames.set(frame, new Map());
    scene.frames.get(frame).set(scene.agent[row], row);
  });
  scene.numbers = [...scene.frames.keys()];
  const ends = [0, 1].map(axis => Float64Array.from(scene.box, box => box[axis]).sort()).map(v => [v[0], v.at(-1)]);
  scene.centre = ends.map(([low, high]) => (low + high) / 2);
  scene.reach = ends.map(([low, high]) => (high - low) / 2 + 2);
}

function bar(name, low, high, mark, text) {
  const span = element("i", ""), rail = element("span", "rail", span);
  Object.assign(span.style, { left: `${low / 10}%`, width: `${(high - low) / 10}%` });
  if (mark !== null) rail.appendChild(element("b", "")).style.left = `${mark / 10}%`;
  return element("div", "bar", Object.assign(element("span", "", name), { title: name }), rail, element("span", "", text));
}

function showAgent(row) {
  const { data, scene } = state, share = thousandths => (thousandths / 1000).toFixed(2);
  if (row === undefined) return byId("agent").replaceChildren(element("p", "note", "Click an agent, or one in the lists."));
  const flagged = scene.flagged[row], p = scene.p[row];
  const parts = [
    element("span", flagged ? "verdict flagged" : "verdict", flagged ? "flagged" : "accepted"),
    element("h3", "", textOf(scene.label, row) + (scene.is_ood[row] ? " (novel)" : "")),
    element("p", "", `Predicted ${textOf(scene.predicted, row)} · ood_score ${scene.score[row]}`
      + (data.has_beliefs ? ` · ignorance ${share(scene.uncertainty[row])}` : "")),
    element("p", "note", `Track ${textOf(scene.track, row)}`),
    element("h4", "", data.has_beliefs ? "Class intervals, and the pignistic probability" : "Probabilities"),
    ...data.classes.map((name, c) => data.has_beliefs
      ? bar(name, scene.lower[row][c], scene.upper[row][c], p[c], `${share(scene.lower[row][c])}–${share(scene.upper[row][c])}`)
      : bar(name, 0, p[c], null, share(p[c]))),
  ];
  if (data.has_beliefs) {
    parts.push(element("h4", "", "Largest masses"), ...scene.masses[row].map((mass, rank, all) => {
      const set = textOf(scene.sets, row * all.length + rank);
      return bar(set === data.classes.join("|") ? "all classes" : set.replaceAll("|", ", "), 0, mass, null, share(mass));
    }));
  }
  byId("agent").replaceChildren(...parts);
}

function show(position = state.position) {
  const { scene } = state;
  if (!scene) return;
  state.position = Math.max(0, Math.min(position, scene.numbers.length - 1));
  const frame = scene.numbers[state.position], step = state.data.steps[Number(scene.is_foreign)];
  byId("frame").value = state.position;
  byId("frame-name").value = `frame ${frame}`;
  state.marks = drawFrame(byId("canvas"), scene, frame, step, state.agent, byId("edges").checked, Number(byId("zoom").value));
  showAgent(scene.frames.get(frame).get(state.agent));
}

function jump({ scene: id, frame, agent = null }) {
  const index = state.data.scenes.findIndex(scene => scene.id === id);
  indexScene(state.scene = state.data.scenes[index]);
  state.agent = agent;
  byId("scene").selectedIndex = index;
  byId("zoom").parentElement.hidden = state.scene.plane === "image";
  byId("frame").max = state.scene.numbers.length - 1;
  show(state.scene.numbers.indexOf(frame));
}

function fillList(id, events, describe) {
  const items = events.map(event => {
    const name = element("span", event.is_ood ? "novel" : "", describe(event));
    const button = element("button", "", name, event.value.toFixed(2));
    return element("li", "", Object.assign(button, { onclick: () => jump(event), title: `Track ${event.track}` }));
  });
  byId(id).replaceChildren(...(items.length ? items : [element("li", "", "None")]));
}

function pause() {
  clearInterval(state.timer);
  state.timer = null;
  byId("play").textContent = "Play";
}

function showRun(index) {
  pause();
  for (const section of document.querySelectorAll("[data-run]")) section.hidden = Number(section.dataset.run) !== index;
  const data = state.data = JSON.parse(document.querySelector(`[data-run="${index}"] script`).textContent);
  state.scene = null;
  byId("viewer").hidden = !data.scenes.length;
  byId("omitted").textContent = data.omitted;
  byId("colour-name").textContent = data.has_beliefs ? "ignorance" : "entropy";
  byId("scene").replaceChildren(...data.scenes.map(scene => element("option", "", scene.name)));
  fillList("novel", data.novel, event => event.label);
  fillList("errors", data.errors, event => `${event.label} as ${event.predicted}`);
  if (data.scenes.length) jump(data.novel[0] ?? { scene: data.scenes[0].id });
}

byId("run").onchange = event => showRun(event.target.selectedIndex);
byId("scene").onchange = event => jump({ scene: state.data.scenes[event.target.selectedIndex].id });
byId("frame").oninput = event => show(Number(event.target.value));
byId("back").onclick = () => show(state.position - 1);
byId("next").onclick = () => show(state.position + 1);
byId("edges").onchange = byId("zoom").oninput = window.onresize = () => show();
byId("play").onclick = () => {
  if (state.timer) return pause();
  const atEnd = () => state.position === state.scene.numbers.length - 1;
  if (atEnd()) show(0);
  byId("play").textContent = "Pause";
  state.timer = setInterval(() => atEnd() ? pause() : show(state.position + 1), state.scene.numbers.length > 60 ? 80 : 300);
};
byId("canvas").onkeydown = event => show(state.position + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0));
byId("canvas").onclick = event => {
  const distance = mark => Math.hypot(mark.x - event.offsetX, mark.y - event.offsetY);
  state.agent = state.scene.agent[state.marks.reduce((a, b) => distance(a) < distance(b) ? a : b).row];
  show();
};
showRun(byId("run").selectedIndex);
