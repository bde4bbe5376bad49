"use strict";
// Patterns are Python's, as in `swe-eval search`, and are rewritten here so that both count alike.
// JavaScript's own \w, \d and \b know only ASCII, and it reads brackets and braces in another way.
const WORD = String.raw`[\p{L}\p{N}_]`;
const SPACE = String.raw`[[\s\x1c-\x1f\x85]--\ufeff]`;
const ANYWHERE = { w: WORD, W: `[^${WORD}]`, d: "\\p{Nd}", D: "\\P{Nd}", s: SPACE, S: `[^${SPACE}]`, a: "\\x07" };
const OUTSIDE_SETS = {
  b: `(?:(?<=${WORD})(?!${WORD})|(?<!${WORD})(?=${WORD}))`,
  B: `(?:(?<=${WORD})(?=${WORD})|(?<!${WORD})(?!${WORD}))`,
  A: "^",
  Z: "$",
};
const ESCAPE = String.raw`\\(?:x\w\w|u\w{4}|.)`;
const SET_ITEM = new RegExp(`(${ESCAPE}|.)(?:-(${ESCAPE}|.))?`, "gsu");
const TOKEN = new RegExp(
  String.raw`${ESCAPE}|\[\^?\]?(?:\\.|[^\\\]])*\]|\{(?:\d+,?\d*|,\d*)\}|\(\?P<|\(\?P=\w+\)|[\]\{\}]`, "gsu");

const literal = (text) => text.replace(/[^\w]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);

function rewriteCharacter(token) {
  if (token[0] !== "\\") return literal(token);
  if (/^\\[cpPk]/.test(token)) throw new SyntaxError(`bad escape ${token}`);
  return ANYWHERE[token[1]] ?? (/^\\[a-zA-Z\d]/.test(token) ? token : literal(token.slice(1)));
}

function rewriteToken(token, isAscii) {
  if (token[0] === "\\") {
    if (isAscii && /^\\[bB]/.test(token)) return token;
    return OUTSIDE_SETS[token[1]] ?? rewriteCharacter(token);
  }
  if (token[0] === "[") {
    const [, opening, items] = token.match(/^(\[\^?)(.*)\]$/su);
    if (!items) throw new SyntaxError("unterminated character set");
    const rewritten = items.replace(SET_ITEM, (_, low, high) => [low, high].filter(Boolean).map(rewriteCharacter).join("-"));
    return `${opening}${rewritten}]`;
  }
  if (token[0] === "(") return token === "(?P<" ? "(?<" : `\\k<${token.slice(4, -1)}>`;
  return token.length === 1 ? literal(token) : token.replace("{,", "{0,");
}

// Gives a regular expression for any text, and a quicker one for ASCII. Throws on a bad pattern.
function compilePattern(pattern, isRegex, hasExactCase) {
  const posix = isRegex && pattern.match(/(?<!\\)\[:[a-z]+:\]/);
  if (posix) throw new SyntaxError(`in place of ${posix[0]}, write \\d, \\s, \\w or a range such as [a-z]`);
  const bare = isRegex ? pattern.replace(/^\(\?i\)/, "") : pattern;
  const flags = hasExactCase && bare === pattern ? "sv" : "isv";
  const compile = (isAscii) =>
    new RegExp(isRegex ? bare.replace(TOKEN, (token) => rewriteToken(token, isAscii)) : literal(bare), flags);
  return { any: compile(false), ascii: compile(true) };
}
