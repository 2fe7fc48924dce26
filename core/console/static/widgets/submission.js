// What a form has sent. A request cannot be called back, and its answer can be lost, so a user who
// backs out may already have changed something.

import { sleep } from "../client/waiting.js";
import { lastingToast, toast, toastFailure } from "./feedback.js";

const UNDO_TRIES = 60;
const UNDO_PAUSE_MS = 1000;

export class Submission {
  #verb;
  #submit;
  #undo;
  #underWay = null;
  #unanswered = null; // Values that the server may or may not have acted on.
  #made = null;

  /** The arguments are those of `ask`. */
  constructor({ verb, submit, undo }) {
    [this.#verb, this.#submit, this.#undo] = [verb, submit, undo];
  }

  async send(values) {
    try {
      return await (this.#underWay = this.#send(values));
    } finally {
      this.#underWay = null;
    }
  }

  /** The user has backed out. Resolves to the result of whatever went ahead all the same. */
  async abandon() {
    if (!this.#underWay && !this.#unanswered && !this.#made) return undefined;
    if (!this.#undo) return this.#report();
    const shown = lastingToast("Cancelling…");
    this.#leaveNothing()
      .then(() => toast("Cancelled."))
      .catch((error) => toastFailure(`"${this.#verb}" may have gone ahead. `, error))
      .finally(() => shown.remove());
  }

  async #send(values) {
    const isChanged = JSON.stringify(values) !== JSON.stringify(this.#unanswered ?? values);
    if (this.#undo && (isChanged || this.#made)) await this.#takeBack();
    try {
      this.#made = { result: await this.#submit(values) };
      this.#unanswered = null;
      return this.#made.result;
    } catch (error) {
      if (error.mayHaveActed) this.#unanswered = values;
      throw error;
    }
  }

  async #report() {
    if (!this.#underWay && !this.#made) {
      return void toast(`"${this.#verb}" got no answer, so it may have gone ahead.`);
    }
    try {
      await this.#underWay;
      toast(`"${this.#verb}" had already been sent, and went ahead.`);
      return this.#made.result;
    } catch (error) {
      const outcome = error.mayHaveActed ? "may have gone ahead" : "failed";
      toastFailure(`"${this.#verb}" ${outcome}. `, error);
    }
  }

  async #leaveNothing() {
    await this.#underWay?.catch(() => {});
    await persistently(() => this.#takeBack());
  }

  /** Only a repeat can tell what the first request made. If it is refused, that made nothing. */
  async #takeBack() {
    try {
      if (this.#unanswered) this.#made = { result: await this.#submit(this.#unanswered) };
    } catch (error) {
      if (isUndecided(error)) throw error;
    }
    this.#unanswered = null;
    try {
      if (this.#made) await this.#undo(this.#made.result);
    } catch (error) {
      if (error.code !== "not_found") throw error;
    }
    this.#made = null;
  }
}

const isUndecided = (error) => error.mayHaveActed || error.code === "rate_limited";

async function persistently(work) {
  for (let left = UNDO_TRIES; ; left--) {
    try {
      return await work();
    } catch (error) {
      if (left === 1 || !isUndecided(error)) throw error;
    }
    await sleep(UNDO_PAUSE_MS);
  }
}
