// Asks for the admin key when the gateway wants one.

import { adminKey, bareCredential } from "../api.js";
import { field, find, onSubmit } from "../dom.js";

/** @import { Refusal } from "../api.js" */

/**
 * @param {() => void} retry
 * @returns {(refusal?: Refusal) => void} Shows the form for a refusal, or else hides it.
 */
export function signInForm(retry) {
  const [form, input, error] = [find("#sign-in"), field("#key"), find("#key-error")];

  onSubmit("#sign-in", () => {
    const key = bareCredential(input.value);
    // A header cannot carry anything else, and fetch would fail as if the gateway were down.
    if (!/^[ -~]+$/.test(key)) {
      error.textContent =
        "A key is plain ASCII text. Look for a curly quote or a hidden character.";
      return;
    }
    adminKey.set(key);
    retry();
  });

  find("#sign-out").addEventListener("click", () => {
    adminKey.forget();
    // Nothing that the key fetched stays in the page, and the console's connection ends.
    location.reload();
  });

  return (refusal) => {
    form.hidden = !refusal;
    if (refusal) {
      const isOnlyMissing = !adminKey.get() && refusal.status === 401;
      error.textContent = isOnlyMissing ? "" : refusal.message;
      adminKey.forget();
      input.focus();
      input.select();
    } else {
      input.value = "";
    }
    find("#sign-out").hidden = !adminKey.get();
  };
}
