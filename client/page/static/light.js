// Brightness, contrast and inversion. They stay from image to image until they are reset.
// A filter adjusts the 8-bit picture at once. Where the original is deeper, its values are then drawn over it.

import { byId, say } from "./dom.js";
import { PICTURE_SECONDS } from "./pictures.js";
import { ask } from "./site.js";

const LEVELS = 65536;
const STEPS_TO_DOUBLE = 20;
const [brightness, contrast, invert, canvas] = ["brightness", "contrast", "invert", "deep"].map(byId);

let shown = {};

export function follow(image, original) {
  shown = { image, original, depth: image === shown.image ? shown.depth : null };
  apply();
}

// Shown = slope * value + intercept, where the usual view has values from 0 to 1. At its ends, the
// brightness slider centres on the darkest and the brightest value, however far outside they lie.
function line(darkest = 0, brightest = 1) {
  const sign = invert.ariaPressed === "true" ? -1 : 1;
  const shift = (sign * brightness.value) / 100;
  const beyond = Math.max(0, shift > 0 ? -darkest : brightest - 1);
  const centre = 0.5 - shift / 2 - shift ** 3 * beyond;
  const slope = sign * 2 ** (contrast.value / STEPS_TO_DOUBLE);
  return { slope, intercept: 0.5 - slope * centre };
}

function apply() {
  const moved = brightness.value !== "0" || contrast.value !== "0";
  const toned = moved || invert.ariaPressed === "true";
  byId("stage").classList.toggle("toned", toned);
  byId("adjust").classList.toggle("on", toned);
  for (const channel of byId("tone").firstElementChild.children) {
    for (const [name, value] of Object.entries(line())) channel.setAttribute(name, value);
  }
  canvas.hidden = !(moved && shown.depth);
  if (!canvas.hidden) draw(shown.depth);
  if (moved && shown.image && !shown.asked) loadDepth(shown);
}

async function loadDepth(wanted) {
  wanted.asked = true;
  const read = async (response) =>
    response.status === 204
      ? null
      : { ...JSON.parse(response.headers.get("X-Depth")), values: new Uint16Array(await response.arrayBuffer()) };
  try {
    const query = { original: wanted.original };
    wanted.depth = await ask(`depth/${wanted.image}`, { query, read, seconds: PICTURE_SECONDS });
    if (shown === wanted) apply();
  } catch (error) {
    wanted.asked = false;
    if (shown === wanted) say(`The original did not load, so this may show fewer shades. ${error.message}`, true);
  }
}

function draw({ values, width, height, black, white }) {
  const usual = (level) => (level - black) / (white - black);
  const { slope, intercept } = line(usual(0), usual(LEVELS - 1));
  const shades = new Uint8ClampedArray(LEVELS).map((_, level) => 255 * (slope * usual(level) + intercept));
  const drawn = new ImageData(width, height);
  const { data } = drawn;
  const channels = values.length / (width * height);
  const step = channels === 1 ? 0 : 1;
  for (let from = 0, to = 0; to < data.length; from += channels, to += 4) {
    data[to] = shades[values[from]];
    data[to + 1] = shades[values[from + step]];
    data[to + 2] = shades[values[from + 2 * step]];
    data[to + 3] = 255;
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(drawn, 0, 0);
}

export function nudge(id, steps) {
  byId(id).stepUp(steps);
  apply();
}

brightness.oninput = contrast.oninput = apply;
invert.onclick = () => {
  invert.ariaPressed = invert.ariaPressed !== "true";
  apply();
};
byId("reset").onclick = () => {
  brightness.value = contrast.value = 0;
  invert.ariaPressed = false;
  apply();
};
byId("adjust").onclick = () => {
  byId("light").hidden = !byId("light").hidden;
  byId("adjust").ariaExpanded = !byId("light").hidden;
};
