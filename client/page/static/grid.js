// The grid of images that look alike. A tile can be selected only once its picture is on screen.

import { byId, element } from "./dom.js";
import { fetchPicture } from "./pictures.js";

const SIDE = 512;
const box = byId("tiles");

let tiles = [];
let columns = 1;
let changed = () => {};

const left = () => tiles.filter((tile) => !tile.classList.contains("done"));
const isSelected = (tile) => tile.ariaPressed === "true";

export const isOpen = () => !box.hidden;
export const size = () => (Math.min(innerWidth, innerHeight) < 500 ? 6 : 12);
export const images = () => left().map((tile) => tile.image);
export const selection = () => left().filter(isSelected);
export const focused = () => (left().find((tile) => tile === document.activeElement) ?? selection()[0])?.image;
export const allSelected = () => selection().length > 0 && left().every((tile) => !tile.picture || isSelected(tile));

function select(tile, on) {
  tile.ariaPressed = on && Boolean(tile.picture);
}

async function load(tile) {
  tile.failed = false;
  tile.caption.textContent = "Loading…";
  try {
    tile.prepend((tile.picture = await fetchPicture(tile.image, { side: SIDE })));
    if (!tile.ariaDescription) tile.caption.textContent = "";
    changed();
  } catch {
    tile.failed = true;
    tile.caption.textContent = "Did not load. Press to try again";
  }
}

export function open(wanted, onChange) {
  changed = onChange;
  tiles = wanted.map((image, index) => {
    const caption = element("span");
    const tile = element("button", { image, caption, ariaLabel: `Image ${index + 1}`, ariaPressed: false }, caption);
    tile.onclick = () => {
      if (tile.failed) load(tile);
      select(tile, !isSelected(tile));
      changed();
    };
    load(tile);
    return tile;
  });
  box.replaceChildren(...tiles);
  box.hidden = false;
  arrange();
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
export function render(answers) {
  for (const tile of tiles) {
    tile.classList.toggle("done", answers.has(tile.image));
    if (answers.has(tile.image)) select(tile, false);
  }
}

export const holds = (wanted) => wanted.every((image) => tiles.some((tile) => tile.image === image));

export function selectAll() {
  const on = !allSelected();
  for (const tile of left()) select(tile, on);
  changed();
}

export function showGuess(image, guess) {
  const tile = tiles.find((each) => each.image === image);
  if (tile) tile.caption.textContent = tile.ariaDescription = guess ?? "No guess";
}

export function move(across, down) {
  let at = tiles.indexOf(document.activeElement);
  if (at < 0) return left()[0]?.focus();
  do at += across + down * columns;
  while (tiles[at] && !left().includes(tiles[at]));
  tiles[at]?.focus();
}
