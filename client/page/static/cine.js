// Scrolling through a stack of frames, and playing it. Views with as many frames move together.

import { byId, redraw, say } from "./dom.js";
import * as light from "./light.js";
import { decoded } from "./pictures.js";
import * as reel from "./reel.js";
import * as viewer from "./viewer.js";

const AHEAD = 150; // frames of each view, around the one that is shown
const STACK_RATE = 10; // frames a second, where the file names none
const FIRST_MS = 100; // in which the first frame is drawn, before any other is fetched
const LATE_MS = 1000; // for which a caption says that playing was slowed
const LEAP = 0.1; // of a stack, for Page Up and Page Down
const [bar, slider, play] = ["cine", "slice", "play"].map(byId);

let stacks = []; // the panes of several frames. Each is to show frame `at`, and shows `shown`
let chosen = null; // the one that keys and the slider move
let timer = null; // while it plays
let starting = null;
let playsClips = false; // it stays on from clip to clip
let failed = false;
let lateAt = -Infinity; // when a frame last came too late

const together = () => stacks.filter(({ frames }) => frames === chosen.frames);
const isBehind = () => stacks.some(({ at, shown }) => at !== shown);
const wish = (pane, frame = pane.at) => ({ image: pane.image, view: pane.index, frame, deep: light.needsDepth(pane.cover) });
// Of several volumes, the same slice of the next is the next in time.
const stride = ({ slices, frames }) => (slices < frames ? slices : 1);

export const hasStack = () => chosen !== null;
export const isWaiting = () => isBehind() && !timer && !failed;

// After the viewer has been given a case, or none.
export function start() {
  pause();
  clearTimeout(starting);
  stacks = viewer.panes.filter(({ frames }) => frames > 1);
  for (const pane of stacks) pane.at = pane.shown = pane.first;
  chosen = stacks[0] ?? null;
  failed = false;
  reel.clear(arrived);
  bar.hidden = !chosen;
  if (!chosen) return;
  byId("view").hidden = together().length === stacks.length;
  describe();
  if (playsClips && chosen.rate) playOn();
  starting = setTimeout(() => moveTo(chosen.at), FIRST_MS);
}

function position({ shown, frames, slices, rate }) {
  if (slices === frames || slices === 1) return `${rate ? "frame" : "slice"} ${shown + 1} of ${frames}`;
  return `slice ${(shown % slices) + 1} of ${slices}, volume ${Math.floor(shown / slices) + 1} of ${Math.ceil(frames / slices)}`;
}

// A caption names the frame that can be seen, which may lag behind the slider.
function describe() {
  const slowed = timer && performance.now() - lateAt < LATE_MS ? " (slowed)" : "";
  for (const pane of stacks) {
    pane.caption.textContent = [pane.name, position(pane) + slowed].filter(Boolean).join(": ");
    pane.caption.classList.toggle("chosen", !byId("view").hidden && pane.frames === chosen.frames);
  }
  Object.assign(slider, { max: chosen.frames - 1, value: chosen.at, ariaValueText: position(chosen) });
}

// The frames that a pane will want, the soonest first. A clip's are cheap to decode only in their order.
function nearest(pane) {
  const playing = timer && pane.frames === chosen.frames;
  const next = (_, turn) => {
    if (playing || pane.rate) return (pane.at + turn * stride(pane)) % pane.frames;
    return pane.at + (turn % 2 ? (turn + 1) / 2 : -turn / 2);
  };
  return [...new Set(Array.from({ length: AHEAD }, next))].filter((frame) => frame >= 0 && frame < pane.frames);
}

function moveTo(frame) {
  for (const pane of together()) pane.at = Math.max(0, Math.min(pane.frames - 1, frame));
  if (failed) say("");
  failed = false;
  const wishes = stacks.flatMap((pane) => nearest(pane).map((each, turn) => ({ ...wish(pane, each), turn })));
  reel.want(wishes.sort((a, b) => a.turn - b.turn), Boolean(chosen.rate));
  stacks.forEach(draw);
  describe();
  if (!timer) redraw();
}

function arrived({ view, frame }, error) {
  if (!error) stacks.forEach(draw);
  else if (stacks.some(({ index, at, shown }) => index === view && at === frame && at !== shown)) fail(error);
}

function fail(error) {
  failed = true;
  pause();
  say(`A frame did not load. ${error.message}`, true);
  redraw();
}

export const tryAgain = () => failed && moveTo(chosen.at);

async function draw(pane) {
  const frame = pane.at;
  const found = reel.get(wish(pane));
  if (!found || pane.decoding || pane.shown === frame) return;
  pane.decoding = true;
  const picture = await decoded(found.file).catch((error) => error);
  pane.decoding = false;
  if (!stacks.includes(pane)) return;
  if (picture instanceof Error) return fail(picture);
  pane.shown = frame;
  viewer.place(pane, picture, { view: pane.index, frame }, found.known);
  describe();
  draw(pane);
  if (!timer) redraw();
}

// A frame that is late slows the clip, and none is skipped.
function playOn() {
  const advance = () => {
    if (isBehind()) lateAt = performance.now();
    else moveTo((chosen.at + stride(chosen)) % chosen.frames);
  };
  timer = setInterval(advance, 1000 / (chosen.rate || STACK_RATE));
  play.ariaPressed = true;
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.ariaPressed = false;
}

export function goTo(frame) {
  pause();
  moveTo(frame);
}

export const step = (frames) => goTo(chosen.at + frames);
export const leap = (sign) => step(sign * Math.ceil(LEAP * chosen.frames));

export function choose(pane) {
  if (pane.frames === chosen.frames) return;
  chosen = pane;
  goTo(chosen.at);
}

slider.oninput = () => goTo(slider.valueAsNumber);
play.onclick = () => {
  if (!chosen) return;
  if (timer) pause();
  else playOn();
  playsClips = Boolean(timer);
  moveTo(chosen.at);
};
byId("view").onclick = () => {
  const lengths = [...new Set(stacks.map(({ frames }) => frames))];
  const next = lengths[(lengths.indexOf(chosen?.frames) + 1) % lengths.length];
  if (next) choose(stacks.find(({ frames }) => frames === next));
};
light.onChange(() => chosen && moveTo(chosen.at));
