// Sends the browser to the gateway's sign-in, which brings it back to the same page.

const STAY_UNTIL = "rota.stayUntil";
const SECONDS_BETWEEN_TRIES = 10;

let signInPath = null;

/** Returns null unless the gateway has asked for a sign-in. */
export const signInLink = () => signInPath && `${signInPath}?${new URLSearchParams({ page: location.hash })}`;

/** Leaves the page, unless the user has signed out, or has just come back without a session. */
export function signInSoon(path) {
  signInPath = path;
  if (Date.now() < Number(sessionStorage.getItem(STAY_UNTIL))) return;
  sessionStorage.setItem(STAY_UNTIL, Date.now() + 1000 * SECONDS_BETWEEN_TRIES);
  location.replace(signInLink());
}

/** The provider still knows the user, so leaving by itself would sign them in again at once. */
export const staySignedOut = () => sessionStorage.setItem(STAY_UNTIL, Infinity);

export const noteSignedIn = () => sessionStorage.removeItem(STAY_UNTIL);
