// What is on screen, and what each tool does. Nothing here waits for the site before it goes on.

import * as classes from "./classes.js";
import { byId, counted, named, once, say, write } from "./dom.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import * as heat from "./heat.js";
import * as keys from "./keys.js";
import * as light from "./light.js";
import * as pace from "./pace.js";
import * as pictures from "./pictures.js";
import { keepInTouch } from "./polling.js";
import { ask, leave, useToken } from "./site.js";
import * as sitting from "./sitting.js";
import * as status from "./status.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

const remark = byId("remark");

let setup = null;
let desk = null; // the site's last account of what waits
let trouble = null; // why the last exchange failed
let current = null; // the single image
let loadError = null; // why it is not on screen
let gridRequest = null;
let classesChanged = false; // and the reader has not yet seen that
const later = new Set(); // put off, in that order
const drafts = new Map(); // notes that wait for their answer, by image

const showing = () => [...new Set([...(current ? [current] : []), ...grid.unanswered()])];
const isIdle = () => !current && !grid.isOpen() && !gridRequest;
const isLocked = () => !desk || classesChanged;
const coversGrid = () => grid.isOpen() && !grid.isShown();

function upcoming() {
  const turn = [...later];
  return desk.next.filter((image) => !sitting.answers.has(image)).sort((a, b) => turn.indexOf(a) - turn.indexOf(b));
}

// The last action, unless it answered a request of an earlier cycle.
function undoable() {
  const last = sitting.lastAction();
  return last.every(({ batch }) => !batch || desk.batches.includes(batch)) ? last : [];
}

// What Enter does at this moment, if anything.
function offer() {
  if (classesChanged) return { text: "Go on", take: acceptClasses };
  if (grid.isShown()) {
    const tiles = grid.guessed();
    const take = () => giveTiles(tiles.map(({ image, picture, guess }) => ({ image, picture, label: guess.label })));
    return tiles.length ? { text: `Accept ${tiles.length} ${tiles.length === 1 ? "guess" : "guesses"}`, take } : null;
  }
  if (sitting.answers.has(current)) return null;
  const label = desk.labels[current];
  if (label) return { text: "Confirm", take: () => give(label) };
  return guesses.single && { text: "Accept the guess", take: () => give(guesses.single.label) };
}

function noticeText() {
  if (classesChanged) return "The site's classes have changed, and perhaps their numbers. Look at them before you go on.";
  const shared = (image) => {
    const other = desk.shared[image];
    return other ? `${other === setup.who ? "Another tab" : other} has the same image on screen.` : "";
  };
  if (grid.isShown()) {
    return [`${grid.selection().length} of ${grid.images().length} selected.`, ...new Set(grid.images().map(shared))].join(" ").trim();
  }
  const given = sitting.answers.get(current);
  if (given) return `You answered: ${named(given.label)}. ${given.dispute ?? "Choose a class to change it."}`;
  if (desk.ended.includes(current)) return "Someone else has answered this image, or its request has ended.";
  const label = desk.labels[current];
  return [label ? `Labelled ${label}. Confirm that, or choose another class.` : "", shared(current)].join(" ").trim();
}

function render() {
  status.render(trouble, Boolean(desk));
  const loading = !desk || gridRequest || (current && !viewer.picture() && !loadError);
  document.body.ariaBusy = !trouble && Boolean(sitting.unsavedCount() || loading || grid.isLoading());
  byId("loading").hidden = !loading || trouble?.status === 403;
  byId("tools").inert = !desk;
  if (!desk) return;
  const given = sitting.answers.get(current);
  const done = Math.max(0, Math.min(desk.total, desk.done + sitting.gain()));
  const usable = !isLocked() && !isIdle();
  const offered = offer();
  write("count", `${done} of ${desk.total} done`);
  write("notice", noticeText());
  Object.assign(byId("bar"), { max: desk.total || 1, value: done });
  byId("finished").hidden = !isIdle() || done < desk.total;
  if (isIdle() && done < desk.total) byId("loading").hidden = false;
  for (const id of ["skip", "onward", "zoom", "guess", "heat", "note"]) byId(id).disabled = !usable;
  byId("skip").ariaCurrent = given?.label === null;
  byId("undo").disabled = isLocked() || !undoable().length;
  byId("grid").ariaPressed = grid.isOpen();
  byId("guess").ariaPressed = grid.isShown() ? guesses.onInGrid : Boolean(guesses.single);
  byId("back").hidden = !coversGrid();
  byId("all").hidden = !grid.isShown();
  byId("all").lastChild.textContent = grid.allSelected() ? " Select none" : " Select all";
  byId("accept").hidden = !offered;
  if (offered) byId("accept").lastChild.textContent = ` ${offered.text}`;
  classes.render(!isIdle(), given ? given.label : desk.labels[current]);
  strip.render(sitting.answers, sitting.voids, current, open);
}

function setRemark(text) {
  remark.value = text;
  remark.hidden = !text;
}

function clearScreen() {
  current = loadError = gridRequest = null;
  guesses.clearSingle();
  classes.forgetDigits();
  heat.hide();
  say("");
  setRemark("");
  pace.screenChanged();
}

// Shows one image, or none. An open grid waits behind it.
function open(image) {
  clearScreen();
  grid.cover();
  current = image;
  setRemark(drafts.get(image) ?? (sitting.voids.get(image) ?? sitting.answers.get(image))?.note ?? "");
  viewer.show(image, pictures.ready(image));
  if (image) loadCurrent();
  render();
  exchangeSoon();
}

async function loadCurrent() {
  const image = current;
  try {
    const picture = await pictures.load(image);
    if (current !== image || viewer.picture()) return;
    if (loadError) say("");
    loadError = null;
    viewer.show(image, picture);
    pace.screenChanged();
  } catch (error) {
    if (current !== image) return;
    if (error.status === 403) exchangeSoon();
    if (error.status === 404 && !sitting.answers.has(image)) return leaveGone();
    loadError = error;
    say(`This image did not load. ${error.message}`, true);
  }
  render();
}

function leaveGone() {
  desk.next = desk.next.filter((each) => each !== current);
  goOn();
  say("An image has gone from the site.");
}

// Back to the grid, or else to the next image.
function goOn() {
  if (!grid.isOpen()) return open(upcoming()[0] ?? null);
  clearScreen();
  viewer.show(null);
  grid.render(sitting.answers, desk);
  grid.reveal();
  if (!grid.images().length) nextGrid();
  render();
}

// Along the strip, and past its end to what waits.
function browse(step) {
  const images = strip.images();
  const at = (images.includes(current) ? images.indexOf(current) : images.length) + step;
  if (at === images.length) goOn();
  else if (images[at]) open(images[at]);
}

function showGrid(images) {
  clearScreen();
  viewer.show(null);
  grid.open(images, render);
  guesses.showInGrid().then(render);
  render();
  exchangeSoon();
}

async function nextGrid(putOff = [...later]) {
  const unsaved = [...sitting.answers.values()].filter((answer) => answer.unsaved).map(({ image }) => image);
  const request = (gridRequest = ask("grid", { body: { size: grid.size(), without: [...putOff, ...unsaved] }, seconds: 30 }));
  render();
  const { images = [], message } = await request.catch((error) => error);
  if (gridRequest !== request) return;
  if (images.length) return showGrid(images);
  if (!message && putOff.length && !grid.isOpen()) return nextGrid([]);
  const staying = grid.isOpen() ? null : current;
  grid.close();
  open(staying ?? upcoming()[0] ?? null);
  if (message) say(`The grid did not load. ${message}`, true);
  else if (current) say("The remaining images are answered one at a time.");
}

// Whether this press may act on what is on screen.
function isMeant() {
  if (classesChanged) say("No answer was taken. Press Enter, or Go on, first.", true);
  else if (pace.isTooSoon()) say("A press came before you could see this, and was ignored.");
  return !isLocked() && !pace.isTooSoon();
}

// Each of `given` has an image, its picture and a label.
function record(given, inGrid) {
  const note = remark.value.trim().replace(/\p{Surrogate}/gu, "") || null;
  for (const { image, picture } of given) {
    strip.keepThumbnail(image, picture);
    drafts.delete(image);
    later.delete(image);
  }
  sitting.change(given.map(({ image, label }) => ({ image, label, note, grid: inGrid, saw_guess: guesses.wasSeen(image) })));
  write("spoken", `${counted(given.length, "image")}: ${labelsOf(given)}. ${counted(sitting.answers.size, "answer")} in this sitting.`);
  exchangeSoon();
}

const labelsOf = (answers) => [...new Set(answers.map(({ label }) => named(label)))].join(", ");

function give(label) {
  if (!isMeant()) return;
  if (grid.isShown()) return giveTiles(grid.selection().map(({ image, picture }) => ({ image, picture, label })));
  if (!viewer.picture()) return void (current && !loadError && say("No answer was taken, since the image had not loaded.", true));
  const given = sitting.answers.get(current);
  if (given?.label !== label || (given.note ?? "") !== remark.value.trim() || sitting.voids.has(current)) {
    record([{ image: current, picture: viewer.picture(), label }], false);
  }
  goOn();
}

function giveTiles(given) {
  if (!isMeant()) return;
  if (!given.length) return say("Select the images first, and then their class.", true);
  record(given, true);
  goOn();
}

function undo() {
  if (!isMeant()) return;
  const last = undoable();
  const images = last.map(({ image }) => image);
  sitting.change(last.map(({ image, id }) => ({ image, undoes: id })));
  for (const { image, note } of last) if (note && !sitting.answers.has(image)) drafts.set(image, note);
  desk.next = [...new Set([...images, ...desk.next])];
  if (grid.holds(images) && !sitting.answers.has(images[0])) goOn();
  else if (last[0].grid) showGrid(images);
  else open(images[0]);
  say(`Undone: ${labelsOf(last)}${last[0].grid ? `, for ${counted(last.length, "image")}` : ""}`);
  exchangeSoon();
}

function leaveForLater() {
  if (coversGrid()) return goOn();
  if (!isMeant()) return;
  for (const image of showing().filter((each) => !sitting.answers.has(each))) {
    later.delete(image);
    later.add(image);
  }
  if (grid.isOpen()) nextGrid();
  else goOn();
}

// Esc closes one thing, and puts the image off only when nothing is left to close.
function closeOne() {
  if (light.isOpen()) light.toggle();
  else if (viewer.isZoomed()) viewer.toggleZoom();
  else if (heat.isOn()) heat.hide();
  else if (grid.isShown() && grid.selection().length) grid.selectAll(false);
  else return false;
  return true;
}

function toggleGuess() {
  const shown = grid.isShown() ? guesses.showInGrid(!guesses.onInGrid) : guesses.showSingle(current);
  shown.then(render);
  render();
}

function toggleGrid() {
  if (!desk || setup.review) return;
  if (!grid.isOpen()) return nextGrid();
  grid.close();
  goOn();
}

function zoom() {
  if (coversGrid()) goOn();
  else if (!grid.isShown()) viewer.toggleZoom();
  else if (grid.focused()) open(grid.focused());
}

function start(given) {
  setup = given;
  if (setup.token) useToken(setup.token);
  write("title", `${setup.site}: ${setup.review ? "reviewing" : "labelling"} as ${setup.who}`);
  if (setup.review) write("finished", "No label is left to review.");
  byId("grid").hidden = setup.review;
  byId("heat").hidden = !setup.heat;
  sitting.open(setup);
}

function takeClasses(reply) {
  const differ = classes.build(reply.classes, give);
  if (!desk || !(differ || reply.splits !== desk.splits)) return;
  classesChanged = true;
  guesses.clearSingle();
  guesses.showInGrid(false);
  pace.screenChanged();
}

function acceptClasses() {
  if (pace.isTooSoon()) return;
  classesChanged = false;
  say("");
  render();
}

function take(reply) {
  const news = desk && reply.sitting.find((each) => each.dispute && !each.undone && !strip.isDisputed(each.image));
  if (reply.classes) takeClasses(reply);
  desk = reply;
  for (const image of [...desk.lost, ...desk.gone]) {
    pictures.forget(image);
    strip.forget(image);
  }
  grid.render(sitting.answers, desk);
  if (desk.gone.includes(current)) leaveGone();
  else if (isIdle() && upcoming().length) goOn();
  else if (loadError) loadCurrent();
  pictures.fetchAhead(upcoming());
  light.fetchAhead(upcoming().filter((image) => image !== current));
  if (news) say(`An answer in your strip is disputed. ${news.dispute}`, true);
}

// A link that has ended shows nothing, not even what was fetched ahead.
function shut() {
  desk = null;
  clearScreen();
  grid.close();
  viewer.clear();
  pictures.forget();
  light.forget();
  strip.forget();
  classes.render(false);
  byId("guide").close();
  write("notice", "");
  for (const id of ["all", "accept", "back", "finished"]) byId(id).hidden = true;
}

const exchangeSoon = keepInTouch(async () => {
  try {
    if (!setup) start(await ask("setup"));
    take(await sitting.exchange({ showing: showing(), ahead: desk ? upcoming() : [], later: [...later] }));
    trouble = null;
  } catch (error) {
    trouble = error;
    if (error.status === 403) shut();
  }
  render();
  return trouble;
});

byId("skip").onclick = once(() => give(null));
byId("undo").onclick = once(undo);
byId("onward").onclick = once(leaveForLater);
byId("back").onclick = goOn;
byId("guess").onclick = () => (current || grid.isShown()) && toggleGuess();
byId("grid").onclick = toggleGrid;
byId("zoom").onclick = zoom;
byId("all").onclick = () => grid.isShown() && grid.selectAll();
byId("heat").onclick = () => (heat.isOn() ? heat.hide() : setup.heat && viewer.picture() && heat.show(current, viewer.picture()));
byId("accept").onclick = once(() => offer()?.take());
byId("dismiss").onclick = () => {
  sitting.dismissVoids();
  render();
};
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
  record([{ image: current, picture: viewer.picture(), label: given.label }], false);
  render();
};
keys.listen({ browse, closeOne, isOff: () => !desk });
window.onpagehide = leave;
exchangeSoon();
