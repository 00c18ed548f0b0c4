// Requests to the daemon. A refusal is thrown with the daemon's own sentence.

async function request(path, options, timeoutMs) {
  // A page opened as user:token@host may not put those in a request; the browser sends them by itself.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.status === 204 ? null : response.json();
}

export const get = (path, timeoutMs = 60_000) => request(path, {}, timeoutMs);

export const post = (path, body) =>
  request(
    path,
    { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) },
    30_000,
  );

export const eventPath = (id) => `api/events/${encodeURIComponent(id)}`;
