// The grid of cases that look alike. A tile can be selected only once its picture is on screen.

import { arrange, byId, element, noun, redraw } from "./dom.js";
import * as light from "./light.js";
import * as pace from "./pace.js";
import { fetchPicture } from "./pictures.js";
import * as sitting from "./sitting.js";

const SIDE = 512;
const box = byId("tiles");

let tiles = [];
let columns = 1;
let pointedAt = null; // the tile that the pointer or the keyboard was on last

export let finding; // that it asks for, or last asked for, at a site of findings

const left = () => tiles.filter((tile) => !tile.done && !tile.ended);
const isSelected = (tile) => tile.ariaPressed === "true";

// While one image is opened alone, the grid stays open behind it.
export const isOpen = () => tiles.length > 0;
export const isShown = () => !box.hidden;
export const size = () => (Math.min(innerWidth, innerHeight) < 500 ? 6 : 12);
export const images = () => left().map((tile) => tile.image);
export const unanswered = () => tiles.filter((tile) => !tile.done).map((tile) => tile.image);
export const selection = () => left().filter(isSelected);
export const seen = () => left().filter((tile) => tile.picture);
export const focused = () => (left().find((tile) => tile === pointedAt) ?? selection()[0] ?? left()[0])?.image;
export const allSelected = () => selection().length > 0 && left().every((tile) => !tile.picture || isSelected(tile));
export const holds = (wanted, question) => question === finding && wanted.every((image) => tiles.some((tile) => tile.image === image));

// The tiles whose guess Enter accepts: those that are selected, or else all.
export const guessed = () => (selection().length ? selection() : left()).filter((tile) => tile.picture && tile.guess);

function select(tile, on) {
  tile.ariaPressed = on && Boolean(tile.picture) && left().includes(tile);
}

function caption(tile) {
  if (tile.ended) return "Answered by someone else, or withdrawn";
  if (tile.failed) return "Did not load. Press to try again";
  if (!tile.picture) return "Loading…";
  const { views } = tile.picture;
  const frames = views.reduce((sum, view) => sum + view.frames, 0);
  const unseen = frames > views.length && `${views.length} of ${frames} frames`;
  return [tile.guess === null ? "No guess" : tile.guess?.text, unseen].filter(Boolean).join(" · ");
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
  if (!tiles.includes(tile)) return;
  if (tile.picture) tile.surface.window = tile.picture.window;
  if (tile.toSelect) select(tile, true);
  if (finding) pace.screenChanged(); // so that Enter answers for no tile unseen
  if (isShown()) light.follow(tiles.map(({ surface }) => surface));
  describe(tile);
  redraw();
}

export const isLoading = () => left().some((tile) => !tile.picture && !tile.failed);

function makeTile(image, index) {
  const canvas = element("canvas", { hidden: true });
  const surface = { image, query: { side: SIDE }, canvas };
  const tile = element("button", { image, surface, ariaLabel: `${noun === "case" ? "Case" : "Image"} ${index + 1}`, ariaPressed: false }, canvas, element("span"));
  tile.onfocus = tile.onpointermove = () => (pointedAt = tile);
  tile.onclick = () => {
    pointedAt = tile;
    if (tile.failed) load(tile);
    select(tile, !isSelected(tile));
    redraw();
  };
  load(tile);
  return tile;
}

export function open(wanted, question) {
  finding = question.finding ?? undefined;
  tiles = wanted.map(makeTile);
  for (const tile of tiles) tile.toSelect = question.selected?.includes(tile.image);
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
  layOut();
  light.follow(tiles.map((tile) => tile.surface));
  if (tiles.includes(hadFocus)) hadFocus.focus();
}

export function close() {
  tiles = [];
  box.replaceChildren();
  box.hidden = true;
}

const layOut = () => (columns = arrange(box, tiles.length));
new ResizeObserver(layOut).observe(box);

// An answered tile leaves a gap, so that the others stay where the eye left them.
export function render({ ended, gone }) {
  for (const tile of tiles) {
    tile.done = sitting.hasAnswered(tile.image, finding && [finding]) || gone.includes(tile.image);
    tile.disabled = tile.ended = ended.includes(tile.image);
    tile.classList.toggle("done", tile.done);
    select(tile, isSelected(tile));
    describe(tile);
  }
}

export function selectAll(on = !allSelected()) {
  for (const tile of left()) select(tile, on);
  redraw();
}

// A guess of null is none, and undefined is not shown.
export function setGuess(image, guess) {
  const tile = tiles.find((each) => each.image === image);
  if (tile) describe(Object.assign(tile, { guess }));
}

// Selects the cases that are guessed to have the finding, unless the reader has begun to select.
export function selectGuessed() {
  if (!finding || selection().length) return;
  for (const tile of left()) select(tile, (tile.toSelect ||= tile.guess?.label === finding));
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
