// Keeps the page fresh. The server makes its content, and escapes all text in it.

const PAUSE_MS = 1500;
const TIMEOUT_MS = 20000;

const main = document.querySelector("main");
const stale = document.getElementById("stale");
let freshAt = new Date();
const sources = new WeakMap(); // each section's HTML, as it came

// Only a section that has changed is replaced, so that a selected command stays selected.
function show(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const sections = [...template.content.children];
  sections.forEach((section, at) => {
    const shown = main.children[at];
    sources.set(section, section.outerHTML);
    if (!shown) main.append(section);
    else if (sources.get(shown) !== sources.get(section)) shown.replaceWith(section);
  });
  while (main.children.length > sections.length) main.lastElementChild.remove();
}

// Returns what has gone wrong, or "".
async function refresh() {
  try {
    const answer = await fetch(`status${location.search}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!answer.ok) return (await answer.json()).detail;
    show(await answer.text());
    freshAt = new Date();
    return "";
  } catch {
    return "The page cannot reach frugalfed. It keeps trying.";
  }
}

for (;;) {
  const problem = await refresh();
  stale.hidden = !problem;
  stale.textContent = problem && `${problem} What it shows is from ${freshAt.toLocaleTimeString()}.`;
  main.classList.toggle("stale", Boolean(problem));
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}
