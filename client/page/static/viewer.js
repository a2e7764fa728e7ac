// The single case: a pane for each of its views, which zoom and move as one.

import { arrange, byId, element, say } from "./dom.js";
import * as light from "./light.js";
import { fetchPicture } from "./pictures.js";

const MAX_ZOOM = 32;
const CLICK_ZOOM = 3;
const [stage, frame, box] = ["stage", "frame", "panes"].map(byId);

let view = { scale: 1, x: 0, y: 0 };

// Each is a view as the site describes it, with its `picture`, its elements and its `surface` for the light.
export let panes = [];

export const isZoomed = () => view.scale > 1;
export const picture = () => panes[0]?.cover;

function makePane(image, { picture: cover, ...described }, index) {
  const canvas = element("canvas", { ariaHidden: true, hidden: true, ...(index ? {} : { id: "deep" }) });
  const caption = element("figcaption", {}, described.name);
  const placeholder = element("img");
  return { ...described, image, index, cover, picture: placeholder, canvas, caption, figure: element("figure", {}, placeholder, canvas, caption) };
}

// Puts a picture in its pane. `query` is what fetched it, and `known` what there is of its depth.
export function place(pane, next, query, known = {}) {
  pane.picture.replaceWith(Object.assign(next, { alt: pane.name || "The image to label", ...(pane.index ? {} : { id: "picture" }) }));
  pane.picture = next;
  pane.surface = { image: pane.image, query, canvas: pane.canvas, window: next.window, ...known };
  light.follow(panes.map(({ surface }) => surface).filter(Boolean));
  sharpen(pane);
}

export function show(image, views = []) {
  if (isZoomed()) setView(1, 0, 0);
  panes = views.map((each, index) => makePane(image, each, index));
  frame.hidden = !panes.length;
  if (!panes.length) return light.follow([]);
  box.replaceChildren(...panes.map(({ figure }) => figure));
  for (const pane of panes) place(pane, pane.cover, { view: pane.index });
  layOut();
}

function layOut() {
  if (panes.length) arrange(box, panes.length, panes[0].cover.naturalWidth / panes[0].cover.naturalHeight);
}
new ResizeObserver(layOut).observe(box);

// Takes the last pictures out of the document.
export function clear() {
  box.replaceChildren(element("img", { id: "picture", hidden: true }));
}

// While zoomed, a pane gets its original. The screen's copy stays until that has arrived.
async function sharpen(pane) {
  if (!isZoomed() || !pane.picture.isReduced || pane.sharpening) return;
  const reduced = pane.picture;
  const query = { ...pane.surface.query, original: 1 };
  pane.sharpening = true;
  const original = await fetchPicture(pane.image, query).catch((error) => error);
  pane.sharpening = false;
  if (!panes.includes(pane)) return;
  if (pane.failed) say("");
  pane.failed = original instanceof Error;
  if (pane.failed) say(`The original did not load, so this shows less detail. ${original.message}`, true);
  else if (pane.picture !== reduced) sharpen(pane);
  else place(pane, original, query, { depth: pane.surface.depth }); // the reduced depth serves meanwhile
}

function setView(scale, x, y) {
  const within = (offset, side) => Math.min(0, Math.max(side * (1 - scale), offset));
  view = { scale, x: within(x, stage.clientWidth), y: within(y, stage.clientHeight) };
  frame.style.transform = `translate(${view.x}px, ${view.y}px) scale(${scale})`;
  frame.style.setProperty("--scale", scale);
  frame.classList.toggle("zoomed", scale > 1);
}

// About a point of the window, or else the middle.
export function zoomBy(wanted, about) {
  if (!panes.length) return;
  const bounds = stage.getBoundingClientRect();
  const [x, y] = about ? [about.x - bounds.x, about.y - bounds.y] : [bounds.width / 2, bounds.height / 2];
  const scale = Math.min(MAX_ZOOM, Math.max(1, view.scale * wanted));
  const factor = scale / view.scale;
  setView(scale, x - (x - view.x) * factor, y - (y - view.y) * factor);
  panes.forEach(sharpen);
}

export const toggleZoom = (about) => zoomBy(isZoomed() ? 0 : CLICK_ZOOM, about);
export const moveBy = (x, y) => setView(view.scale, view.x + x, view.y + y);

export function paneAt({ x, y }) {
  return panes.find(({ figure }) => {
    const { left, right, top, bottom } = figure.getBoundingClientRect();
    return x >= left && x <= right && y >= top && y <= bottom;
  });
}
