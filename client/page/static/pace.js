// Tells a deliberate press from a key that bounces, or a finger that hits two keys.

const LOOK_MS = 100; // nobody reads an image and answers sooner
const BOUNCE_MS = 70; // nor presses one key twice sooner

let shownAt = -Infinity;
let pressedAt = 0;
let lastKey = null;

// When it was pressed, which may be well before a busy page hears of it.
for (const type of ["keydown", "click"]) addEventListener(type, (event) => (pressedAt = event.timeStamp), true);

export const screenChanged = () => (shownAt = performance.now());
export const isNew = (at = performance.now()) => at - shownAt < LOOK_MS;
export const isTooSoon = () => isNew(pressedAt);

export function isBounce({ key, timeStamp }) {
  if (key === lastKey?.key && timeStamp - lastKey.timeStamp < BOUNCE_MS) return true;
  lastKey = { key, timeStamp };
  return false;
}
