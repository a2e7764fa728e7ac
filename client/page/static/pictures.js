// Pictures, fetched and decoded before they are needed.

import { element } from "./dom.js";
import { ask } from "./site.js";

const KEPT = 32; // those ahead, and the latest answers
const AT_ONCE = 3; // of a browser's six connections, so that saving never waits for one
export const PICTURE_SECONDS = 60;

const kept = new Map(); // image -> { loading, picture }, least recently wanted first
let ahead = [];
let fetching = 0;

export async function fetchPicture(image, query) {
  const read = async (response) => [await response.blob(), response.headers];
  const [blob, headers] = await ask(`image/${image}`, { query, read, seconds: PICTURE_SECONDS });
  const picture = element("img", { src: URL.createObjectURL(blob), alt: "", draggable: false });
  try {
    await picture.decode();
  } catch {
    throw new Error("This browser cannot show it.");
  } finally {
    URL.revokeObjectURL(picture.src);
  }
  return Object.assign(picture, { isReduced: headers.get("X-Reduced") === "1" });
}

export const ready = (image) => kept.get(image)?.picture;

// One image, or all.
export function forget(image) {
  if (image) return void kept.delete(image);
  kept.clear();
  ahead = [];
}

export function load(image) {
  const entry = kept.get(image) ?? {};
  kept.delete(image);
  kept.set(image, entry);
  if (kept.size > KEPT) kept.delete(kept.keys().next().value);
  entry.loading ??= fetchPicture(image).then(
    (picture) => (entry.picture = picture),
    (error) => {
      kept.delete(image);
      throw error;
    },
  );
  return entry.loading;
}

export function fetchAhead(images) {
  images.filter((image) => kept.has(image)).forEach(load);
  ahead = images.filter((image) => !kept.has(image));
  fetchMore();
}

function fetchMore() {
  while (fetching < AT_ONCE && ahead.length) {
    fetching += 1;
    load(ahead.shift())
      .catch(() => {}) // it is tried again, and reported, when its turn comes
      .finally(() => {
        fetching -= 1;
        fetchMore();
      });
  }
}
