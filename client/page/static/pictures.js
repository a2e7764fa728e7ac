// Pictures, and the first of each case, fetched and decoded before they are needed.

import { element } from "./dom.js";
import { ask } from "./site.js";

const KEPT = 32; // those ahead, and the latest answers
const AT_ONCE = 3; // of a browser's six connections, so that saving never waits for one
export const PICTURE_SECONDS = 60;

const kept = new Map(); // image -> { loading, views }, least recently wanted first
let ahead = [];
let fetching = 0;

// With a `view` in the query it is a frame of that view, and else a picture of the whole case.
export function fetchFile(image, query) {
  const read = async (response) => ({ blob: await response.blob(), about: JSON.parse(response.headers.get("X-Picture")) });
  return ask(`image/${image}`, { query, read, seconds: PICTURE_SECONDS });
}

// The picture also tells whether it `isReduced`, its `window` if it is a CT's, and its case's `views`.
export async function decoded({ blob, about }) {
  const picture = element("img", { src: URL.createObjectURL(blob), alt: "", draggable: false });
  try {
    await picture.decode();
  } catch {
    throw new Error("This browser cannot show it.");
  } finally {
    URL.revokeObjectURL(picture.src);
  }
  return Object.assign(picture, { isReduced: about.reduced, window: about.window, views: about.views });
}

export const fetchPicture = async (image, query) => decoded(await fetchFile(image, query));

// A frame in its file's own units, or null if that would add nothing.
export function fetchDepth(image, query) {
  const read = async (response) =>
    response.status === 204
      ? null
      : { ...JSON.parse(response.headers.get("X-Depth")), levels: new Uint16Array(await response.arrayBuffer()) };
  return ask(`depth/${image}`, { query, read, seconds: PICTURE_SECONDS });
}

// Each view, with its first picture. They are fetched in turn, so that a case takes one connection.
async function fetchViews(image) {
  const first = await fetchPicture(image, { view: 0 });
  const views = [];
  for (const [view, described] of first.views.entries()) {
    const name = described.name || (first.views.length > 1 ? `view ${view + 1}` : "");
    views.push({ ...described, name, picture: view ? await fetchPicture(image, { view }) : first });
  }
  return views;
}

export const ready = (image) => kept.get(image)?.views;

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
  entry.loading ??= fetchViews(image).then(
    (views) => (entry.views = views),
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
