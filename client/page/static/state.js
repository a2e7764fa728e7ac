// What the page knows at this moment, and what follows from it.

import * as grid from "./grid.js";
import * as sitting from "./sitting.js";

export const state = {
  setup: null,
  target: null, // how this site's labels are given: one-class.js or findings.js
  desk: null, // the site's last account of what waits
  trouble: null, // why the last exchange failed
  current: null, // the single case
  loadError: null, // why it is not on screen
  gridRequest: null,
  classesChanged: false, // and the reader has not yet seen that
};
export const later = new Set(); // put off, in that order
export const notes = new Map(); // that wait for their answer, by case

export const showing = () => [...new Set([...(state.current ? [state.current] : []), ...grid.unanswered()])];
export const isIdle = () => !state.current && !grid.isOpen() && !state.gridRequest;
export const isLocked = () => !state.desk || state.classesChanged;
export const coversGrid = () => grid.isOpen() && !grid.isShown();

export function upcoming() {
  const turn = [...later];
  return state.desk.next.filter((image) => !sitting.hasAnswered(image)).sort((a, b) => turn.indexOf(a) - turn.indexOf(b));
}

// The last action, unless it answered a request of an earlier cycle.
export function undoable() {
  const last = sitting.lastAction();
  return last.every(({ batch }) => !batch || state.desk.batches.includes(batch)) ? last : [];
}
