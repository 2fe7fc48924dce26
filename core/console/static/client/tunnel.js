// Long requests, each over a WebSocket. A browser opens six HTTP/1.1 connections to a server for all
// of its windows, and WebSockets do not count. `core/console/tunnel.py` describes the messages.

const ADDRESS = `${location.origin.replace(/^http/, "ws")}/console/tunnel`;
const OPENING_MS = 10_000;
const NORMAL_CLOSURE = 1000;

let hasOpened = false;
let hasFailed = false;
let isBlocked = false; // By a proxy that does not pass WebSockets.

/** Like `fetch`, for a body of text. Where WebSockets are blocked, it is `fetch`. */
export async function tunnelled(target, options) {
  const socket = isBlocked ? null : await connect(options.signal);
  if (!socket) return fetch(target, options);
  const { method, headers, body, signal } = options;
  socket.send(JSON.stringify({ method, target, headers, body }));
  return responseFrom(socket, signal);
}

async function connect(signal) {
  let socket = hasFailed ? null : await open();
  if (!socket) {
    // Browsers wait longer after each WebSocket that fails, so none is tried on a server that is down.
    const answer = await fetch("/console/icon.svg", { method: "HEAD", cache: "no-store", signal });
    socket = answer.ok ? await open() : null;
    if (!socket && (hasOpened || !answer.ok)) throw new TypeError("The server cannot be reached.");
    isBlocked = !socket;
  }
  if (signal?.aborted) socket?.close();
  signal?.throwIfAborted();
  return socket;
}

/** Resolves to null if it fails. */
async function open() {
  const socket = Object.assign(new WebSocket(ADDRESS), { binaryType: "arraybuffer" });
  const timer = setTimeout(() => socket.close(), OPENING_MS);
  hasFailed = await new Promise((done) => {
    socket.onopen = () => done(false);
    socket.onclose = () => done(true);
  });
  clearTimeout(timer);
  hasOpened ||= !hasFailed;
  return hasFailed ? null : socket;
}

function responseFrom(socket, signal) {
  return new Promise((resolve, reject) => {
    let pieces;
    const arriving = new ReadableStream({ start: (it) => void (pieces = it), cancel: hangUp });
    const acknowledging = new TransformStream({
      transform(piece, onward) {
        if (socket.readyState === WebSocket.OPEN) socket.send("");
        onward.enqueue(piece);
      },
    });

    function hangUp() {
      signal?.removeEventListener("abort", onAbort);
      socket.onmessage = socket.onclose = null;
      socket.close();
    }

    function fail(error) {
      hangUp();
      pieces.error(error);
      reject(error);
    }

    const onAbort = () => fail(signal.reason);
    signal?.addEventListener("abort", onAbort);
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") pieces.enqueue(new Uint8Array(data));
      else resolve(new Response(arriving.pipeThrough(acknowledging), JSON.parse(data)));
    };
    socket.onclose = ({ code }) => {
      hasFailed = code !== NORMAL_CLOSURE;
      if (hasFailed) return fail(new TypeError("The connection was lost."));
      hangUp();
      pieces.close();
    };
  });
}
