// Requests to the server. URLs are relative, so the page also works under a proxy's path prefix.

/** Resolves to the JSON response of a GET, or of a POST if `body` is FormData or an object. */
export async function requestJson(path, body) {
  let options = {};
  if (body instanceof FormData) {
    options = { method: "POST", body };
  } else if (body) {
    const headers = { "Content-Type": "application/json" };
    options = { method: "POST", headers, body: JSON.stringify(body) };
  }
  const response = await fetch(path, options).catch(() => {
    throw new Error("the server is unreachable");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `the server responded with status ${response.status}`);
}
