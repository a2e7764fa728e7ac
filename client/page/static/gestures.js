// The mouse and fingers on the single case. Over a stack of frames they scroll, and elsewhere they zoom.

import * as cine from "./cine.js";
import { byId } from "./dom.js";
import * as viewer from "./viewer.js";

const CLICK_PIXELS = 6; // a pointer that moves further is dragging
const WHEEL_PIXELS = 40; // of a touchpad, for one frame. A wheel's notch is always one
const DRAG_PIXELS = [2, 24]; // for one frame, of a long stack and of a short one
const frame = byId("frame");

const pointers = new Map();
let travelled = 0;
let dragged = null; // the stack on which a drag began
let part = 0; // of a frame, left over from the last scroll

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
const within = (value, low, high) => Math.max(low, Math.min(high, value));

function stackAt(point) {
  const pane = viewer.paneAt(point);
  return pane?.frames > 1 ? pane : null;
}

function scroll(pane, frames) {
  part = (part * frames < 0 ? 0 : part) + frames;
  cine.choose(pane);
  if (Math.abs(part) >= 1) cine.step(Math.trunc(part));
  part %= 1;
}

function down(event) {
  if (event.button) return;
  frame.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
  travelled = pointers.size > 1 ? Infinity : 0;
  dragged = pointers.size > 1 ? null : stackAt(event);
  if (dragged) cine.choose(dragged);
}

function move(event) {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  pointers.set(event.pointerId, event);
  travelled += distance(event, before);
  const other = [...pointers.values()].find((each) => each !== event);
  if (other) viewer.zoomBy(distance(event, other) / (distance(before, other) || 1), other);
  else if (viewer.isZoomed() || !viewer.panes.includes(dragged)) viewer.moveBy(event.x - before.x, event.y - before.y);
  else if (travelled >= CLICK_PIXELS) scroll(dragged, (event.y - before.y) / within(frame.clientHeight / dragged.frames, ...DRAG_PIXELS));
}

// A touchpad's pinch comes as a wheel with Ctrl.
function wheel(event) {
  event.preventDefault();
  const stack = !event.ctrlKey && stackAt(event);
  if (stack) scroll(stack, within(event.deltaY / WHEEL_PIXELS, -1, 1));
  else viewer.zoomBy(2 ** (-within(event.deltaY * (event.ctrlKey ? 4 : 1), -100, 100) / 300), event);
}

export function listen() {
  frame.onpointerdown = down;
  frame.onpointermove = move;
  frame.onpointerup = (event) => pointers.delete(event.pointerId) && travelled < CLICK_PIXELS && viewer.toggleZoom(event);
  frame.onpointercancel = (event) => pointers.delete(event.pointerId);
  frame.onwheel = wheel;
}
