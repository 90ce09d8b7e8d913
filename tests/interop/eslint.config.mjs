import js from "@eslint/js";
import globals from "globals";

// Paths are relative to the root of the repository, from where `run` calls this.
export default [
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**/*.mjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
