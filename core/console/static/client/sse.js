// Server-sent events, read here because EventSource cannot send a key or use the tunnel.

import { ApiError, chunksOf, request } from "./api.js";
import { tunnelled } from "./tunnel.js";

/** Yields each event with its `number`. Giving that as `after` resumes the stream. */
export async function* stream(method, path, { after, onOpen, ...options } = {}) {
  const headers = after === undefined ? {} : { "Last-Event-ID": after };
  const response = await request(method, path, { headers, via: tunnelled, ...options });
  onOpen?.();
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunksOf(response)) {
    const frames = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const data = field(frame, "data");
      if (!data) continue;
      const event = JSON.parse(data);
      if (event.type === "error") throw new ApiError(event.error);
      yield { ...event, number: field(frame, "id") };
    }
  }
}

function field(frame, name) {
  const line = frame.split("\n").find((line) => line.startsWith(`${name}: `));
  return line?.slice(name.length + 2);
}
