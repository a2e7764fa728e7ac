// Keeps the changes that the site has not accepted on this browser's disk.
//
// Each is kept twice. Local storage belongs to one port, so a page that restarts on another finds
// nothing there. Cookies belong to the whole host. Their path keeps them out of all requests but
// one, and out of this script's sight, so the site sends them back in its reply.

const COOKIE_CHARACTERS = 3500;
const COOKIE_SECONDS = 90 * 24 * 3600;
const COOKIE_PATH = new URL("api/answers", location).pathname;

let storage = {};
let prefix = "";
let owner = null; // the site, the person and the view
let siteKey = "";

export let survivesReload = true;

export function open({ site, key, who, review }) {
  prefix = `frugalfed ${JSON.stringify([site, who])} `;
  owner = JSON.stringify([key, who, review]);
  siteKey = key;
  try {
    storage = localStorage;
  } catch {
    survivesReload = false;
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function setCookie(id, part, text, seconds) {
  const secure = location.protocol === "https:" ? "; secure" : "";
  document.cookie = `${siteKey}_${id}_${part}=${text}; path=${COOKIE_PATH}; max-age=${seconds}; samesite=strict${secure}`;
}

function cookieParts(change) {
  const text = encodeURIComponent(JSON.stringify({ ...change, owner }));
  return text.match(new RegExp(`.{1,${COOKIE_CHARACTERS}}`, "g"));
}

export function keep(change) {
  try {
    storage[prefix + change.id] = JSON.stringify({ ...change, owner });
  } catch {
    survivesReload = false;
  }
  cookieParts(change).forEach((text, part) => setCookie(change.id, part, text, COOKIE_SECONDS));
}

export function drop(change) {
  delete storage[prefix + change.id];
  // One part more, which another tab may have needed for the reason of a refusal.
  for (let part = cookieParts(change).length; part >= 0; part--) setCookie(change.id, part, "", 0);
}

// What this and other tabs have kept at this address.
export function inStorage() {
  const keys = Object.keys(storage).filter((key) => key.startsWith(prefix));
  return keys.map((key) => parsed(storage[key])).filter((change) => change && (change.owner ?? owner) === owner);
}

// What was kept at any port: this person's changes, and how many answers are another's or of another view.
export function inCookies(cookies) {
  const texts = new Map(); // by id
  for (const name of Object.keys(cookies).sort()) {
    const id = name.split("_")[1];
    texts.set(id, (texts.get(id) ?? "") + cookies[name]);
  }
  const changes = [...texts.values()].map((text) => {
    try {
      return JSON.parse(decodeURIComponent(text));
    } catch {
      return {}; // a part is missing
    }
  });
  const own = changes.filter((change) => change.owner === owner);
  return { own, elsewhere: changes.length - own.length };
}

// The ids of answers that do not count, and of which the reader has taken note.
const dismissedKey = () => `frugalfed dismissed ${owner}`;
export const dismissed = () => parsed(storage[dismissedKey()]) ?? [];

export function keepDismissed(ids) {
  try {
    storage[dismissedKey()] = JSON.stringify(ids);
  } catch {
    // They are shown again after a reload.
  }
}
