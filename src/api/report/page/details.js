// The side panel: what a search found, and the chosen node.

const MOST_LISTED = 50;

function nodeLinks(nodes, prefix, goTo) {
  const label = (node) => `${prefix}${node.op} ${node.name}`;
  const links = nodes.slice(0, MOST_LISTED).map((node) => button("link", label(node), () => goTo(node)));
  const more = nodes.length - links.length;
  return more > 0 ? [...links, html("p", { class: "hint" }, `and ${formatNumber(more)} more`)] : links;
}

/** Nodes that hold every word, those with exactly that name or tensor first. */
function findNodes({ nodes, values }, query) {
  const whole = query.trim().toLowerCase();
  if (!whole) return [];
  const words = whole.split(/\s+/);
  const [exact, others] = [[], []];
  for (const node of nodes) {
    node.names ??= [node.name, node.op, node.module.join("."), ...node.outputs.map((i) => values[i].name)]
      .map((name) => name.toLowerCase());
    if (node.names.includes(whole)) exact.push(node);
    else if (words.every((word) => node.names.some((name) => name.includes(word)))) others.push(node);
  }
  return exact.concat(others);
}

function showMatches(matches, query, goTo) {
  const heading = `${formatNumber(matches.length)} found`;
  const parts = query.trim() ? [html("h3", {}, heading), ...nodeLinks(matches, "", goTo)] : [];
  byId("matches").replaceChildren(...parts);
}

function showDetails(node, values, goTo) {
  const line = (text, note = "") => html("p", {}, text, html("span", { class: "hint" }, ` ${note}`));
  const part = (title, lines) => (lines.length ? [html("h3", {}, title), ...lines] : []);
  const tensors = (indices, prefix, neighbours) => indices.slice(0, MOST_LISTED).flatMap((index) => {
    const value = values[index];
    return [line(value.name, value.type), ...nodeLinks(neighbours(value), prefix, goTo)];
  });
  byId("details").replaceChildren(html("div", {},
    html("h2", {}, node.op),
    [node.name, node.module.join("."), node.source].filter(Boolean).map((text) => line(text)),
    part("Attributes", node.attributes.map(([name, value]) => line(name, value))),
    part("Inputs", tensors(node.inputs, "from ", ({ producer }) => (producer ? [producer] : []))),
    part("Outputs", tensors(node.outputs, "to ", ({ readers }) => readers))));
}
