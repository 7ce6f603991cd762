// Strings become text nodes here and nowhere else, so a name from a model is never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(byId("canvas").namespaceURI, tag), attributes, children);
}

function byId(id) {
  return document.getElementById(id);
}

function button(className, label, action) {
  const element = html("button", { class: className }, label);
  element.addEventListener("click", action);
  return element;
}

function formatNumber(number) {
  if (Number.isInteger(number)) return number.toLocaleString("en-US");
  if (Math.abs(number) < 0.001) return number.toExponential(1);
  return number.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}
