"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const plan = byId("plan"), slider = byId("step");
let episode, path, robot, timer;

function shape(tag, attributes, title) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (title) element.appendChild(shape("title", {})).textContent = title;
  return plan.appendChild(element);
}

// SVG's y points down.
const coordinates = (points) => points.map(([x, y]) => `${x},${-y}`).join(" ");

function range(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function openEpisode(chosen, row) {
  pause();
  episode = chosen;
  document.querySelector("tr.chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  const { walls, rooms, objects } = data.plans[episode.scene];
  const points = [...walls.flat(), ...episode.path];
  const [left, right] = range(points.map((p) => p[0])), [bottom, top] = range(points.map((p) => p[1]));
  plan.replaceChildren();
  plan.setAttribute("viewBox", [left - 0.5, -top - 0.5, right - left + 1, top - bottom + 1].join(" "));
  for (const [name, outline] of rooms) shape("polygon", { class: "room", points: coordinates(outline) }, name);
  for (const wanted of [false, true]) {
    for (const [name, outline] of objects.filter(([name]) => (name === episode.goal) === wanted)) {
      shape("polygon", { class: wanted ? "goal" : "object", points: coordinates(outline) }, name);
    }
  }
  shape("path", { class: "wall", d: walls.map((wall) => `M${coordinates(wall)}`).join("") });
  if (Array.isArray(episode.goal)) {
    shape("circle", { class: "goal", cx: episode.goal[0], cy: -episode.goal[1], r: 0.3 });
  }
  const others = data.runs[byId("run").value].episodes.filter((e) => e.scene === episode.scene && e !== episode);
  others.slice(0, 12).forEach((other, k) => {
    const stroke = data.palette[1 + (k % (data.palette.length - 1))];
    shape("polyline", { class: "other", stroke, points: coordinates(other.path) }, other.id);
  });
  shape("circle", { cx: episode.path[0][0], cy: -episode.path[0][1], r: 0.14, fill: "#2563eb" }, "start");
  path = shape("polyline", { class: "path" });
  robot = shape("path", { id: "robot", d: "M0.34 0L-0.2 0.2L-0.2 -0.2Z", fill: "#0f172a" });
  byId("error").textContent = episode.error ?? "";
  slider.max = episode.path.length - 1;
  show(episode.path.length - 1);
}

function show(step) {
  const [x, y, yaw] = episode.path[step];
  const recognized = episode.relocalized_at !== null && step >= episode.relocalized_at;
  slider.value = step;
  path.setAttribute("points", coordinates(episode.path.slice(0, step + 1)));
  robot.setAttribute("transform", `translate(${x} ${-y}) rotate(${(-yaw * 180) / Math.PI})`);
  byId("status").textContent = `${episode.id}: step ${step} of ${slider.max}` +
    (recognized ? `, recognized at ${episode.relocalized_at}` : "");
}

function pause() {
  timer = clearInterval(timer);
  byId("play").textContent = "Play";
}

function play() {
  if (slider.value === slider.max) show(0);
  byId("play").textContent = "Pause";
  timer = setInterval(() => (slider.value === slider.max ? pause() : show(Number(slider.value) + 1)), 50);
}

function list() {
  const body = byId("episodes"), before = episode?.id;
  body.replaceChildren();
  let first;
  for (const item of data.runs[byId("run").value].episodes) {
    const failed = item.outcome !== "success";
    if (!failed && byId("failed").checked) continue;
    const row = body.insertRow();
    row.classList.toggle("failed", failed);
    row.tabIndex = 0;
    for (const text of [item.id, item.goal, item.outcome, item.spl?.toFixed(2), item.path_length.toFixed(1)]) {
      row.insertCell().textContent = text ?? "–";
    }
    row.onclick = () => openEpisode(item, row);
    row.onkeydown = (event) => { if (event.key === "Enter") row.click(); };
    if (!first || item.id === before) first = row;
  }
  first?.click();
}

data.runs.forEach((run, k) => byId("run").add(new Option(run.name, k)));
byId("run").onchange = byId("failed").onchange = list;
byId("play").onclick = () => (timer ? pause() : play());
slider.oninput = () => { pause(); show(Number(slider.value)); };
list();
