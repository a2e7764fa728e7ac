// Calls to the site's server.

let token = new URLSearchParams(location.search).get("token") ?? "";

export const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const tab = randomId();

export const url = (path, query = {}) => `api/${path}?${new URLSearchParams({ token, tab, ...query })}`;

// Frees this tab's images for other people.
export const leave = () => navigator.sendBeacon(url("leave"));

// The address holds the token too, so that a reload keeps it.
export function useToken(next) {
  token = next;
  history.replaceState(null, "", `?${new URLSearchParams({ token })}`);
}

// Resolves to what `read` makes of the response. An error has `status` if the site refused.
export async function ask(path, { query, body, seconds = 5, read = (response) => response.json() } = {}) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(url(path, query), { ...post, signal: AbortSignal.timeout(seconds * 1000) });
    if (response.ok) return await read(response);
  } catch {
    throw new Error("The site cannot be reached.");
  }
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `The site reports error ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}
