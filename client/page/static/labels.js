// Labels of findings, as frugalfed/targets/labels.py writes them: `a|b`, `none`, or `a|?b`.
//
// An answer's `asked` lists the findings that it is about. An answer of one class has none.

export const NONE = "none";
export const [PRESENT, ABSENT, UNSURE] = ["present", "absent", "unsure"];

export let findings = []; // the site's
export const setFindings = (names) => (findings = names);

// Finding -> PRESENT, ABSENT or UNSURE.
export function marksOf({ label, asked = findings }) {
  const listed = label?.split("|");
  const mark = (name) => {
    if (!listed || listed.includes(`?${name}`)) return UNSURE;
    return listed.includes(name) ? PRESENT : ABSENT;
  };
  return new Map(asked.map((name) => [name, mark(name)]));
}

// Undoes `marksOf`. A label of null is "cannot tell".
export function answerOf(marks) {
  const asked = [...marks.keys()];
  const withMark = (mark) => asked.filter((name) => marks.get(name) === mark).sort();
  if (withMark(UNSURE).length === asked.length) return { label: null, asked };
  return { label: [...withMark(PRESENT), ...withMark(UNSURE).map((name) => `?${name}`)].join("|") || NONE, asked };
}

// What a reader's two answers come to: the later one changes only the findings that it is about.
export function merged(earlier, answer) {
  if (!earlier?.asked || !answer.asked) return answer;
  return { ...answer, ...answerOf(new Map([...marksOf(earlier), ...marksOf(answer)])) };
}

// Whether an answer is about all of these findings.
export const covers = ({ asked }, names) => !asked || (names ?? findings).every((name) => asked.includes(name));

// For people to read.
export function named({ label, asked }) {
  if (label === null) return "cannot tell";
  if (!asked) return label;
  if (label === NONE && !covers({ asked })) return asked.length === 1 ? `no ${asked[0]}` : "none so far";
  return label.split("|").map((name) => name.replace(/^\?(.*)/, "$1?")).join(", ");
}
