const token = new URLSearchParams(location.search).get("token") ?? "";
const byId = (id) => document.getElementById(id);
const picture = byId("picture");
const IDLE_POLL_MS = 5000;
const MAX_ZOOM = 32;

let state = null;
let busy = false;
let sawGuess = false;
let typed = "";
let codes = [];
let view = { scale: 1, x: 0, y: 0 };

const url = (path, more = {}) => `api/${path}?${new URLSearchParams({ token, ...more })}`;

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(url(path), body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The site cannot be reached. Try again in a moment.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// One step at a time, so that no key can label an image that is not yet on screen.
async function step(work, failure = "") {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    say(failure + error.message, true);
  } finally {
    busy = false;
    document.body.ariaBusy = "false";
  }
}

function keyCodes(classes) {
  if (classes.every((name) => /^\d$/.test(name))) return classes;
  if (classes.length <= 10) return classes.map((_, index) => String((index + 1) % 10));
  const width = String(classes.length).length;
  return classes.map((_, index) => String(index + 1).padStart(width, "0"));
}

function addClassButtons(classes) {
  codes = keyCodes(classes);
  classes.forEach((name, index) => {
    const button = document.createElement("button");
    const key = document.createElement("kbd");
    key.textContent = codes[index];
    button.append(key, " ", name);
    button.onclick = (event) => event.detail < 2 && answer(name); // a double click is one answer
    byId("classes").append(button);
  });
}

async function show(next) {
  if (!state) addClassButtons(next.classes);
  state = next;
  sawGuess = false;
  typed = "";
  picture.hidden = true;
  byId("title").textContent = `${state.site}: labelling as ${state.who}`;
  byId("count").textContent = `${state.done} of ${state.total} done`;
  Object.assign(byId("bar"), { max: state.total || 1, value: state.done });
  byId("finished").hidden = Boolean(state.image);
  for (const button of document.querySelectorAll("button")) button.disabled = !state.image;
  byId("undo").disabled = !state.last;
  if (!state.image) return;
  setView(1, 0, 0);
  picture.src = url(`image/${state.image}`);
  try {
    await picture.decode();
    picture.hidden = false;
  } catch {
    const again = await call("state"); // an image that has gone is no longer requested
    if (again.image !== state.image) return show(again);
    say("This image did not load. Reload the page.", true);
  }
}

function answer(label) {
  if (picture.hidden) return;
  step(async () => {
    const next = await call("answer", { image: state.image, label, saw_guess: sawGuess });
    say(`Saved: ${label ?? "cannot tell"}`);
    await show(next);
  }, "Not saved. ");
}

byId("skip").onclick = (event) => event.detail < 2 && answer(null);
byId("undo").onclick = () =>
  step(async () => {
    const label = state.last.label ?? "cannot tell";
    const next = await call("undo", {});
    say(`Undone: ${label}`);
    await show(next);
  }, "Not undone. ");
byId("guess").onclick = () =>
  step(async () => {
    const { guess } = await call(`guess/${state.image}`);
    sawGuess = Boolean(guess);
    say(guess ? `The model guesses ${guess}.` : "No model has seen this image yet.");
  });

function setView(scale, x, y) {
  const { clientWidth: width, clientHeight: height } = byId("stage");
  const within = (offset, side) => Math.min(0, Math.max(side * (1 - scale), offset));
  view = { scale, x: within(x, width), y: within(y, height) };
  picture.style.transform = `translate(${view.x}px, ${view.y}px) scale(${scale})`;
  picture.classList.toggle("zoomed", scale > 1);
}

function zoomTo(wanted, x = byId("stage").clientWidth / 2, y = byId("stage").clientHeight / 2) {
  if (picture.hidden) return;
  const scale = Math.min(MAX_ZOOM, Math.max(1, wanted));
  const factor = scale / view.scale;
  setView(scale, x - (x - view.x) * factor, y - (y - view.y) * factor);
  if (scale > 1 && !new URL(picture.src).searchParams.has("original")) {
    picture.src = url(`image/${state.image}`, { original: 1 });
  }
}

let dragged = 0;
byId("zoom").onclick = () => zoomTo(view.scale > 1 ? 1 : 3);
picture.onpointerdown = () => (dragged = 0);
picture.onpointermove = (event) => {
  if (!event.buttons) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  setView(view.scale, view.x + event.movementX, view.y + event.movementY);
};
picture.onclick = (event) => dragged < 5 && zoomTo(view.scale > 1 ? 1 : 3, event.clientX, event.clientY);
picture.onwheel = (event) => {
  event.preventDefault();
  zoomTo(view.scale * (event.deltaY < 0 ? 1.25 : 0.8), event.clientX, event.clientY);
};

document.onkeydown = (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || !state) return;
  const tool = { s: "skip", u: "undo", backspace: "undo", z: "zoom", g: "guess" }[event.key.toLowerCase()];
  if (tool) return byId(tool).click();
  typed = /^\d$/.test(event.key) ? typed + event.key : "";
  if (typed.length < codes[0].length) return;
  const index = codes.indexOf(typed);
  typed = "";
  if (index >= 0) answer(state.classes[index]);
};

const refresh = () => step(async () => show(await call("state")));
setInterval(() => state?.image || refresh(), IDLE_POLL_MS);
refresh();
