// From case to case, and in and out of the grid. Nothing here waits for the site before it goes on.

import * as cine from "./cine.js";
import * as classes from "./classes.js";
import { byId, noun, redraw, say } from "./dom.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import * as heat from "./heat.js";
import * as pace from "./pace.js";
import * as pictures from "./pictures.js";
import { exchangeSoon } from "./polling.js";
import { ask } from "./site.js";
import * as sitting from "./sitting.js";
import { later, notes, state, upcoming } from "./state.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

function setRemark(text) {
  Object.assign(byId("remark"), { value: text, hidden: !text });
}

function view(image, views) {
  viewer.show(image, views);
  cine.start();
}

export function clearScreen() {
  state.current = state.loadError = state.gridRequest = null;
  state.target?.reset();
  guesses.clearSingle();
  classes.forgetDigits();
  heat.hide();
  view(null);
  say("");
  setRemark("");
  pace.screenChanged();
}

// Shows one case, or none. An open grid waits behind it.
export function open(image) {
  clearScreen();
  grid.cover();
  state.current = image;
  setRemark(notes.get(image) ?? (sitting.voids.get(image) ?? sitting.answers.get(image))?.note ?? "");
  view(image, pictures.ready(image));
  if (image) loadCurrent();
  redraw();
  exchangeSoon();
}

export async function loadCurrent() {
  const image = state.current;
  try {
    const views = await pictures.load(image);
    if (state.current !== image || viewer.picture()) return;
    if (state.loadError) say("");
    state.loadError = null;
    view(image, views);
    pace.screenChanged();
  } catch (error) {
    if (state.current !== image) return;
    if (error.status === 403) exchangeSoon();
    if (error.status === 404 && !sitting.hasAnswered(image)) return leaveGone();
    state.loadError = error;
    say(`This ${noun} did not load. ${error.message}`, true);
  }
  redraw();
}

export function leaveGone() {
  state.desk.next = state.desk.next.filter((each) => each !== state.current);
  goOn();
  say(`One ${noun} has gone from the site.`);
}

// Back to the grid, or else to the next case.
export function goOn() {
  if (!grid.isOpen()) return open(upcoming()[0] ?? null);
  clearScreen();
  grid.render(state.desk);
  grid.reveal();
  if (!grid.images().length) nextGrid();
  redraw();
}

// Along the strip, and past its end to what waits.
export function browse(step) {
  const images = strip.images();
  const at = (images.includes(state.current) ? images.indexOf(state.current) : images.length) + step;
  if (at === images.length) goOn();
  else if (images[at]) open(images[at]);
}

// `question` has the finding that is asked for, if the site has findings, and the cases to select.
export function showGrid(images, question) {
  clearScreen();
  grid.open(images, question);
  guesses.showInGrid().then(redraw);
  redraw();
  exchangeSoon();
}

// The site chooses the next finding when no case is left for this one.
export async function nextGrid(wanted = grid.finding, putOff = [...later]) {
  const waiting = [...sitting.answers.values()].filter((answer) => answer.unsaved);
  const unsaved = Object.fromEntries(waiting.map(({ image, asked }) => [image, asked ?? null]));
  const body = { size: grid.size(), without: putOff, finding: wanted, unsaved };
  const request = (state.gridRequest = ask("grid", { body, seconds: 30 }));
  redraw();
  const { images = [], finding, message } = await request.catch((error) => error);
  if (state.gridRequest !== request) return;
  if (images.length) {
    showGrid(images, { finding });
    if (wanted && finding !== wanted) say(`No ${noun} is left for ${wanted}, so the question has changed.`, true);
    return;
  }
  if (!message && putOff.length && !grid.isOpen()) return nextGrid(wanted, []);
  const staying = grid.isOpen() ? null : state.current;
  grid.close();
  open(staying ?? upcoming()[0] ?? null);
  if (message) say(`The grid did not load. ${message}`, true);
  else if (state.current) say(`The remaining ${noun}s are answered one at a time.`);
}

export function toggleGrid() {
  if (!state.desk || state.setup.review) return;
  if (!grid.isOpen()) return nextGrid();
  grid.close();
  goOn();
}
