// Another address for the server, whose connections a scenario can cut.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { SERVER } from "../harness.mjs";

export async function relayAt(address) {
  const { protocol, hostname, port } = new URL(SERVER);
  const sockets = new Set();
  let isCut = false;
  const relay = createServer({ noDelay: true }, (socket) => {
    if (isCut) return socket.destroy();
    sockets.add(socket);
    const onward = connect({ port, host: hostname, noDelay: true });
    pipeline(socket, onward, socket, () => sockets.delete(socket));
  });
  await once(relay.listen(0, address).unref(), "listening");
  return {
    origin: `${protocol}//${address}:${relay.address().port}`,
    cut() {
      isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      isCut = false;
    },
  };
}
