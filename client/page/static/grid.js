// The grid of images that look alike. A tile can be selected only once its picture is on screen.

import { byId, element } from "./dom.js";
import * as light from "./light.js";
import { fetchPicture } from "./pictures.js";

const SIDE = 512;
const box = byId("tiles");

let tiles = [];
let columns = 1;
let changed = () => {};
let pointedAt = null; // the tile that the pointer or the keyboard was on last

const left = () => tiles.filter((tile) => !tile.done && !tile.ended);
const isSelected = (tile) => tile.ariaPressed === "true";

// While one image is opened alone, the grid stays open behind it.
export const isOpen = () => tiles.length > 0;
export const isShown = () => !box.hidden;
export const size = () => (Math.min(innerWidth, innerHeight) < 500 ? 6 : 12);
export const images = () => left().map((tile) => tile.image);
export const unanswered = () => tiles.filter((tile) => !tile.done).map((tile) => tile.image);
export const selection = () => left().filter(isSelected);
export const focused = () => (left().find((tile) => tile === pointedAt) ?? selection()[0] ?? left()[0])?.image;
export const allSelected = () => selection().length > 0 && left().every((tile) => !tile.picture || isSelected(tile));
export const holds = (wanted) => wanted.every((image) => tiles.some((tile) => tile.image === image));

// The tiles whose guess Enter accepts: those that are selected, or else all.
export const guessed = () => (selection().length ? selection() : left()).filter((tile) => tile.picture && tile.guess);

function select(tile, on) {
  tile.ariaPressed = on && Boolean(tile.picture) && left().includes(tile);
}

function caption(tile) {
  if (tile.ended) return "Answered by someone else, or withdrawn";
  if (tile.failed) return "Did not load. Press to try again";
  if (!tile.picture) return "Loading…";
  return tile.guess === null ? "No guess" : (tile.guess?.text ?? "");
}

function describe(tile) {
  tile.lastChild.textContent = tile.ariaDescription = caption(tile);
}

async function load(tile) {
  tile.failed = false;
  describe(tile);
  try {
    tile.prepend((tile.picture = await fetchPicture(tile.image, { side: SIDE })));
  } catch {
    tile.failed = true;
  }
  describe(tile);
  changed();
}

export const isLoading = () => left().some((tile) => !tile.picture && !tile.failed);

function makeTile(image, index) {
  const canvas = element("canvas", { hidden: true });
  const surface = { image, query: { side: SIDE }, canvas };
  const tile = element("button", { image, surface, ariaLabel: `Image ${index + 1}`, ariaPressed: false }, canvas, element("span"));
  tile.onfocus = tile.onpointermove = () => (pointedAt = tile);
  tile.onclick = () => {
    pointedAt = tile;
    if (tile.failed) load(tile);
    select(tile, !isSelected(tile));
    changed();
  };
  load(tile);
  return tile;
}

export function open(wanted, onChange) {
  changed = onChange;
  tiles = wanted.map(makeTile);
  box.replaceChildren(...tiles);
  reveal();
}

let hadFocus = null;

export function cover() {
  if (!isShown()) return;
  hadFocus = document.activeElement;
  box.hidden = true;
}

export function reveal() {
  box.hidden = false;
  arrange();
  light.follow(tiles.map((tile) => tile.surface));
  if (tiles.includes(hadFocus)) hadFocus.focus();
}

export function close() {
  tiles = [];
  box.replaceChildren();
  box.hidden = true;
}

// The number of columns that makes the tiles largest.
function arrange() {
  const side = (count) => Math.min(box.clientWidth / count, box.clientHeight / Math.ceil(tiles.length / count));
  columns = tiles.map((_, index) => index + 1).sort((a, b) => side(b) - side(a))[0] ?? 1;
  box.style.setProperty("--columns", columns);
}
new ResizeObserver(arrange).observe(box);

// An answered tile leaves a gap, so that the others stay where the eye left them.
export function render(answers, { ended, gone }) {
  for (const tile of tiles) {
    tile.done = answers.has(tile.image) || gone.includes(tile.image);
    tile.disabled = tile.ended = ended.includes(tile.image);
    tile.classList.toggle("done", tile.done);
    select(tile, isSelected(tile));
    describe(tile);
  }
}

export function selectAll(on = !allSelected()) {
  for (const tile of left()) select(tile, on);
  changed();
}

// A guess of null is none, and undefined is not shown.
export function setGuess(image, guess) {
  const tile = tiles.find((each) => each.image === image);
  if (tile) describe(Object.assign(tile, { guess }));
}

export function hideGuesses() {
  for (const tile of tiles) setGuess(tile.image, undefined);
}

export function move(across, down) {
  let at = tiles.indexOf(document.activeElement);
  if (at < 0) return left()[0]?.focus();
  do at += across + down * columns;
  while (tiles[at] && !left().includes(tiles[at]));
  tiles[at]?.focus();
}
