// The classes: their buttons, number keys, search and guide.

import { byId, element, once, say, write } from "./dom.js";
import { url } from "./site.js";

const FEW = 10;
const find = byId("find");

let classes = [];
let give = () => {};
let typed = "";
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

export function build(described, onGive) {
  give = onGive;
  const codes = keyCodes(described.map(({ name }) => name));
  classes = described.map((each, index) => {
    const properties = { title: each.note, onclick: once(() => choose(each.name)) };
    const button = element("button", properties, element("kbd", {}, codes[index]), " ", ...breakable(each.name));
    return { ...each, button, code: codes[index], spellings: [each.name, ...each.aliases].map(plain) };
  });
  byId("classes").append(...classes.map(({ button }) => button));
  byId("classes").classList.toggle("many", classes.length > FEW);
  find.hidden = classes.length <= FEW;
}

export function render(enabled, given) {
  for (const { button, name } of classes) {
    button.disabled = !enabled;
    button.ariaCurrent = name === given;
  }
}

function choose(name) {
  find.value = "";
  narrow();
  give(name);
}

// Returns whether a number was half typed.
export function forgetDigits() {
  const had = Boolean(typed);
  if (had) say("");
  typed = "";
  return had;
}

export function typeDigit(digit) {
  typed += digit;
  if (typed.length < classes[0].code.length) return say(`Class ${typed}…`);
  const number = typed;
  const found = classes.find(({ code }) => code === number);
  forgetDigits();
  if (found) choose(found.name);
  else say(`No class has the number ${number}.`, true);
}

export function search() {
  find.hidden = false;
  find.focus();
}

// The whole name is best, then its start, then any part.
function closeness({ spellings }, text) {
  const tests = [
    (name) => name === text,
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
  if (text && !matches.length) write("spoken", "No class matches.");
}

function markFirst() {
  for (const each of classes) each.button.classList.toggle("on", each === matches[0]);
  matches[0]?.button.scrollIntoView({ block: "nearest" });
  if (matches.length) write("spoken", `Enter gives ${matches[0].name}.`);
}

find.oninput = narrow;
find.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Enter" && matches.length) choose(matches[0].name);
  if (event.key === "Escape") {
    find.value = "";
    narrow();
    find.blur();
  }
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !matches.length) return;
  event.preventDefault();
  const listed = classes.filter((each) => matches.includes(each));
  const next = listed.at((listed.indexOf(matches[0]) + step) % listed.length);
  matches = [next, ...matches.filter((each) => each !== next)];
  markFirst();
};

byId("help").onclick = () => {
  const sections = classes.flatMap(({ name, note, examples }, index) => {
    const example = (_, at) => element("img", { src: url(`example/${index}/${at}`), alt: `Example ${at + 1} of ${name}` });
    const pictures = Array.from({ length: examples }, example);
    return note || examples ? [element("h2", {}, name), element("p", {}, note), ...pictures] : [];
  });
  byId("described").replaceChildren(...sections);
  byId("guide").showModal();
};
