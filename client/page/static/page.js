// What is on screen, and what each tool does. Nothing here waits for the site before it goes on.

import * as classes from "./classes.js";
import { byId, counted, named, once, say, write } from "./dom.js";
import * as grid from "./grid.js";
import * as keys from "./keys.js";
import * as pictures from "./pictures.js";
import { ask, useToken } from "./site.js";
import * as sitting from "./sitting.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

const POLL_MS = 3000;
const RETRY_MS = 1000;
const remark = byId("remark");

let setup = null;
let desk = null; // the site's last account of what waits
let current = null; // the single image
let loadError = null; // why it is not on screen
let trouble = null; // why the last exchange failed
let refusals = [];
let gridRequest = null;
const passed = new Set(); // left for later, in that order
const guessesSeen = new Set();
const drafts = new Map(); // notes that wait for their answer, by image

const showing = () => (grid.isOpen() ? grid.images() : current ? [current] : []);
const classesChanged = () => String(desk.classes) !== String(setup.classes.map(({ name }) => name));
const isLocked = () => !desk || trouble?.status === 403 || classesChanged();

function upcoming() {
  const turn = [...passed];
  return desk.next.filter((image) => !sitting.answers.has(image)).sort((a, b) => turn.indexOf(a) - turn.indexOf(b));
}

// The last action, unless it answered a request of an earlier cycle.
function undoable() {
  const last = sitting.lastAction();
  return last.every(({ batch }) => !batch || desk.batches.includes(batch)) ? last : [];
}

function troubleText() {
  const waiting = sitting.unsavedCount();
  if (!trouble) {
    const refused = refusals.length ? [`Not saved: ${counted(refusals.length, "answer")}.`, ...new Set(refusals)] : [];
    const stale = desk && classesChanged() ? ["The site's classes have changed. Reload the page."] : [];
    return [...refused, ...stale].join(" ");
  }
  if (!waiting) return trouble.message;
  const fate = sitting.survivesReload ? "This browser keeps" : "Do not close or reload this tab, which keeps";
  return `Not saved yet: ${counted(waiting, "answer")}. ${trouble.message} ${fate} your work, to send it later.`;
}

function noticeText(given) {
  if (grid.isOpen()) {
    const others = new Set(grid.images().map((image) => desk.notices[image]).filter(Boolean));
    return [`${grid.selection().length} of ${grid.images().length} selected.`, ...others].join(" ");
  }
  if (given) return `You answered: ${named(given.label)}. ${given.dispute ?? "Choose a class to change it."}`;
  return desk.notices[current] ?? "";
}

function render() {
  write("trouble", troubleText());
  const waiting = sitting.unsavedCount();
  const loading = !desk || gridRequest || (current && !viewer.picture() && !loadError);
  document.body.ariaBusy = !trouble && Boolean(waiting || loading);
  byId("loading").hidden = !loading;
  if (!desk) return;
  const given = sitting.answers.get(current);
  const done = Math.max(0, Math.min(desk.total, desk.done + sitting.gain()));
  const idle = !showing().length && !gridRequest;
  const usable = !isLocked() && !idle;
  write("count", `${done} of ${desk.total} done`);
  write("saving", !waiting ? "All saved" : trouble ? `${waiting} not saved` : `Saving ${waiting}…`);
  write("notice", noticeText(given));
  Object.assign(byId("bar"), { max: desk.total || 1, value: done });
  byId("saving").classList.toggle("behind", waiting > 0);
  byId("finished").hidden = !idle || done < desk.total;
  if (idle && done < desk.total) byId("loading").hidden = false;
  for (const id of ["skip", "zoom", "guess", "note"]) byId(id).disabled = !usable;
  byId("skip").ariaCurrent = given?.label === null;
  byId("undo").disabled = isLocked() || !undoable().length;
  byId("grid").ariaPressed = grid.isOpen();
  byId("all").hidden = !grid.isOpen();
  byId("all").lastChild.textContent = grid.allSelected() ? " Select none" : " Select all";
  byId("onward").hidden = !(grid.isOpen() || given || loadError || desk.notices[current]);
  classes.render(usable, given?.label);
  strip.render(sitting.answers, current, review);
}

function clearScreen() {
  [current, loadError, gridRequest] = [null, null, null];
  classes.forgetDigits();
  say("");
  setRemark("");
}

function setRemark(text) {
  remark.value = text;
  remark.hidden = !text;
}

function show(image) {
  clearScreen();
  grid.close();
  current = image;
  setRemark(drafts.get(image) ?? sitting.answers.get(image)?.note ?? "");
  viewer.show(image, pictures.ready(image));
  if (image) loadCurrent();
  render();
}

async function loadCurrent() {
  const image = current;
  try {
    const picture = await pictures.load(image);
    if (current !== image || viewer.picture()) return;
    if (loadError) say("");
    loadError = null;
    viewer.show(image, picture);
  } catch (error) {
    if (current !== image) return;
    if (error.status === 404 && !sitting.answers.has(image)) return leaveGone(image);
    loadError = error;
    say(`This image did not load. ${error.message}`, true);
  }
  render();
}

function leaveGone(image) {
  desk.next = desk.next.filter((each) => each !== image);
  show(upcoming()[0] ?? null);
  exchangeSoon();
}

function review(image) {
  show(image);
  exchangeSoon();
}

// Along the strip, and past its end to what waits.
function browse(step) {
  const images = [...sitting.answers.keys()];
  const at = images.includes(current) ? images.indexOf(current) : images.length;
  if (at + step >= 0 && at + step <= images.length) review(images[at + step] ?? upcoming()[0] ?? null);
}

function showGrid(images) {
  clearScreen();
  viewer.show(null);
  grid.open(images, render);
  render();
  exchangeSoon();
}

async function nextGrid() {
  const unsaved = [...sitting.answers.values()].filter((answer) => answer.unsaved).map(({ image }) => image);
  const request = (gridRequest = ask("grid", { body: { size: grid.size(), without: [...passed, ...unsaved] }, seconds: 30 }));
  render();
  const { images = [], message } = await request.catch((error) => error);
  if (gridRequest !== request) return;
  if (images.length) return showGrid(images);
  if (!message) passed.clear();
  review(current ?? upcoming()[0] ?? null);
  if (message) say(`The grid did not load. ${message}`, true);
  else if (current) say("The remaining images are answered one at a time.");
}

function record(shown, label, inGrid) {
  const note = remark.value.trim().replace(/\p{Surrogate}/gu, "") || null;
  for (const { image, picture } of shown) {
    strip.keepThumbnail(image, picture);
    drafts.delete(image);
  }
  sitting.change(shown.map(({ image }) => ({ image, label, note, grid: inGrid, saw_guess: guessesSeen.has(image) })));
  refusals = [];
  write("spoken", `${counted(shown.length, "image")}: ${named(label)}. ${counted(sitting.answers.size, "answer")} in this sitting.`);
  exchangeSoon();
}

function give(label) {
  if (isLocked()) return;
  if (grid.isOpen()) return giveSelection(label);
  if (!viewer.picture()) return void (current && !loadError && say("No answer was taken, since the image had not loaded.", true));
  const given = sitting.answers.get(current);
  if (given?.label !== label || (given.note ?? "") !== remark.value.trim()) {
    record([{ image: current, picture: viewer.picture() }], label, false);
  }
  review(upcoming()[0] ?? null);
}

function giveSelection(label) {
  if (!grid.selection().length) return say("Select the images first, and then their class.", true);
  record(grid.selection(), label, true);
  grid.render(sitting.answers);
  setRemark("");
  say("");
  if (grid.images().length) render();
  else nextGrid();
}

function undo() {
  const last = undoable();
  const images = last.map(({ image }) => image);
  sitting.change(last.map(({ image, id }) => ({ image, undoes: id })));
  for (const { image, note } of last) if (note) drafts.set(image, note);
  desk.next = [...new Set([...images, ...desk.next])];
  gridRequest = null;
  if (!last[0].grid) show(images[0]);
  else if (grid.holds(images)) grid.render(sitting.answers);
  else showGrid(images);
  say(`Undone: ${named(last[0].label)}${last[0].grid ? `, for ${counted(last.length, "image")}` : ""}`);
  render();
  exchangeSoon();
}

async function showGuess(image) {
  try {
    const { guess } = await ask(`guess/${image}`);
    if (!showing().includes(image)) return;
    if (guess) guessesSeen.add(image);
    if (grid.isOpen()) grid.showGuess(image, guess);
    else say(guess ? `The model guesses ${guess}.` : "There is no guess for this image.");
  } catch (error) {
    say(`The guess did not load. ${error.message}`, true);
  }
}

let timer = null;
let exchanging = false;
let again = false;

function exchangeSoon() {
  again = true;
  if (exchanging) return;
  clearTimeout(timer);
  timer = setTimeout(exchange);
}

// One exchange at a time, so that changes arrive in order.
async function exchange() {
  [exchanging, again] = [true, false];
  try {
    if (!setup) start(await ask("setup"));
    const disputed = new Set([...sitting.answers.values()].filter((each) => each.dispute).map(({ image }) => image));
    const isFirst = !desk;
    desk = await sitting.exchange(showing(), desk ? upcoming() : []);
    trouble = null;
    refusals.push(...desk.refused);
    grid.render(sitting.answers);
    if (!current && !grid.isOpen() && !gridRequest && upcoming().length) show(upcoming()[0]);
    else if (loadError) loadCurrent();
    pictures.fetchAhead(upcoming());
    const news = Object.values(desk.sitting).find((each) => each?.dispute && !disputed.has(each.image));
    if (news && !isFirst) say(`An answer in your strip is disputed. ${news.dispute}`, true);
  } catch (error) {
    trouble = error;
  }
  exchanging = false;
  render();
  // A hidden tab stops asking, which frees its images for other people.
  if (trouble) timer = setTimeout(exchange, trouble.status ? POLL_MS : RETRY_MS);
  else if (again || sitting.unsavedCount()) exchangeSoon();
  else if (!document.hidden) timer = setTimeout(exchange, POLL_MS);
}

function start(given) {
  setup = given;
  if (setup.token) useToken(setup.token);
  write("title", `${setup.site}: labelling as ${setup.who}`);
  sitting.open(setup);
  classes.build(setup.classes, give);
  keys.listen((step) => desk && browse(step));
}

byId("skip").onclick = once(() => give(null));
byId("undo").onclick = once(undo);
byId("guess").onclick = () => showing().forEach(showGuess);
byId("all").onclick = () => grid.selectAll();
byId("grid").onclick = () => desk && (grid.isOpen() ? review(upcoming()[0] ?? null) : nextGrid());
byId("zoom").onclick = () => {
  if (!grid.isOpen()) viewer.toggleZoom();
  else if (grid.focused()) review(grid.focused());
  else say("Select an image first, to open it alone.");
};
byId("onward").onclick = once(() => {
  if (!desk) return;
  for (const image of showing().filter((each) => !sitting.answers.has(each))) {
    passed.delete(image);
    passed.add(image);
  }
  if (grid.isOpen()) nextGrid();
  else review(upcoming()[0] ?? null);
});
byId("note").onclick = () => {
  remark.hidden = false;
  remark.focus();
};
remark.oninput = () => current && drafts.set(current, remark.value);
remark.onkeydown = (event) => void (["Enter", "Escape"].includes(event.key) && !event.isComposing && remark.blur());
// A note on an earlier answer needs no second press of its class.
remark.onchange = () => {
  const given = sitting.answers.get(current);
  if (!given || !viewer.picture() || isLocked()) return;
  record([{ image: current, picture: viewer.picture() }], given.label, false);
  render();
};
document.onvisibilitychange = window.ononline = exchangeSoon;
window.onbeforeunload = (event) => void (sitting.unsavedCount() && (trouble || !sitting.survivesReload) && event.preventDefault());
exchangeSoon();
