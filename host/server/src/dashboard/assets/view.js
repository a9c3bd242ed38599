// Describes elements, and brings the page into line with a description. Elements that stay are
// changed in place, so focus, scroll, selection and typed input survive. A string is always text.

/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Attribute */
/** @typedef {Record<string, Attribute>} Attributes `key` names an element among its siblings. */
/** @typedef {{ tag: string, attributes: Attributes, children: Child[] }} Description */
/** @typedef {Description | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

const SVG = "http://www.w3.org/2000/svg";
/** In a name, these would turn the text after it around. */
const REORDERS = /\p{Bidi_Control}/gu;

/** @type {WeakMap<Node, { identity: string, attributes: Attributes }>} */
const drawn = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `button.primary`.
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 * @returns {Description}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const all = [...classes, attributes.class].filter(Boolean).join(" ");
  return { tag, attributes: { ...attributes, class: all || null }, children };
}

/**
 * @param {Element} parent
 * @param {Child} content
 */
export function draw(parent, content) {
  const focused = document.activeElement;
  const logs = () => [...parent.querySelectorAll("[data-follows]")];
  const scrolledBack = logs().filter((it) => it.scrollHeight - it.scrollTop > it.clientHeight + 2);
  updateChildren(parent, [content]);
  // A log shows its end, unless the reader has scrolled back.
  for (const log of logs()) if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function updateChildren(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.identity, node]));
  const nodes = identify(children, "").map(([identity, given]) => {
    // What is being edited is sent back, so it must stay as it is.
    const isShown = typeof given === "string" && !(parent instanceof HTMLTextAreaElement);
    const child = isShown ? given.replace(REORDERS, "\ufffd") : given;
    const node = unused.get(identity) ?? create(parent, child);
    unused.delete(identity);
    update(node, identity, child);
    return node;
  });
  unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Flattens a list. A child without a key is known by its place, which an absent sibling keeps too.
 * @param {Child[]} children
 * @param {string} path
 * @returns {[string, Description | string][]}
 */
function identify(children, path) {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return identify(child, `${path}${index}/`);
    if (child === null || child === undefined || child === false || child === "") return [];
    if (typeof child !== "object") return [[`${path}${index}`, String(child)]];
    const { key } = child.attributes;
    return [[`${path}${key === undefined ? index : `=${key}`} ${child.tag}`, child]];
  });
}

/**
 * @param {Element} parent
 * @param {Description | string} child
 * @returns {ChildNode}
 */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/**
 * @param {ChildNode} node
 * @param {string} identity
 * @param {Description | string} child
 */
function update(node, identity, child) {
  const before = drawn.get(node)?.attributes ?? {};
  drawn.set(node, { identity, attributes: typeof child === "string" ? {} : child.attributes });
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (name !== "key" && value !== before[name]) setAttribute(element, name, value);
  }
  updateChildren(element, child.children);
}

/**
 * `value` and `checked` stay attributes, so they give way to whatever the user has entered.
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attribute} value
 */
function setAttribute(element, name, value) {
  if (name.startsWith("on")) Object.assign(element, { [name]: value ?? null });
  // The security policy forbids the attribute, and allows this.
  else if (name === "style") element.style.cssText = String(value ?? "");
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}
