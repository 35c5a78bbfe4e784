// The effective policy.

/** @import {Line, Policy} from "./api.js" */
import { element } from "./text.js";

/** @type {(title: string, heads: string[], lines: Line[]) => HTMLElement} */
function table(title, heads, lines) {
  const rows = lines.map(({ key, value, origin }) =>
    element("tr", element("td", key), element("td", element("code", value)), heads.length > 2 && element("td.quiet", origin)),
  );
  const head = element("thead", element("tr", ...heads.map((text) => element("th", text))));
  return element("section.card", element("h2", title), element("table", head, element("tbody", ...rows)));
}

/** @param {Policy} policy */
export function policyView(policy) {
  const variables = element("p.variables", ...policy.environment.map((name) => element("code", name)));
  return [
    element(
      "div.wide",
      element("p.quiet", "The operator's policy for ", element("code", policy.workspace), ". A caller can only tighten it."),
      ...[...policy.problems, ...policy.warnings].map((text) => element("p.warning", text)),
    ),
    element(
      "div",
      table("Settings", ["Key", "Value", "From"], policy.settings),
      policy.presets && table("Presets", ["Preset", "Host", "From"], policy.presets),
      table("Enforcement", ["What", "How"], policy.enforcement ?? []),
      element("section.card", element("h2", "Variables"), variables),
    ),
    element("div", table("Paths", ["Access", "Path", "From"], policy.paths)),
  ];
}
