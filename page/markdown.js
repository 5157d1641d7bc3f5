// Shows marked's tokens as elements. Its HTML is never used, so markup in a text stays text.

import { code, h, link, table } from "./dom.js";

/** @typedef {(text: string) => Child} CodeView */

/** Only links within the runbook lead anywhere, since the exporter serves no other page of the manual. @type {(tokens: Token[], codeView: CodeView) => Child} */
function spans(tokens, codeView) {
  return tokens.map((token) => {
    const inner = token.tokens ? spans(token.tokens, codeView) : token.raw;
    if (token.type === "codespan") return codeView(token.raw.replace(/^`+|`+$/g, ""));
    if (token.type === "strong" || token.type === "em") return h(token.type, {}, inner);
    return token.type === "link" && token.href.startsWith("#")
      ? link(`#/runbook/${token.href.slice(1)}`, inner)
      : inner;
  });
}

/** @type {(text: string, codeView?: CodeView) => Child} */
export const inline = (text, codeView = code) => spans(marked.Lexer.lexInline(text), codeView);

/** @type {(tokens: Token[], codeView: CodeView) => Child} */
export function blocks(tokens, codeView) {
  const content = (/** @type {Token} */ token) => spans(token.tokens ?? [], codeView);
  return tokens.map((token) => {
    if (token.type === "list")
      return h(
        "ul",
        {},
        token.items.map((item) => h("li", {}, content(item))),
      );
    if (token.type === "table")
      return table(
        token.header.map(({ text }) => text),
        token.rows.map((row) => row.map(content)),
      );
    if (token.type === "code") return h("pre", {}, token.text);
    return token.type === "paragraph" && h("p", {}, content(token));
  });
}

/** What stands between the heading with this anchor and the next heading. @type {(markdown: string, anchor: string) => Token[] | undefined} */
export function sectionOf(markdown, anchor) {
  const tokens = marked.lexer(markdown);
  const start = tokens.findIndex(
    ({ type, text }) => type === "heading" && text.toLowerCase().replaceAll(" ", "-") === anchor,
  );
  const end = tokens.findIndex(({ type }, index) => type === "heading" && index > start);
  return start < 0 ? undefined : tokens.slice(start + 1, end < 0 ? undefined : end);
}
