// The address after the `#` holds all that a view needs, so that Back, a reload and a shared link show the same.

/** `#/events/ID?a=b` as its section, its still encoded id, and its parameters. */
export function address() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/s),
    [section, ...id] = path.split("/");
  return { path, section, id: id.join("/"), parameters: new URLSearchParams(query) };
}

/** The present address with these parameters changed. An empty one is left out. */
export function linkWith(changes) {
  const { path, parameters } = address();
  for (const [name, value] of Object.entries(changes)) value ? parameters.set(name, value) : parameters.delete(name);
  return `#/${path}${parameters.size ? "?" : ""}${parameters}`;
}

/** Changes the address in place, with no new entry in the browser's history. */
export const amend = (changes) => history.replaceState({ visited: true }, "", linkWith(changes));
