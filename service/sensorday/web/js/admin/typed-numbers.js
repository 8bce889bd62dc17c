// Numbers as people type them, ready to be sent as JSON with every digit.

const NUMBER = /^([+-]?)0*(\d*)(?:[.,](\d+))?(e[+-]?\d+)?$/i;

/** Null for no text. Throws for what is no number, or could be two. */
export function readNumber(typed) {
  const text = typed.trim().replace("−", "-");
  if (!text) return null;
  if (/[1-9]\d*,\d{3}$/.test(text)) throw new Error(`“${text}” could mean two numbers. Write it without a comma.`);
  const [, sign, whole, fraction, exponent = ""] = NUMBER.exec(text) ?? [];
  if (sign === undefined || !/^[+-]?[.,]?\d/.test(text))
    throw new Error(`“${text}” is not a number. Write it like -0.4.`);
  const json = `${sign === "-" ? "-" : ""}${whole || 0}${fraction ? `.${fraction}` : ""}${exponent}`;
  return JSON.rawJSON?.(json) ?? Number(json);
}

export function readNumbers(typed) {
  if (/\d,\d/.test(typed)) {
    throw new Error(`“${typed}” could be one number or several. Use a decimal point, and a space after each comma.`);
  }
  return typed
    .split(/[\s,;]+/)
    .filter(Boolean)
    .map(readNumber);
}
