// Giving answers, taking them back, and putting a case off.

import { byId, counted, noun, redraw, say, write } from "./dom.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import { named } from "./labels.js";
import { goOn, nextGrid, open, showGrid } from "./moving.js";
import * as pace from "./pace.js";
import { exchangeSoon } from "./polling.js";
import * as sitting from "./sitting.js";
import { coversGrid, isLocked, later, notes, showing, state, undoable } from "./state.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

const remark = byId("remark");
const labelsOf = (answers) => [...new Set(answers.map(named))].join("; ");

// Whether this press may act on what is on screen.
export function isMeant() {
  if (state.classesChanged) say("No answer was taken. Press Enter, or Go on, first.", true);
  else if (pace.isTooSoon()) say("A press came before you could see this, and was ignored.");
  return !isLocked() && !pace.isTooSoon();
}

// Whether this press may answer the single case.
export function canAnswer() {
  if (!isMeant()) return false;
  if (state.current && !viewer.picture() && !state.loadError) say(`No answer was taken, since the ${noun} had not loaded.`, true);
  return Boolean(viewer.picture());
}

// Each of `given` has an image, its picture, a label, and perhaps the findings that were `asked`.
function record(given, inGrid) {
  const note = remark.value.trim().replace(/\p{Surrogate}/gu, "") || null;
  for (const { image, picture } of given) {
    strip.keepThumbnail(image, picture);
    notes.delete(image);
    later.delete(image);
  }
  sitting.change(given.map(({ image, label, asked }) => ({ image, label, asked, note, grid: inGrid, saw_guess: guesses.wasSeen(image) })));
  write("spoken", `${counted(given.length, noun)}: ${labelsOf(given)}. ${counted(sitting.answers.size, "answer")} in this sitting.`);
  exchangeSoon();
}

const recordSingle = ({ label, asked }) => record([{ image: state.current, picture: viewer.picture(), label, asked }], false);

export function giveSingle(answer) {
  if (!canAnswer()) return;
  const given = sitting.hasAnswered(state.current) && sitting.answers.get(state.current);
  const isRepeat = given && given.label === answer.label && (given.note ?? "") === remark.value.trim();
  if (!isRepeat || sitting.voids.has(state.current)) recordSingle(answer);
  state.target.forget([state.current]);
  goOn();
}

// `answerTo` gives a tile's answer.
export function giveTiles(tiles, answerTo) {
  if (!isMeant()) return;
  if (!tiles.length) return say(`Select the ${noun}s first, and then the answer.`, true);
  record(tiles.map((tile) => ({ image: tile.image, picture: tile.picture, ...answerTo(tile) })), true);
  state.target.forget(tiles.map(({ image }) => image));
  goOn();
}

export function undo() {
  if (!isMeant()) return;
  const last = undoable();
  const images = last.map(({ image }) => image);
  const [first] = last;
  const finding = first.grid ? first.asked?.[0] : grid.finding;
  sitting.change(last.map(({ image, id }) => ({ image, undoes: id })));
  for (const { image, note } of last) if (note && !sitting.hasAnswered(image)) notes.set(image, note);
  state.desk.next = [...new Set([...images, ...state.desk.next])];
  if (grid.holds(images, finding) && !sitting.hasAnswered(first.image)) goOn();
  else if (first.grid) showGrid(images, { finding, selected: last.filter(({ label }) => finding && label === finding).map(({ image }) => image) });
  else open(first.image);
  say(`Undone: ${labelsOf(last)}${first.grid ? `, for ${counted(last.length, noun)}` : ""}`);
  exchangeSoon();
}

export function leaveForLater() {
  if (coversGrid()) return goOn();
  if (!isMeant()) return;
  for (const image of showing().filter((each) => !sitting.hasAnswered(each))) {
    later.delete(image);
    later.add(image);
  }
  if (grid.isOpen()) nextGrid();
  else goOn();
}

byId("note").onclick = () => {
  remark.hidden = false;
  remark.focus();
};
remark.oninput = () => state.current && notes.set(state.current, remark.value);
remark.onkeydown = (event) => void (["Enter", "Escape"].includes(event.key) && !event.isComposing && remark.blur());
// A note on an earlier answer needs no second press of its class.
remark.onchange = () => {
  if (!sitting.hasAnswered(state.current) || !viewer.picture() || isLocked()) return;
  recordSingle(sitting.answers.get(state.current));
  redraw();
};
