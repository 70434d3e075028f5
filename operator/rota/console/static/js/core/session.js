// Holds who the user is, and which namespace the lists show.

import { get, post } from "./api.js";
import { redraw } from "./redraw.js";
import { linkWith, route, setQuery } from "./route.js";
import { noteSignedIn, staySignedOut } from "./sign-in.js";

export const ALL_NAMESPACES = "*";
export const session = { known: null, error: null, namespaces: new Set() };

export async function openSession() {
  try {
    session.known = await get("session");
    session.error = null;
    noteSignedIn();
    for (const name of session.known.namespaces ?? [session.known.namespace]) session.namespaces.add(name);
  } catch (error) {
    session.error = error;
  }
  redraw();
}

export async function signOut() {
  staySignedOut();
  await post("sign-out", {});
  location.reload();
}

export function selectedNamespace() {
  session.scope = route().query.namespace ?? session.scope ?? session.known.scope;
  // A link may leave the namespace out, and a reload would then lose it.
  if (!route().query.namespace && session.scope !== session.known.scope)
    history.replaceState(null, "", linkWith({ namespace: session.scope }));
  if (session.scope !== ALL_NAMESPACES) session.namespaces.add(session.scope);
  return session.scope;
}

export function selectNamespace(namespace) {
  session.scope = namespace;
  setQuery({ namespace, after: null });
}

/** Remembers these namespaces for the picker, because few users may list namespaces. */
export function rememberNamespaces(records) {
  for (const record of records) session.namespaces.add(record.namespace);
}
