export const byId = (id) => document.getElementById(id);

// Children are appended as nodes or as text, never as markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A screen reader speaks a live region again whenever it is written to.
export function write(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function say(text, isError = false) {
  write("word", text);
  byId("word").classList.toggle("error", isError);
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// What this site's readers label: an image, or a case.
export let noun = "image";
export const callThem = (name) => (noun = name);

// Draws the page again. screen.js does that, and rests on every module that calls it.
export let redraw = () => {};
export const drawBy = (render) => (redraw = render);

// Gives a box of pictures the number of columns that makes them largest, and returns it.
export function arrange(box, count, aspect = 1) {
  const side = (columns) => Math.min(box.clientWidth / columns / aspect, box.clientHeight / Math.ceil(count / columns));
  const best = Array.from({ length: count }, (_, index) => index + 1).sort((a, b) => side(b) - side(a))[0] ?? 1;
  box.style.setProperty("--columns", best);
  return best;
}

const DOUBLE_TAP_MS = 300;

// For a button whose second press would act on another image: a double click counts once.
export function once(action) {
  let last = -Infinity;
  return (event) => {
    const doubleTap = event.pointerType === "touch" && event.timeStamp - last < DOUBLE_TAP_MS;
    last = event.timeStamp;
    if (event.detail < 2 && !doubleTap) action();
  };
}
