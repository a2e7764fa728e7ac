// This person's answers: those that the site has saved, and the changes that wait to be sent.
// A change stays in the browser's storage until the site confirms it. Its id makes a repeat harmless.

import { ask } from "./site.js";

const MOST_AT_ONCE = 200;

const saved = new Map(); // by image
const unsaved = new Map(); // by id
let storage = {};
let prefix = "";
let since = 0;
let clockOffset = 0;
let lastStamp = 0;

export let answers = new Map(); // by image, oldest first, as they will be once all is saved
export const unsavedCount = () => unsaved.size;
export let survivesReload = true;

const inOrder = (changes) => [...changes].sort((a, b) => a.at - b.at);

export function open({ site, who, now }) {
  prefix = `frugalfed ${JSON.stringify([site, who])} `;
  clockOffset = now - Date.now();
  try {
    storage = localStorage;
  } catch {
    survivesReload = false;
  }
  collect();
}

// Also takes over what another tab has left behind.
function collect() {
  for (const key of Object.keys(storage).filter((each) => each.startsWith(prefix))) {
    const change = JSON.parse(storage[key] ?? "null");
    if (!change) continue;
    unsaved.set(change.id, change);
    lastStamp = Math.max(lastStamp, change.at);
  }
  combine();
}

function combine() {
  const all = new Map(saved);
  for (const change of inOrder(unsaved.values())) {
    if (change.undoes) all.delete(change.image);
    else all.set(change.image, { ...change, unsaved: true, batch: saved.get(change.image)?.batch });
  }
  answers = new Map(inOrder(all.values()).map((answer) => [answer.image, answer]));
}

// Changes that are made together share the first part of their ids.
const actionOf = (answer) => answer.id.split(".")[0];

export function change(changes) {
  const action = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  // By the site's clock, so that an answer which arrives late cannot replace a newer one.
  const at = (lastStamp = Math.max(lastStamp + 1, Math.ceil(Date.now() + clockOffset)));
  changes.forEach((each, index) => {
    const id = `${action}.${index}`;
    unsaved.set(id, { ...each, id, at });
    try {
      storage[prefix + id] = JSON.stringify(unsaved.get(id));
    } catch {
      survivesReload = false;
    }
  });
  combine();
}

// The answers that were given last, and together.
export function lastAction() {
  const all = [...answers.values()];
  return all.filter((answer) => actionOf(answer) === actionOf(all.at(-1)));
}

// By how much the site's count of finished requests will change.
export const gain = () => answers.size - saved.size;

// Sends what waits, and resolves to the site's account of what to do next.
export async function exchange(showing, ahead) {
  collect();
  const changes = inOrder(unsaved.values()).slice(0, MOST_AT_ONCE);
  const sent = Date.now();
  const reply = await ask("answers", { body: { changes, showing, ahead, since } });
  for (const { id } of changes) {
    unsaved.delete(id);
    delete storage[prefix + id];
  }
  for (const [image, answer] of Object.entries(reply.sitting)) {
    if (answer) saved.set(image, answer);
    else saved.delete(image);
  }
  since = reply.since;
  // The site read its clock between sending and now, so a slow reply leaves the estimate alone.
  clockOffset = Math.min(Math.max(clockOffset, reply.now - Date.now()), reply.now - sent);
  combine();
  return reply;
}
