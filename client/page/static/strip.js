// The strip of this sitting's answers, oldest first.

import { byId, element, named } from "./dom.js";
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

function add(answer, open) {
  const thumbnail = thumbnails.get(answer.image) ?? element("img", { loading: "lazy", alt: "", src: url(`image/${answer.image}`, { side: SIDE }) });
  const words = element("span", {}, named(answer.label), element("small"));
  const button = element("button", { onclick: () => open(answer.image) }, thumbnail, words);
  buttons.set(answer.image, Object.assign(button, { answerId: answer.id }));
  strip.append(button);
  return button;
}

export function render(answers, current, open) {
  for (const [image, button] of buttons) {
    if (answers.get(image)?.id === button.answerId) continue;
    button.remove();
    buttons.delete(image);
  }
  for (const answer of answers.values()) {
    const button = buttons.get(answer.image) ?? add(answer, open);
    const marks = [answer.unsaved && "not saved", answer.dispute && "disputed", answer.note && "note"];
    const text = marks.filter(Boolean).map((mark) => ` ${mark}`).join(",");
    if (button.lastChild.lastChild.textContent !== text) button.lastChild.lastChild.textContent = text;
    button.classList.toggle("unsaved", Boolean(answer.unsaved));
    button.ariaCurrent = answer.image === current;
  }
  const inView = buttons.get(current) ?? strip.lastChild;
  if (inView !== lastInView) inView?.scrollIntoView({ block: "nearest", inline: "nearest" });
  lastInView = inView;
}
