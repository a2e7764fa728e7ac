// The classes or findings: their buttons, number keys, search and guide.

import { byId, element, once, say, write } from "./dom.js";
import * as pace from "./pace.js";
import { url } from "./site.js";

const FEW = 10;
const NEXT_DIGIT_MS = 2000; // after that, half a number is forgotten
const PANEL_REMS = [21, 28, 35, 42, 49, 56];
const IMAGE_SHARE = 0.4; // of the window's width, at least
const find = byId("find");

let classes = [];
let give = () => {};
let typed = "";
let typedAt = 0;
let forgetting = null;
let matches = []; // of the search, with the one that Enter gives first

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[_-]/g, " ").toLowerCase().trim();

// A line may break after an underscore, as after a space.
const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);

function keyCodes(names) {
  if (names.every((name) => /^\d$/.test(name))) return names;
  if (names.length <= FEW) return names.map((_, index) => String((index + 1) % 10));
  const width = String(names.length).length;
  return names.map((_, index) => String(index + 1).padStart(width, "0"));
}

// Returns whether the names differ from those before.
export function build(described, onGive) {
  const names = described.map(({ name }) => name);
  const differ = JSON.stringify(names) !== JSON.stringify(classes.map(({ name }) => name));
  const codes = keyCodes(names);
  give = onGive;
  classes = described.map((each, index) => {
    const properties = { title: each.note, onclick: once(() => choose(each.name)) };
    const button = element("button", properties, element("kbd", {}, codes[index]), " ", element("span", {}, ...breakable(each.name)));
    return { ...each, button, code: codes[index], spellings: [each.name, ...each.aliases].map(plain) };
  });
  byId("classes").replaceChildren(...classes.map(({ button }) => button));
  byId("classes").classList.toggle("many", classes.length > FEW);
  find.hidden = classes.length <= FEW;
  forgetDigits();
  fitPanel();
  narrow();
  return differ;
}

// The narrowest panel that shows every class, as far as the image can spare the room.
function fitPanel() {
  if (find.value) return;
  const list = byId("classes");
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  list.classList.remove("tight");
  for (const width of PANEL_REMS) {
    if (width > PANEL_REMS[0] && width * rem > (1 - IMAGE_SHARE) * innerWidth) break;
    document.body.style.setProperty("--panel", `${width}rem`);
    if (list.scrollHeight <= list.clientHeight) return;
  }
  list.classList.add("tight");
  list.classList.toggle("tight", list.scrollHeight <= list.clientHeight); // smaller type only if all then fit
}
addEventListener("resize", fitPanel);

// `look` gives the other properties of a class's button.
export function render(enabled, look = () => ({})) {
  for (const { button, name } of classes) Object.assign(button, { disabled: !enabled, ...look(name) });
}

export const usesKey = (digit) => classes.some(({ code }) => code.startsWith(digit));

function leaveSearch() {
  find.value = "";
  narrow();
  find.blur();
}

function choose(name) {
  leaveSearch();
  give(name);
}

// Returns whether a number was half typed.
export function forgetDigits() {
  const had = Boolean(typed);
  if (had) say("");
  typed = "";
  clearTimeout(forgetting);
  return had;
}

export function typeDigit(digit, at) {
  const number = (at - typedAt < NEXT_DIGIT_MS ? typed : "") + digit;
  const possible = classes.filter(({ code }) => code.startsWith(number));
  forgetDigits();
  if (possible[0]?.code === number) return choose(possible[0].name);
  if (pace.isTooSoon()) return; // it belongs to the last image's number
  if (!possible.length) return say(`No class has the number ${number}. They start at ${classes[0].code}.`, true);
  typed = number;
  typedAt = at;
  forgetting = setTimeout(forgetDigits, NEXT_DIGIT_MS);
  say(`Class ${typed}…`);
}

export function search() {
  find.hidden = false;
  find.focus();
}

// The whole name is best, then its number, its start, and any part.
function closeness({ spellings, code }, text) {
  const tests = [
    (name) => name === text,
    () => code === text.padStart(code.length, "0"),
    (name) => name.startsWith(text),
    (name) => text.split(" ").every((word) => name.includes(word)),
  ];
  return tests.findIndex((test) => spellings.some(test));
}

function narrow() {
  const text = plain(find.value);
  matches = text ? classes.filter((each) => closeness(each, text) >= 0) : [];
  matches.sort((a, b) => closeness(a, text) - closeness(b, text));
  for (const each of classes) each.button.hidden = Boolean(text) && !matches.includes(each);
  markFirst();
  byId("unmatched").hidden = !text || matches.length > 0;
}

function markFirst() {
  for (const each of classes) each.button.classList.toggle("on", each === matches[0]);
  matches[0]?.button.scrollIntoView({ block: "nearest" });
  if (matches.length) write("spoken", `Enter gives ${matches[0].name}.`);
}

find.oninput = narrow;
// A search that is left behind would hide classes from the next image.
find.onblur = ({ relatedTarget }) => {
  if (find.value && document.hasFocus() && !relatedTarget?.closest("#classes")) leaveSearch();
};
find.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "/" && !find.value) event.preventDefault();
  if (event.key === "Enter" && matches.length) choose(matches[0].name);
  else if (event.key === "Escape" || (event.key === "Enter" && !find.value)) leaveSearch();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !matches.length) return;
  event.preventDefault();
  const listed = classes.filter((each) => matches.includes(each));
  const next = listed.at((listed.indexOf(matches[0]) + step) % listed.length);
  matches = [next, ...matches.filter((each) => each !== next)];
  markFirst();
};

byId("help").onclick = () => {
  const sections = classes.flatMap(({ name, note, examples }) => {
    const example = (_, at) => element("img", { src: url(`example/${at}`, { name }), alt: `Example ${at + 1} of ${name}` });
    const pictures = Array.from({ length: examples }, example);
    return note || examples ? [element("h2", {}, name), element("p", {}, note), ...pictures] : [];
  });
  byId("described").replaceChildren(...sections);
  byId("guide").showModal();
};
