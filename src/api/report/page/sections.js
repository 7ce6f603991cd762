// The summary, the tables and the charts.

const ROWS_AT_FIRST = 200;

function showSummary(report) {
  document.title = report.title;
  const fact = ([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  byId("summary").append(
    html("h1", {}, report.title),
    html("dl", { class: "facts" }, report.facts.map(fact)),
    ...report.faults.map((text) => html("p", { class: "fault" }, text)),
    ...report.warnings.map((text) => html("p", { class: "warning" }, text)),
  );
}

function cell(value) {
  if (typeof value !== "number") return html("td", {}, value);
  return html("td", { class: "number" }, formatNumber(value));
}

function tableParts({ columns, rows }) {
  const isNumeric = (index) => rows.some((row) => typeof row[index] === "number");
  const heading = (name, index) => html("th", { class: isNumeric(index) ? "number" : "" }, name);
  return {
    table: html("table", {}, html("tr", {}, columns.map(heading))),
    items: rows,
    draw: (row) => html("tr", {}, row.map(cell)),
  };
}

function chartParts({ unit, bars }) {
  const longest = bars.reduce((most, [, value]) => Math.max(most, Number(value) || 0), 0);
  const draw = ([label, value]) => {
    const isNumber = typeof value === "number";
    const width = isNumber ? (100 * value) / (longest || 1) : 100;
    return html("tr", {}, cell(label),
      html("td", { class: "track" }, html("div", { class: "bar", style: `width: ${width}%` })),
      html("td", { class: "number" }, `${isNumber ? formatNumber(value) : value} ${unit}`));
  };
  return { table: html("table", { class: "bars" }), items: bars, draw };
}

function showSection(section) {
  const { table, items, draw } = section.bars ? chartParts(section) : tableParts(section);
  if (items.length === 0) return;
  const add = (some) => some.forEach((item) => table.append(draw(item)));
  add(items.slice(0, ROWS_AT_FIRST));
  const body = html("div", { class: "scroll" }, table);
  if (items.length > ROWS_AT_FIRST) {
    body.append(button("", `Show all ${formatNumber(items.length)}`, (event) => {
      event.target.remove();
      add(items.slice(ROWS_AT_FIRST));
    }));
  }
  byId("sections").append(html("section", {}, html("h2", {}, section.title), body));
}
