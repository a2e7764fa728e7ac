// Starts the page, takes the site's replies, and gives each tool its work.

import { leaveForLater, undo } from "./answering.js";
import * as cine from "./cine.js";
import * as classes from "./classes.js";
import { byId, callThem, drawBy, once, redraw, say, write } from "./dom.js";
import * as anyFindings from "./findings.js";
import * as gestures from "./gestures.js";
import * as grid from "./grid.js";
import * as guesses from "./guesses.js";
import * as heat from "./heat.js";
import * as keys from "./keys.js";
import { setFindings } from "./labels.js";
import * as light from "./light.js";
import { browse, clearScreen, goOn, leaveGone, loadCurrent, open, toggleGrid } from "./moving.js";
import * as oneClass from "./one-class.js";
import * as pace from "./pace.js";
import * as pictures from "./pictures.js";
import { keepInTouch } from "./polling.js";
import { offer, render } from "./screen.js";
import { ask, leave, useToken } from "./site.js";
import * as sitting from "./sitting.js";
import { coversGrid, isIdle, later, showing, state, upcoming } from "./state.js";
import * as strip from "./strip.js";
import * as viewer from "./viewer.js";

function start(setup) {
  state.setup = setup;
  state.target = setup.findings ? anyFindings : oneClass;
  if (setup.token) useToken(setup.token);
  callThem(setup.cases ? "case" : "image");
  write("title", `${setup.site}: ${setup.review ? "reviewing" : "labelling"} as ${setup.who}`);
  if (setup.review) write("finished", "No label is left to review.");
  byId("grid").hidden = setup.review;
  byId("heat").hidden = !setup.heat;
  const has = { classes: !setup.findings, findings: setup.findings, cases: setup.cases };
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !has[part.dataset.for];
  if (setup.findings) byId("decide").append(byId("accept"));
  light.offerWindows(setup.windows);
  sitting.open(setup);
}

function takeClasses(reply) {
  const differ = classes.build(reply.classes, state.target.choose);
  if (state.setup.findings) setFindings(reply.classes.map(({ name }) => name));
  if (!state.desk || !(differ || reply.splits !== state.desk.splits)) return;
  state.classesChanged = true;
  state.target.forget();
  guesses.clearSingle();
  guesses.showInGrid(false);
  if (grid.finding) grid.close(); // its question may no longer exist
  pace.screenChanged();
}

function take(reply) {
  const news = state.desk && reply.sitting.find((each) => each.dispute && !each.undone && !strip.isDisputed(each.image));
  if (reply.classes) takeClasses(reply);
  state.desk = reply;
  for (const image of [...reply.lost, ...reply.gone]) {
    pictures.forget(image);
    strip.forget(image);
  }
  grid.render(reply);
  if (reply.gone.includes(state.current)) leaveGone();
  else if (isIdle() && upcoming().length) goOn();
  else if (state.loadError) loadCurrent();
  cine.tryAgain();
  pictures.fetchAhead(upcoming());
  light.fetchAhead(upcoming().filter((image) => image !== state.current));
  if (news) say(`An answer in your strip is disputed. ${news.dispute}`, true);
}

// A link that has ended shows nothing, not even what was fetched ahead.
function shut() {
  state.desk = null;
  clearScreen();
  grid.close();
  viewer.clear();
  pictures.forget();
  light.forget();
  strip.forget();
  classes.render(false);
  byId("guide").close();
  for (const id of ["notice", "question", "work"]) write(id, "");
  for (const id of ["all", "accept", "back", "finished"]) byId(id).hidden = true;
}

async function exchange() {
  try {
    if (!state.setup) start(await ask("setup"));
    take(await sitting.exchange({ showing: showing(), ahead: state.desk ? upcoming() : [], later: [...later] }));
    state.trouble = null;
  } catch (error) {
    state.trouble = error;
    if (error.status === 403) shut();
  }
  redraw();
  return state.trouble;
}

// Esc closes one thing, and puts the case off only when nothing is left to close.
function closeOne() {
  if (state.target.reset()) redraw();
  else if (light.isOpen()) light.toggle();
  else if (viewer.isZoomed()) viewer.toggleZoom();
  else if (heat.isOn()) heat.hide();
  else if (grid.isShown() && grid.selection().length) grid.selectAll(false);
  else return false;
  return true;
}

function toggleGuess() {
  if (!state.current && !grid.isShown()) return;
  const shown = grid.isShown() ? guesses.showInGrid(!guesses.onInGrid) : guesses.showSingle(state.current);
  shown.then(redraw);
  redraw();
}

function toggleHeat() {
  if (heat.isOn()) heat.hide();
  else if (state.setup.heat && viewer.picture()) heat.show(state.current, viewer.picture());
}

function zoom() {
  if (coversGrid()) goOn();
  else if (!grid.isShown()) viewer.toggleZoom();
  else if (grid.focused()) open(grid.focused());
}

byId("skip").onclick = once(() => state.target.cannotTell());
byId("undo").onclick = once(undo);
byId("onward").onclick = once(leaveForLater);
byId("back").onclick = goOn;
byId("guess").onclick = toggleGuess;
byId("grid").onclick = toggleGrid;
byId("zoom").onclick = zoom;
byId("all").onclick = () => grid.isShown() && grid.selectAll();
byId("heat").onclick = toggleHeat;
byId("accept").onclick = once(() => offer()?.take());
byId("dismiss").onclick = () => {
  sitting.dismissVoids();
  redraw();
};
drawBy(render);
keys.listen({ browse, closeOne, isOff: () => !state.desk });
gestures.listen();
window.onpagehide = leave;
keepInTouch(exchange);
