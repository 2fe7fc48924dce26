// The server's time. Deadlines go by that, and the user's clock may be wrong.

const TOLERANCE_MS = 3000; // A Date header has whole seconds, and is up to a second old.

let skew = 0;

export const serverTime = () => Date.now() + skew;

/** `asked` is when the request was sent, by the user's clock. */
export function noteTime(response, asked) {
  const [stated, now] = [Date.parse(response.headers.get("Date")), Date.now()];
  if (Number.isNaN(stated) || now - asked > TOLERANCE_MS) return;
  if (Math.abs(stated - serverTime()) > 2 * TOLERANCE_MS) skew = stated - now;
}
