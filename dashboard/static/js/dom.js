// Building and updating the page. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpointermove", "onpointerleave"];

/** An element. `tag` may carry classes, as in "p.muted". `key` tells list items apart. */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = SVG_TAGS.has(name) ? document.createElementNS(SVG, name) : document.createElement(name);
  const { key, style = {}, class: more, ...rest } = props ?? {};
  if (classes.length || more) node.setAttribute("class", [...classes, more].filter(Boolean).join(" "));
  node.key = key;
  for (const [property, value] of Object.entries(style)) node.style.setProperty(property, value);
  for (const [attribute, value] of Object.entries(rest)) {
    if (HANDLERS.includes(attribute)) node[attribute] = value;
    else if (value !== false && value != null) node.setAttribute(attribute, value === true ? "" : value);
  }
  node.append(...nodes(children));
  return node;
}

/** Make `parent` hold `children`, changing only what differs, so focus and scrolling survive. */
export function render(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  wanted.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

function identity(node) {
  return `${node.nodeName} ${node.key ?? ""}`;
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the policy forbids the attribute
    else old.setAttribute(name, value);
  }
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  const { value, checked } = fresh;
  render(old, [...fresh.childNodes]);
  if (old.matches("input:not([type=file]), select, textarea") && old !== document.activeElement) {
    Object.assign(old, { value, checked });
  }
  return old;
}
