// The model's guesses. They are fetched only when asked for, since the site records who saw them.

import { noun, say } from "./dom.js";
import * as grid from "./grid.js";
import * as pace from "./pace.js";
import { ask } from "./site.js";

const seen = new Set();
let asked = null; // for the single image

export let single = null;
export let onInGrid = false; // and it stays on from grid to grid
export const wasSeen = (image) => seen.has(image);

async function load(images, finding) {
  try {
    return (await ask("guesses", { body: { images, finding }, seconds: 30 })).guesses;
  } catch (error) {
    say(`The guess did not load. ${error.message}`, true);
    return null;
  }
}

export function clearSingle() {
  asked = single = null;
}

export async function showSingle(image) {
  const request = (asked = load([image]));
  const found = await request;
  if (!found || asked !== request) return;
  single = found[image];
  if (single) seen.add(image);
  say(single ? `The model guesses ${single.text}.` : `There is no guess for this ${noun}.`);
}

export async function showInGrid(on = onInGrid) {
  onInGrid = on;
  if (!on) return grid.hideGuesses();
  const { finding } = grid;
  const found = await load(grid.images(), finding);
  if (!found || !onInGrid || finding !== grid.finding) return;
  for (const image of grid.images().filter((each) => each in found)) {
    grid.setGuess(image, found[image]);
    if (found[image]) seen.add(image);
  }
  grid.selectGuessed();
  pace.screenChanged(); // so that Enter accepts no guess unseen
}
