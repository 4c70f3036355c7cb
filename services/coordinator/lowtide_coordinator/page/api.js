// Calls the REST API. The token is kept for this tab and sent by hand, so no other site can use it.

const KEY = "lowtide-token";

export class SignedOut extends Error {}

export const token = () => sessionStorage.getItem(KEY);

export function signIn(linkOrToken) {
  sessionStorage.setItem(KEY, linkOrToken.trim().replace(/^(https?:[^#]*)?#/, "").replace(/[^ -~]/g, "?"));
}

export function signOut() {
  sessionStorage.removeItem(KEY);
}

async function call(route, method) {
  const answer = await fetch(`api/v1${route}`, { method, headers: { Authorization: `Bearer ${token()}` } }).catch(() => {
    throw new Error("The coordinator does not answer. What is shown may be out of date.");
  });
  if (answer.status === 401) throw new SignedOut("That link or token is wrong, or has expired.");
  if (!answer.ok) throw new Error((await answer.json()).detail);
  return answer;
}

export const ask = async (route, method = "GET") => (await call(route, method)).json();

export async function download(run, name) {
  const href = URL.createObjectURL(await (await call(`/runs/${run}/files/${name}`, "GET")).blob());
  Object.assign(document.createElement("a"), { href, download: `run-${run}-${name}` }).click();
  URL.revokeObjectURL(href);
}
