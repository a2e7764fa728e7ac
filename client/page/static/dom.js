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
export const named = (label) => label ?? "cannot tell";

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
