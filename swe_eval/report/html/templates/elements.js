// Making elements and wording text, as the templates do.
const words = (name) => name.replace(/^blame_/, "blame: ").replaceAll("_", " ");
const thousands = new Intl.NumberFormat("en").format;
const pluralize = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

// Spells out what could reorder or hide text, as `escape_controls` does.
const visible = (text) => text.replace(/\r\n|[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (sign) => {
  const code = sign.charCodeAt(0).toString(16);
  return { "\r\n": "\n", "\r": "\\r" }[sign] ?? (code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`);
});

// Text goes in as text nodes only, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
