import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["bench/**/*.js", "bench/run", "tests/**/*.js", "examples/**/*.{js,mjs}"],
    languageOptions: { globals: globals.nodeBuiltin },
  },
  {
    // Browser tests hold functions that run in the page.
    files: ["static/**/*.js", "tests/browser/**/*.js", "examples/**/*.{js,mjs}"],
    languageOptions: { globals: globals.browser },
  },
  { files: ["bench/peers/bun.js"], languageOptions: { globals: { Bun: "readonly" } } },
];
