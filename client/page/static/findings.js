// A site of findings. A single case gets its findings ticked, and Enter saves them. The grid asks
// for one finding. An answer with no finding always takes the key for "none".

import { canAnswer, giveSingle, giveTiles, isMeant } from "./answering.js";
import * as classes from "./classes.js";
import { byId, noun, once, redraw, say, write } from "./dom.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import { ABSENT, NONE, PRESENT, UNSURE, answerOf, findings, marksOf, named } from "./labels.js";
import { nextGrid } from "./moving.js";
import * as sitting from "./sitting.js";
import { isIdle, isLocked, state } from "./state.js";

const PRESSED = { [PRESENT]: "true", [ABSENT]: "false", [UNSURE]: "mixed" };
const [none, unsure] = ["none", "unsure"].map(byId);

const drafts = new Map(); // by case: { marks, isNone }, until they are saved
let doubting = false; // the next finding is marked "cannot tell"

const noneKey = () => (classes.usesKey("0") ? "X" : "0");
const nothing = () => marksOf({ label: NONE });
const isBlank = (marks) => [...marks.values()].every((mark) => mark === ABSENT);

// The ticks of the single case, where they come from, and whether "none" has been said.
function ticks() {
  const image = state.current;
  if (drafts.has(image)) return { ...drafts.get(image), from: "reader" };
  const given = sitting.answers.get(image);
  const isWhole = sitting.hasAnswered(image);
  const [from, label] = given && isWhole ? ["answer", given.label] : proposal(image);
  const marks = label ? marksOf({ label }) : nothing();
  if (given && !isWhole) for (const [name, mark] of marksOf(given)) marks.set(name, mark);
  return { marks, from, isNone: label === NONE && isBlank(marks) };
}

function proposal(image) {
  if (state.desk.labels[image]) return ["review", state.desk.labels[image]];
  return guesses.single ? ["guess", guesses.single.label] : [];
}

function tick(name) {
  if (!canAnswer()) return;
  const marks = new Map(ticks().marks);
  const mark = doubting ? UNSURE : PRESENT;
  marks.set(name, marks.get(name) === mark ? ABSENT : mark);
  drafts.set(state.current, { marks, isNone: false });
  doubting = false;
  say("");
  write("spoken", `${name}: ${marks.get(name)}.`);
  redraw();
}

// A selection is never carried over to another question.
function askFor(name) {
  if (!isMeant()) return;
  if (grid.selection().length) return say(`First press Enter, which saves the selected as having ${grid.finding}, or Esc.`, true);
  if (name !== grid.finding) nextGrid(name);
}

export const choose = (name) => (grid.isShown() ? askFor(name) : tick(name));

export function cannotTell() {
  if (grid.isShown()) giveTiles(grid.selection(), () => ({ label: null, asked: [grid.finding] }));
  else giveSingle({ label: null, asked: findings });
}

function saveSingle() {
  const { marks, isNone, from } = ticks();
  if (!isBlank(marks) || isNone) giveSingle(answerOf(marks));
  else if (from === "answer") cannotTell();
  else if (canAnswer()) say(`Nothing is ticked. Tick a finding, or choose None (${noneKey()}).`, true);
}

function saveGrid(noneHasIt) {
  if (!isMeant()) return;
  const selected = grid.selection();
  if (grid.isLoading()) return say(`No answer was taken, since some ${noun}s had not loaded.`, true);
  if (!selected.length && !noneHasIt) return say(`Select those with ${grid.finding}, or choose None (${noneKey()}).`, true);
  giveTiles(grid.seen(), (tile) => ({ label: selected.includes(tile) ? grid.finding : NONE, asked: [grid.finding] }));
}

// It goes on at once only if that loses nothing. Otherwise it clears what is chosen.
// In a review it waits too, since an Enter from habit would confirm the next label.
function sayNone() {
  if (grid.isShown()) {
    if (!grid.selection().length) return saveGrid(true);
    grid.selectAll(false);
    return say("The selection is cleared. Choose None again to save that.");
  }
  const { marks, from } = ticks();
  if (from === "guess" || (isBlank(marks) && from !== "review")) return giveSingle(answerOf(nothing()));
  if (!canAnswer()) return;
  drafts.set(state.current, { marks: nothing(), isNone: true });
  redraw();
}

export function offer() {
  if (isIdle()) return null;
  if (grid.isShown()) return { text: "Save", take: () => saveGrid(false) };
  return { text: { review: "Confirm", guess: "Accept the guess" }[ticks().from] ?? "Save", take: saveSingle };
}

export function notice() {
  if (grid.isShown()) return "The others are saved as without it.";
  if (doubting) return "Which finding can you not tell?";
  const label = state.desk.labels[state.current];
  if (sitting.hasAnswered(state.current)) return drafts.has(state.current) ? "Your change is not saved until you press Enter." : "";
  return label ? `Labelled ${named({ label, asked: findings })}. Confirm that, or change it.` : "";
}

export function look(name) {
  if (grid.isShown()) return { ariaCurrent: name === grid.finding, ariaPressed: null };
  return { ariaCurrent: false, ariaPressed: PRESSED[ticks().marks.get(name)] };
}

export function render() {
  none.firstChild.textContent = none.ariaKeyShortcuts = noneKey();
  none.disabled = isLocked() || isIdle();
  none.ariaPressed = !grid.isShown() && ticks().isNone;
  unsure.disabled = none.disabled || grid.isShown();
  unsure.ariaPressed = doubting;
  write("question", grid.isShown() ? `Select every ${noun} with ${grid.finding}` : "");
}

// Returns whether a mark was half made.
export function reset() {
  const was = doubting;
  doubting = false;
  return was;
}

// Drops the ticks of these cases, or of all.
export function forget(images = [...drafts.keys()]) {
  for (const image of images) drafts.delete(image);
}

none.onclick = once(sayNone);
unsure.onclick = () => {
  doubting = !doubting;
  redraw();
};
