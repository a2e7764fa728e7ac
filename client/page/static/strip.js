// The strip of this sitting's answers, oldest first.

import { byId, element } from "./dom.js";
import { covers, findings, named } from "./labels.js";
import { url } from "./site.js";

const SIDE = 80;
const strip = byId("strip");
const buttons = new Map(); // by image
const thumbnails = new Map();
let lastInView = null;

// From the picture on screen, so that it needs no connection.
export function keepThumbnail(image, picture) {
  const canvas = element("canvas", { width: SIDE, height: SIDE });
  const { naturalWidth: width, naturalHeight: height } = picture;
  const side = Math.min(width, height);
  const draw = () => canvas.getContext("2d").drawImage(picture, (width - side) / 2, (height - side) / 2, side, side, 0, 0, SIDE, SIDE);
  requestAnimationFrame(() => setTimeout(draw)); // once the next image is on screen
  thumbnails.set(image, canvas);
}

// One image, or all.
export function forget(image) {
  for (const each of image ? [image] : [...buttons.keys()]) {
    buttons.get(each)?.remove();
    buttons.delete(each);
    thumbnails.delete(each);
  }
}

export const images = () => [...strip.children].map((button) => button.answer.image);
export const isDisputed = (image) => Boolean(buttons.get(image)?.answer.dispute);

function makeButton(image, open) {
  const source = url(`image/${image}`, { side: SIDE });
  const thumbnail = thumbnails.get(image) ?? element("img", { loading: "lazy", alt: "", src: source });
  const button = element("button", { onclick: () => open(image) }, thumbnail, element("span"));
  buttons.set(image, button);
  return button;
}

function describe(button, answer) {
  const part = !covers(answer) && `${answer.asked.length} of ${findings.length} findings`;
  const marks = [answer.void && "does not count", part, answer.unsaved && "not saved", answer.dispute && "disputed", answer.note && "note"];
  const small = marks.filter(Boolean).map((mark) => ` ${mark}`).join(",");
  const words = button.lastChild;
  if (words.textContent !== named(answer) + small) words.replaceChildren(named(answer), element("small", {}, small));
  button.classList.toggle("unsaved", Boolean(answer.unsaved));
  button.classList.toggle("void", Boolean(answer.void));
  button.answer = answer;
}

// The answers that do not count come last, where they are seen.
export function render(answers, voids, current, open) {
  const listed = [...[...answers.values()].filter(({ image }) => !voids.has(image)), ...voids.values()];
  for (const [image, button] of buttons) {
    if (answers.has(image) || voids.has(image)) continue;
    button.remove();
    buttons.delete(image);
  }
  let place = strip.firstChild;
  for (const answer of listed) {
    const button = buttons.get(answer.image) ?? makeButton(answer.image, open);
    if (button === place) place = place.nextSibling;
    else strip.insertBefore(button, place);
    describe(button, answer);
    button.ariaCurrent = answer.image === current;
  }
  const inView = buttons.get(current) ?? strip.lastChild;
  if (inView !== lastInView) inView?.scrollIntoView({ block: "nearest", inline: "nearest" });
  lastInView = inView;
}
