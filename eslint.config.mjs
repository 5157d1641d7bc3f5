// scripts/lint names the folder in which it has installed the linters.
import { createRequire } from "node:module";
import process from "node:process";

const installed = createRequire(process.env.PAGE_LINTERS ? `${process.env.PAGE_LINTERS}/` : import.meta.url);

export default [
  installed("@eslint/js").configs.recommended,
  {
    files: ["page/*.js"],
    languageOptions: {
      globals: { ...installed("globals").browser, m: "readonly", marked: "readonly", Chart: "readonly" },
    },
  },
];
