// The frames of the case on screen, fetched ahead and kept within a bound.
// They are kept as they came, since decoded they would be several times as large.

import { fetchDepth, fetchFile } from "./pictures.js";

const MOST_BYTES = 128 * 2 ** 20;
const AT_ONCE = 2; // with those of pictures.js, this leaves a browser's sixth connection for saving

let kept = new Map(); // by key, oldest first: null while it is being fetched
let wanted = [];
let largest = 0; // frame so far, in bytes
let fetching = 0;
let atOnce = AT_ONCE;
let told = () => {};

// A frame is known by its image, view and number, and by whether it is wanted `deep`: with its depth.
const keyOf = ({ view, frame, deep }) => `${view} ${frame} ${deep}`;
const room = () => Math.max(AT_ONCE, Math.floor(MOST_BYTES / largest));

export const get = (frame) => kept.get(keyOf(frame));

// For a new case. `tell` is called with each frame that has come, or with the frame and an error.
export function clear(tell) {
  kept = new Map();
  wanted = [];
  largest = 0;
  told = tell;
}

// In order of their `turn`, which is 0 for those to show now. Those that do not fit are left out.
export function want(frames, inOrder) {
  wanted = frames;
  atOnce = inOrder ? 1 : AT_ONCE;
  fetchMore();
}

function fetchMore() {
  const fitting = wanted.slice(0, room());
  const missing = fitting.filter((frame) => !kept.has(keyOf(frame))).slice(0, Math.max(0, atOnce - fetching));
  const keys = new Set(fitting.map(keyOf));
  const spare = [...kept.keys()].filter((key) => kept.get(key) && !keys.has(key));
  for (const key of spare.slice(0, Math.max(0, kept.size + missing.length - room()))) kept.delete(key);
  missing.forEach(fetchOne);
}

async function fetchOne(wish) {
  const { image, view, frame, deep } = wish;
  const own = kept;
  let failure = null;
  own.set(keyOf(wish), null);
  fetching += 1;
  try {
    const file = await fetchFile(image, { view, frame });
    const known = deep ? { depth: await fetchDepth(image, { view, frame }), asked: true } : {};
    own.set(keyOf(wish), { file, known, bytes: file.blob.size + (known.depth?.levels.byteLength ?? 0) });
  } catch (error) {
    own.delete(keyOf(wish));
    failure = error;
  }
  fetching -= 1;
  if (own === kept) {
    // The others would fail too, so only those that are to be shown now are still tried.
    if (failure) wanted = wanted.filter((each) => !each.turn && keyOf(each) !== keyOf(wish));
    else largest = Math.max(largest, get(wish).bytes);
    told(wish, failure);
  }
  fetchMore();
}
