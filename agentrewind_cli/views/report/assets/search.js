// A search as a tree of rollouts, each under the one that it was forked from.

const scoreOf = (score) => (score == null ? "" : String(Number(score.toFixed(3))));
const labelsOf = (actions) => actions.map((action) => action.label).join(" › ");

/** The nodes in depth-first order. */
function depthFirst(nodes) {
  const ids = new Set(nodes.map((node) => node.id));
  const children = grouped(nodes, (node) => (ids.has(node.parentId) ? node.parentId : null));
  const walk = (id) => (children.get(id) ?? []).flatMap((node) => [node, ...walk(node.id)]);
  return walk(null);
}

function nodeFlags(manifest, node) {
  return [
    node.id === manifest.bestNodeId && badge("winner", "tool"),
    node.score == null ? badge("failed", "failed") : node.reachedGoal && badge("goal met"),
  ];
}

function nodeDetail({ manifest, runs }, node) {
  const run = report.runs[runs[node.id]];
  const comparison = report.comparisons.findIndex((each) => report.runs[each.b] === run);
  const part = (label, text, style) => text && labelled(label, textBlock(text, style));
  const answer = run?.rows.findLast((row) => row.kind === "model")?.parts.find(([, , style]) => style === "prose");
  return [
    h("h2.heading", `Rollout ${node.rollout}: ${labelsOf(node.actionSequence)}`, nodeFlags(manifest, node)),
    facts({
      Score: scoreOf(node.score),
      "Forked at": `step ${node.atStep}`,
      Model: node.action.overrides.model,
      Tokens: tokensOf(node.tokensSpent),
      Cost: costOf(node.tokensSpent),
      "Stopped at": node.divergedAtStep != null && `step ${node.divergedAtStep}`,
      Session: node.sessionId,
    }),
    run &&
      h(
        "div.controls",
        button("Open its timeline", () => go({ view: "timeline", run })),
        comparison >= 0 && button("Compare with the original", () => go({ view: "compare", comparison })),
      ),
    part("Error", node.error, "error"),
    part("Why this score", node.reason, "prose"),
    part("System prompt", node.action.overrides.system, "code"),
    part("Last answer", answer && textOf(answer[1]), "code"),
  ];
}

function branchTable({ diagnostics }) {
  const line = (branch) => [
    labelsOf(branch.actionSequence),
    whole(branch.visits),
    whole(branch.passCount),
    ...[branch.meanScore, branch.maxScore, branch.lowerConfidenceBound].map(scoreOf),
  ];
  const columns = ["Branch", "Rollouts", "Passed", "Mean", "Best", "Lower bound"];
  return table("Branches, best first", columns, diagnostics.branches.map(line));
}

function searchFacts(manifest) {
  return facts({
    Search: manifest.searchId,
    Goal: manifest.scoring,
    Strategy: manifest.strategy,
    Rollouts: whole(manifest.rollouts),
    Tokens: tokensOf(manifest.tokensSpent),
    Cost: costOf(manifest.tokensSpent),
    Stopped: manifest.stoppedReason,
  });
}

function searchView() {
  const search = report.searches[state.search];
  const { manifest } = search;
  const nodes = depthFirst(manifest.nodes);
  const low = -greatest(nodes, (node) => -node.score);
  const best = greatest(nodes, (node) => node.score);
  const high = Math.max(1, best);
  const line = (node) => [
    h("span.twig", { style: { marginLeft: `${(node.depth - 1) * 22}px` } }),
    h("span.gist", h("strong", node.action.label), h("span.muted", ` rollout ${node.rollout}, at step ${node.atStep}`)),
    nodeFlags(manifest, node),
    h("span.took.tool", scoreOf(node.score), meter(node.score == null ? 0 : (node.score - low) / (high - low))),
  ];
  const detail = h("section.detail", { tabindex: 0, "aria-label": "The selected rollout" });
  const branches = branchTable(manifest);
  const list = new List("Rollouts", line, (node) => {
    search.selected = node;
    fill(detail, node ? nodeDetail(search, node) : h("p.muted", "No rollout ran."), branches);
  });
  const ids = report.searches.map((each) => each.manifest.searchId);
  const choice = ids.length > 1 && picker("Search", ids, state.search, (index) => go({ search: index }));
  const origin = h("strong.grow", `${manifest.parentSessionId}, from step ${manifest.atStep}`);
  const root = h("div.controls", origin, h("span.muted", "Score"));
  const first = search.selected ?? nodes.find((node) => node.id === manifest.bestNodeId);
  return {
    element: [
      h("section.totals", choice, searchFacts(manifest)),
      h("div.steps", h("section.master", root, list.element), detail),
    ],
    cursor: list,
    start: () => list.show(nodes, nodes.indexOf(first)),
  };
}
