const report = JSON.parse(byId("data").textContent);
showSummary(report);
report.sections.forEach(showSection);
if (report.graph?.nodes.length) new GraphView(report.graph);
