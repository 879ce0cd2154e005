// Making elements, and bringing the page up to date with them. Nothing here parses markup, so what
// the servers say can only ever be text.

/** @typedef {Node | string | null | false | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | null | false | undefined>} Attributes */

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "rect"]);

// Characters that would reorder the text around them, or not show at all.
const INVISIBLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** @param {string} text */
export function visible(text) {
  return text.replace(INVISIBLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * What is absent leaves an empty text behind, so that what follows it keeps its place.
 * @param {Element} parent
 * @param {Child} child
 */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else parent.append(child instanceof Node ? child : visible(child || ""));
}

/**
 * h("a.quiet", {href}, "text")
 * @param {string} selector A tag, and classes after dots.
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "", ...classes] = selector.split(".").filter(Boolean);
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS(SVG, tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes))
    if (value || value === 0 || value === "") element.setAttribute(name, String(value));
  append(element, children);
  return element;
}

/**
 * Makes an element like a model, which it uses up. It changes only what differs, so that focus,
 * selection and scrolling last.
 * @param {Element} element
 * @param {Element} model
 */
export function patch(element, model) {
  for (const name of element.getAttributeNames())
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);

  const present = [...element.childNodes];
  const wanted = [...model.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) element.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  for (const node of present.slice(wanted.length)) node.remove();
}
