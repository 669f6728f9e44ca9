// The order of a column's cells: numbers by value, then text in natural order, then what is absent.

const LEADING_NUMBER = /^([<>≤≥]?)\s*([-+−]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)(?=$|[\s%×])/;
// In text, 0.01 is one number, and the version 6.10.2 is three.
const NUMBER_IN_TEXT = /((?<![\d.])\d+(?:\.\d+(?:e-\d+)?|e-\d+)(?![\d.])|\d+)/;
const UNIT_SIZES = new Map(Object.entries(settings.units));
const collator = new Intl.Collator("en", { sensitivity: "accent" });

function valueOf(text) {
  const [, bound, digits] = LEADING_NUMBER.exec(text) ?? [];
  if (!digits) return null;
  const unit = text.split(/[\s()]+/).find((word) => UNIT_SIZES.has(word));
  const value = Number(digits.replaceAll(",", "").replace("−", "-")) * (UNIT_SIZES.get(unit) ?? 1);
  return value + ({ "<": -1, ">": 1 }[bound] ?? 0) * Math.abs(value) * 1e-9;
}

function compareNaturally(a, b) {
  for (let at = 0; at < Math.min(a.length, b.length); at++) {
    const order = at % 2 ? a[at] - b[at] : collator.compare(a[at], b[at]);
    if (order) return order;
  }
  return a.length - b.length;
}

// The cells' indices. `direction` is 1 or -1, and equal cells keep their order.
function sortedIndices(cells, direction) {
  const keys = cells.map((text) => {
    const value = valueOf(text);
    const rank = value !== null ? 0 : text && text !== settings.absent ? 1 : 2;
    return { rank, value, pieces: text.split(NUMBER_IN_TEXT) };
  });
  const compare = (a, b) =>
    a.rank - b.rank || direction * (a.value - b.value || compareNaturally(a.pieces, b.pieces));
  return [...keys.keys()].sort((a, b) => compare(keys[a], keys[b]));
}
