// The page's state is its address, as in #/jobs?phase=Pending, so any view can be linked to.

export function current() {
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const parts = path.split("/").filter(Boolean).map(decode);
  return { parts, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** The address of another view, in the namespace now chosen. */
export function link(parts, query = {}) {
  const all = Object.entries({ namespace: current().query.namespace, ...query });
  const search = String(new URLSearchParams(all.filter(([, value]) => value)));
  return `#/${parts.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

/** The address of this view with other settings, on its first page unless they say otherwise. */
export function varied(changes) {
  const { parts, query } = current();
  return link(parts, { ...query, page: "", ...changes });
}

export function go(address) {
  location.hash = address;
}

/** Change settings without a new entry in the browser's history. */
export function vary(changes) {
  location.replace(varied(changes));
}

function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
