// The single image: zooming and moving by mouse, touch and keys.

import { byId, element, say } from "./dom.js";
import * as light from "./light.js";
import { fetchPicture } from "./pictures.js";

const MAX_ZOOM = 32;
const CLICK_ZOOM = 3;
const CLICK_PIXELS = 6; // a pointer that moves further is dragging
const stage = byId("stage");
const frame = byId("frame");

let shown = null;
let surface = null; // for the light controls
let view = { scale: 1, x: 0, y: 0 };

export const isZoomed = () => view.scale > 1;
export const picture = () => shown && byId("picture");

function place(next) {
  byId("picture").replaceWith(Object.assign(next, { id: "picture", alt: "The image to label", hidden: false }));
}

export function show(image, next) {
  shown = next ? { image, needsOriginal: next.isReduced } : null;
  if (next) place(next);
  frame.hidden = !next;
  if (isZoomed()) setView(1, 0, 0);
  surface = { image, canvas: byId("deep") };
  light.follow(next ? [surface] : []);
}

// Also takes the last picture out of the document.
export function clear() {
  show(null);
  place(element("img"));
}

// The screen's copy stays until the original has arrived.
async function loadOriginal(asked) {
  asked.needsOriginal = false;
  try {
    const original = await fetchPicture(asked.image, { original: 1 });
    if (shown !== asked) return;
    place(original);
    light.follow([{ ...surface, query: { original: 1 }, asked: false }]);
    if (asked.failed) say("");
  } catch (error) {
    Object.assign(asked, { needsOriginal: true, failed: true });
    if (shown === asked) say(`The original did not load, so this shows less detail. ${error.message}`, true);
  }
}

function setView(scale, x, y) {
  const within = (offset, side) => Math.min(0, Math.max(side * (1 - scale), offset));
  view = { scale, x: within(x, stage.clientWidth), y: within(y, stage.clientHeight) };
  frame.style.transform = `translate(${view.x}px, ${view.y}px) scale(${scale})`;
  frame.classList.toggle("zoomed", scale > 1);
}

// About a point of the window, or else the middle.
export function zoomBy(wanted, about) {
  if (!shown) return;
  const box = stage.getBoundingClientRect();
  const [x, y] = about ? [about.x - box.x, about.y - box.y] : [box.width / 2, box.height / 2];
  const scale = Math.min(MAX_ZOOM, Math.max(1, view.scale * wanted));
  const factor = scale / view.scale;
  setView(scale, x - (x - view.x) * factor, y - (y - view.y) * factor);
  if (scale > 1 && shown.needsOriginal) loadOriginal(shown);
}

export const toggleZoom = (about) => zoomBy(isZoomed() ? 0 : CLICK_ZOOM, about);
export const moveBy = (x, y) => setView(view.scale, view.x + x, view.y + y);

const pointers = new Map();
let travelled = 0;
const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

frame.onpointerdown = (event) => {
  if (event.button) return;
  frame.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  travelled = pointers.size > 1 ? Infinity : 0;
};
frame.onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  pointers.set(event.pointerId, event);
  travelled += distance(event, before);
  const other = [...pointers.values()].find((each) => each !== event);
  if (other) zoomBy(distance(event, other) / (distance(before, other) || 1), other);
  else moveBy(event.x - before.x, event.y - before.y);
};
frame.onpointerup = (event) => pointers.delete(event.pointerId) && travelled < CLICK_PIXELS && toggleZoom(event);
frame.onpointercancel = (event) => pointers.delete(event.pointerId);
frame.onwheel = (event) => {
  event.preventDefault();
  zoomBy(2 ** (-Math.max(-100, Math.min(100, event.deltaY * (event.ctrlKey ? 4 : 1))) / 300), event);
};
