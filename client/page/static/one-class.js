// A site of classes: a class's key gives it at once. findings.js has the same functions.

import { giveSingle, giveTiles } from "./answering.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import * as sitting from "./sitting.js";
import { state } from "./state.js";

export function choose(label) {
  if (grid.isShown()) giveTiles(grid.selection(), () => ({ label }));
  else giveSingle({ label });
}

export const cannotTell = () => choose(null);

// What Enter does at this moment, if anything.
export function offer() {
  if (grid.isShown()) {
    const tiles = grid.guessed();
    const take = () => giveTiles(tiles, ({ guess }) => ({ label: guess.label }));
    return tiles.length ? { text: `Accept ${tiles.length} ${tiles.length === 1 ? "guess" : "guesses"}`, take } : null;
  }
  if (sitting.answers.has(state.current)) return null;
  const label = state.desk.labels[state.current];
  if (label) return { text: "Confirm", take: () => choose(label) };
  return guesses.single && { text: "Accept the guess", take: () => choose(guesses.single.label) };
}

export function notice() {
  if (grid.isShown()) return "";
  const given = sitting.answers.get(state.current);
  if (given) return given.dispute ? "" : "Choose a class to change it.";
  const label = state.desk.labels[state.current];
  return label ? `Labelled ${label}. Confirm that, or choose another class.` : "";
}

// The properties of a class's button.
export function look(name) {
  const given = sitting.answers.get(state.current);
  return { ariaCurrent: name === (given ? given.label : state.desk.labels[state.current]) };
}

// An answer is given by one press, so none is ever half made.
export const render = () => {};
export const reset = () => false;
export const forget = () => {};
