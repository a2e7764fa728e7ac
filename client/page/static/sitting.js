// This person's answers: those that the site has saved, those that wait to be sent, and those that
// do not count. A change is kept until the site accepts it. Its id makes a repeat harmless.

import * as keeper from "./keeper.js";
import { covers, merged } from "./labels.js";
import { ask, randomId } from "./site.js";

const MOST_AT_ONCE = 200;
const LOST = "The site no longer has it: the image was erased, or a backup was restored.";

const saved = new Map(); // by id, as the site last described them
const kept = new Map(); // by id: changes that wait, and with `void` those that the site refused or lost
const settled = new Set(); // the ids that have left `kept`
let dismissed = new Set();
let cursor = { number: 0, mark: "" };
let splits = 0;
let clockOffset = 0;
let lastStamp = 0;

export let answers = new Map(); // by image, oldest first: those that count, or will once all is saved
export let voids = new Map(); // by image: those that do not, each with the reason as `void`
export let elsewhere = 0; // changes in this browser that only another link can send
let history = []; // all that count, with those that were corrected

const byTime = (changes) => [...changes].sort((a, b) => a.at - b.at);
const unsaved = () => byTime(kept.values()).filter((change) => !change.void);
// For these findings, or else for all.
export const hasAnswered = (image, findings) => answers.has(image) && covers(answers.get(image), findings);
export const unsavedCount = () => unsaved().length;

export function open(setup) {
  clockOffset = setup.now - Date.now();
  keeper.open(setup);
  dismissed = new Set(keeper.dismissed());
  adopt(keeper.inStorage());
  combine();
}

function keep(change) {
  kept.set(change.id, change);
  settled.delete(change.id);
  keeper.keep(change);
}

function settle(change) {
  kept.delete(change.id);
  settled.add(change.id);
  keeper.drop(change);
}

// Takes over what another tab has left behind.
function adopt(changes) {
  for (const change of changes) {
    if (settled.has(change.id)) keeper.drop(change);
    else if (!kept.has(change.id)) keep(change);
    lastStamp = Math.max(lastStamp, change.at);
  }
}

// Each image's last answer, in the order of those, with what earlier ones said of other findings.
function latest(given) {
  const found = new Map();
  for (const answer of given) {
    const earlier = found.get(answer.image);
    found.delete(answer.image);
    found.set(answer.image, answer.void || earlier?.void ? answer : merged(earlier, answer));
  }
  return found;
}

const recorded = () => [...saved.values()].filter((answer) => !answer.undone).sort((a, b) => a.number - b.number);

function combine() {
  const undone = new Set(unsaved().map((change) => change.undoes));
  const waiting = unsaved().filter((change) => !change.undoes && !saved.has(change.id));
  const given = [...recorded(), ...waiting.map((change) => ({ ...change, unsaved: true }))].filter(({ id }) => !undone.has(id));
  const last = [...latest(given).values()];
  answers = latest(last.filter((answer) => !answer.void));
  history = given.filter((answer) => !answer.void && answers.has(answer.image));
  voids = latest([...last, ...byTime(kept.values())].filter((answer) => answer.void && !dismissed.has(answer.id)));
}

// Changes that are made together share the first part of their ids.
const actionOf = (answer) => answer.id.split(".")[0];

const replaces = (answer, earlier) => answer.image === earlier.image && covers(answer, earlier.asked);

export function change(changes) {
  const action = randomId();
  const at = (lastStamp = Math.max(lastStamp + 1, Math.ceil(Date.now() + clockOffset)));
  changes.forEach((each, index) => {
    const known = { splits, heard: cursor.number, replaces: answers.get(each.image)?.id };
    if (!each.undoes) [...kept.values()].filter((old) => old.void && replaces(each, old)).forEach(settle);
    keep({ ...each, ...known, id: `${action}.${index}`, at });
  });
  combine();
}

// The answers that were given last, and together.
export const lastAction = () => history.filter((answer) => actionOf(answer) === actionOf(history.at(-1)));

// By how much the site's count of finished images will change.
const finished = (byImage) => [...byImage.values()].filter((answer) => !answer.void && covers(answer)).length;
export const gain = () => finished(answers) - finished(latest(recorded()));

export function dismissVoids() {
  [...kept.values()].filter((each) => each.void).forEach(settle);
  dismissed = new Set([...saved.values()].filter((each) => each.void).map(({ id }) => id));
  keeper.keepDismissed([...dismissed]);
  combine();
}

function takeOutcome(sent, refused) {
  for (const each of sent) {
    const isOverruled = (other) => other.undoes === each.id || (!other.undoes && replaces(other, each) && other.at > each.at);
    if (refused[each.id] && ![...sent, ...kept.values()].some(isOverruled)) keep({ ...each, void: refused[each.id] });
    else settle(each);
  }
}

// Returns the images of which the site has lost an answer.
function takeNews({ sitting, whole, start }) {
  const described = new Set(sitting.map(({ id }) => id));
  const isLost = (answer) => whole && !answer.void && !described.has(answer.id) && answer.at > start + 1;
  const lost = [...latest(recorded()).values()].filter(isLost);
  for (const { id, image, label, asked, at } of lost) keep({ id, image, label, asked, at, void: LOST });
  if (whole) saved.clear();
  for (const answer of sitting) saved.set(answer.id, answer);
  return lost.map(({ image }) => image);
}

// Sends what waits, and resolves to the site's account of what to do next.
export async function exchange(screen) {
  adopt(keeper.inStorage());
  combine();
  const changes = unsaved().slice(0, MOST_AT_ONCE);
  const sentAt = Date.now();
  const reply = await ask("answers", { body: { ...screen, changes, cursor } });
  takeOutcome(changes, reply.refused);
  const lost = takeNews(reply);
  const inCookies = keeper.inCookies(reply.cookies);
  adopt(inCookies.own);
  elsewhere = inCookies.elsewhere;
  ({ cursor, splits } = reply);
  // The site read its clock between sending and now, so a slow reply leaves the estimate alone.
  clockOffset = Math.min(Math.max(clockOffset, reply.now - Date.now()), reply.now - sentAt);
  combine();
  return { ...reply, lost };
}
