// Brightness, contrast and inversion. They stay from image to image until they are reset.
//
// A filter adjusts the 8-bit picture at once. Where the original is deeper, its values are then drawn
// over it. The sliders start from each file's usual view, but for CT from one window in Hounsfield
// units, which is pinned when they are first moved. So every CT is then shown alike.

import { byId, element, say, write } from "./dom.js";
import { fetchDepth } from "./pictures.js";

const LEVELS = 65536;
const STEPS_TO_DOUBLE = 20;
const REACH = 6; // at its ends, brightness centres this many windows beyond black or white
const KEPT = 16; // a grid, and a few ahead
const AHEAD = 2;
const [brightness, contrast, invert, panel] = ["brightness", "contrast", "invert", "light"].map(byId);

const depths = new Map(); // promises, by request, least recently wanted first
let surfaces = []; // on screen: each an image, the query for its depth, a canvas, and a CT's own window
let pinned = null; // a level and a width
let presets = []; // CT's usual windows: each a name, a level, a width and a button
let basis = ""; // of `needsDepth`
let changed = () => {};

const isMoved = () => brightness.value !== "0" || contrast.value !== "0";
const isSet = () => isMoved() || pinned !== null;
const isCT = (depth) => depth?.unit === "HU";

export const isOpen = () => !panel.hidden;
// Whether a picture would be drawn from its depth, if it had one.
export const needsDepth = (picture) => isMoved() || (pinned !== null && isCT(picture.window));

// Calls back when `needsDepth` may have changed.
export const onChange = (callback) => (changed = callback);

export function offerWindows(windows) {
  presets = windows.map((preset) => Object.assign(preset, { button: element("button", { onclick: () => startFrom(preset === pinned ? null : preset) }, preset.name) }));
  byId("presets").replaceChildren(...presets.map(({ button }) => button));
}

export function follow(shown) {
  surfaces = shown;
  apply();
}

export function fetchAhead(images) {
  if (isSet()) for (const image of images.slice(0, AHEAD)) depthOf({ image, query: { view: 0 } }).catch(() => {});
}

export const forget = () => depths.clear();

// Shown = slope * value + intercept, where the sliders' starting view has values from 0 to 1.
function line() {
  const sign = invert.ariaPressed === "true" ? -1 : 1;
  const shift = (sign * brightness.value) / 100;
  const centre = 0.5 - shift / 2 - REACH * shift ** 3;
  const slope = sign * 2 ** (contrast.value / STEPS_TO_DOUBLE);
  return { centre, slope, intercept: 0.5 - slope * centre };
}

// The values that the sliders' starting view shows as black and as white.
function ends(depth) {
  if (!(pinned && isCT(depth))) return [depth.black, depth.white];
  const half = (depth.black > depth.white ? -pinned.width : pinned.width) / 2;
  return [pinned.level - half, pinned.level + half];
}

function apply() {
  const ct = surfaces.map(({ depth, window }) => depth ?? window).find(isCT);
  if (ct && isMoved()) pinned ??= { level: (ct.black + ct.white) / 2, width: Math.abs(ct.white - ct.black) || 1 };
  const toned = isSet() || invert.ariaPressed === "true";
  byId("stage").classList.toggle("toned", toned);
  byId("adjust").classList.toggle("on", toned);
  const { slope, intercept } = line();
  for (const channel of byId("tone").firstElementChild.children) {
    channel.setAttribute("slope", slope);
    channel.setAttribute("intercept", intercept);
  }
  for (const surface of surfaces) {
    paint(surface);
    if ((needsDepth(surface) || isOpen()) && !surface.asked) load(surface);
  }
  describe(ct);
  const before = basis;
  basis = [isMoved(), pinned !== null].join();
  if (basis !== before) changed();
}

function describe(ct) {
  byId("windows").hidden = !ct;
  if (!ct) return;
  for (const preset of presets) preset.button.ariaPressed = preset === pinned && !isMoved();
  const [black, white] = ends(ct);
  const { centre, slope } = line();
  const level = Math.round(black + centre * (white - black));
  const width = Math.round(Math.abs((white - black) / slope));
  write("window", `${(!isMoved() && pinned?.name) || "Window"}: level ${level}, width ${width} HU`);
}

function depthOf({ image, query }) {
  const key = JSON.stringify([image, query]);
  const loading = depths.get(key) ?? fetchDepth(image, query);
  loading.catch(() => depths.delete(key));
  depths.delete(key);
  if (!query.original) depths.set(key, loading);
  if (depths.size > KEPT) depths.delete(depths.keys().next().value);
  return loading;
}

async function load(surface) {
  surface.asked = true;
  try {
    surface.depth = await depthOf(surface);
    if (surfaces.includes(surface)) apply();
  } catch (error) {
    surface.asked = false;
    if (surfaces.includes(surface)) say(`The original did not load, so this may show another window or fewer shades. ${error.message}`, true);
  }
}

function paint(surface) {
  const { depth, canvas } = surface;
  canvas.hidden = !(depth && (isMoved() || (pinned && isCT(depth))));
  if (canvas.hidden) return;
  const [black, white] = ends(depth);
  const { slope, intercept } = line();
  const look = [black, white, slope, intercept].join();
  if (surface.drawn?.look === look && surface.drawn.depth === depth) return;
  surface.drawn = { look, depth };
  const shade = (level) => 255 * ((slope * (depth.low + level * depth.step - black)) / (white - black || 1) + intercept);
  draw(canvas, depth, new Uint8ClampedArray(LEVELS).map((_, level) => shade(level)));
}

function draw(canvas, { levels, width, height }, shades) {
  const drawn = new ImageData(width, height);
  const { data } = drawn;
  const channels = levels.length / (width * height);
  const step = channels === 1 ? 0 : 1;
  for (let from = 0, to = 0; to < data.length; from += channels, to += 4) {
    data[to] = shades[levels[from]];
    data[to + 1] = shades[levels[from + step]];
    data[to + 2] = shades[levels[from + 2 * step]];
    data[to + 3] = 255;
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(drawn, 0, 0);
}

export function nudge(id, steps) {
  byId(id).stepUp(steps);
  apply();
}

export function toggle() {
  panel.hidden = !panel.hidden;
  byId("adjust").ariaExpanded = isOpen();
  apply();
}

function startFrom(window) {
  pinned = window;
  brightness.value = contrast.value = 0;
  apply();
}

brightness.oninput = contrast.oninput = apply;
byId("adjust").onclick = toggle;
invert.onclick = () => {
  invert.ariaPressed = invert.ariaPressed !== "true";
  apply();
};
byId("reset").onclick = () => {
  invert.ariaPressed = false;
  startFrom(null);
};
// After the last preset comes each file's own window.
byId("preset").onclick = () => !byId("windows").hidden && startFrom(presets[presets.indexOf(pinned) + 1] ?? null);
