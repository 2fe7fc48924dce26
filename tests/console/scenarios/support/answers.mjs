// Trouble on the way back. The request itself always reaches the server, which acts on it.

/**
 * Holds the answer to the page's next request that matches, such as "POST /v1/sandboxes$". Returns
 * functions that wait until it has come, and then let it through or lose it.
 */
export async function holdAnswer(page, pattern) {
  await page.evaluate((pattern) => {
    const original = fetch;
    const [came, decided] = [Promise.withResolvers(), Promise.withResolvers()];
    window.held = { came: came.promise, decide: decided.resolve };
    window.fetch = async (target, options) => {
      if (!new RegExp(pattern).test(`${options?.method} ${target}`))
        return original(target, options);
      window.fetch = original;
      const response = await original(target, options);
      came.resolve();
      if (await decided.promise) return response;
      throw new TypeError("The answer was lost.");
    };
  }, pattern);
  const decide = (passes) => page.evaluate((p) => held.came.then(() => held.decide(p)), passes);
  return {
    came: () => page.evaluate(() => held.came),
    pass: () => decide(true),
    lose: () => decide(false),
  };
}

/** Loses the answer to the request that `act` causes. */
export async function losingAnswer(page, pattern, act) {
  const answer = await holdAnswer(page, pattern);
  await act();
  await answer.lose();
}
