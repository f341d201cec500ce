// @ts-check
// Changes a part of the page to match a newer rendering of it. What is still there keeps
// its element and its place, and so its focus, its selection and whether it is unfolded.

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") || node.id : "";
}

/** Says whether a node has the focus or tells of what a person has done, and so must not go.
 * @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || (node instanceof Element && node.querySelector(".sending, .finished") !== null);
}

/** @param {Node} shown
 * @param {Node} next */
export function morph(shown, next) {
  if (!(shown instanceof Element && next instanceof Element)) {
    if (shown.nodeValue !== next.nodeValue) shown.nodeValue = next.nodeValue;
    return;
  }
  // What a form does never changes under a person, and it keeps what it has told them.
  if (shown.matches("form")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }

  const unmatched = new Set(shown.childNodes);
  const pairs = [...next.childNodes].map((wanted) => {
    /** @type {ChildNode | undefined} */
    let match;
    for (const old of unmatched) {
      if (old.nodeName === wanted.nodeName && keyOf(old) === keyOf(wanted)) {
        unmatched.delete((match = old));
        break;
      }
    }
    return { wanted, match };
  });
  for (const old of unmatched) {
    if (!isInUse(old)) old.remove();
  }
  // A new element goes before the next one that is there already. Nothing is moved.
  /** @type {Node | null} */
  let following = null;
  for (const { wanted, match } of pairs.reverse()) {
    if (match) morph(match, wanted);
    else shown.insertBefore(wanted, following);
    const placed = match ?? wanted;
    const isBlank = match instanceof Text && match.data.trim() === "";
    if (!isBlank) following = placed;
  }
  // The exception is a ranking, whose order is what it says. It has nothing to focus or press.
  if (shown.hasAttribute("data-ranked")) {
    const ranked = pairs.reverse().map(({ wanted, match }) => match ?? wanted);
    if (ranked.some((node, i) => shown.childNodes[i] !== node)) shown.append(...ranked);
  }
}
