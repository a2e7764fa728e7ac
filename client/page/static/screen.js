// Draws the page's words and buttons from its state.

import * as cine from "./cine.js";
import * as classes from "./classes.js";
import { byId, noun, redraw, say, write } from "./dom.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import { named } from "./labels.js";
import { open } from "./moving.js";
import * as pace from "./pace.js";
import * as sitting from "./sitting.js";
import { coversGrid, isIdle, isLocked, state, undoable } from "./state.js";
import * as status from "./status.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

function acceptClasses() {
  if (pace.isTooSoon()) return;
  state.classesChanged = false;
  say("");
  redraw();
}

// What Enter does at this moment, if anything.
export const offer = () => (state.classesChanged ? { text: "Go on", take: acceptClasses } : state.target.offer());

function sharing(image) {
  const other = state.desk.shared[image];
  return other && `${other === state.setup.who ? "Another tab" : other} has the same ${noun} on screen.`;
}

function notices() {
  const { current, desk, target } = state;
  if (state.classesChanged) return ["The site's classes have changed, and perhaps their numbers. Look at them before you go on."];
  if (grid.isShown()) {
    return [`${grid.selection().length} of ${grid.images().length} selected.`, target.notice(), ...new Set(grid.images().map(sharing))];
  }
  const given = sitting.answers.get(current);
  if (sitting.hasAnswered(current)) return [`You answered: ${named(given)}.`, given.dispute, target.notice()];
  if (desk.ended.includes(current)) return [`Someone else has answered this ${noun}, or its request has ended.`];
  return [given && `So far you answered: ${named(given)}.`, target.notice(), sharing(current)];
}

function renderCounts() {
  const { desk } = state;
  const done = Math.max(0, Math.min(desk.total, desk.done + sitting.gain()));
  write("count", `${done} of ${desk.total}${state.setup.cases ? " cases" : ""} done`);
  write("work", desk.work ?? "");
  Object.assign(byId("bar"), { max: desk.total || 1, value: done });
  byId("finished").hidden = !isIdle() || done < desk.total;
  if (isIdle() && done < desk.total) byId("loading").hidden = false;
}

function renderTools() {
  const offered = offer();
  for (const id of ["skip", "onward", "zoom", "guess", "heat", "note"]) byId(id).disabled = isLocked() || isIdle();
  byId("skip").ariaCurrent = sitting.hasAnswered(state.current) && sitting.answers.get(state.current).label === null;
  byId("undo").disabled = isLocked() || !undoable().length;
  byId("grid").ariaPressed = grid.isOpen();
  byId("guess").ariaPressed = grid.isShown() ? guesses.onInGrid : Boolean(guesses.single);
  byId("back").hidden = !coversGrid();
  byId("all").hidden = !grid.isShown();
  byId("all").lastChild.textContent = grid.allSelected() ? " Select none" : " Select all";
  byId("accept").hidden = !offered;
  if (offered) byId("accept").lastChild.textContent = ` ${offered.text}`;
}

export function render() {
  const { current, desk, trouble } = state;
  status.render(trouble, Boolean(desk));
  const loading = !desk || state.gridRequest || (current && !viewer.picture() && !state.loadError);
  document.body.ariaBusy = !trouble && Boolean(sitting.unsavedCount() || loading || grid.isLoading() || cine.isWaiting());
  byId("loading").hidden = !loading || trouble?.status === 403;
  byId("tools").inert = byId("decide").inert = !desk;
  if (!desk) return;
  write("notice", notices().filter(Boolean).join(" "));
  renderCounts();
  renderTools();
  classes.render(!isIdle(), state.target.look);
  state.target.render();
  strip.render(sitting.answers, sitting.voids, current, open);
}
