// Submitting YAML. The draft is kept in this tab, whatever the outcome.

import { post } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../live.js";
import { badge, heading } from "../parts.js";
import { link } from "../route.js";

const DRAFT = "pyroclast-draft";
const PLURALS = new Map([["Job", "jobs"], ["PodGroup", "podgroups"]]);
const EXAMPLE = `apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  generateName: hello-
spec:
  queue: default
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox
              command: [sh, -c, "echo hello; sleep 60"]
              resources:
                requests: {cpu: 100m}
`;

let draft = sessionStorage.getItem(DRAFT) ?? EXAMPLE;
let result = {};

export const title = () => "Submit";
export const load = async () => null;

export function draw(_, { query, session }) {
  const namespace = query.namespace ?? session.home;
  const button = (tag, text, dryRun) => h(tag, { "aria-disabled": String(Boolean(result.busy)), onclick: () => send(namespace, dryRun) }, text);
  return [
    heading("Submit"),
    h(
      "section.panel.editor",
      {},
      h("label", { for: "yaml" }, "YAML of Jobs, PodGroups, CronJobs, JobTemplates or JobFlows"),
      h("textarea", { id: "yaml", rows: 22, spellcheck: "false", wrap: "off", oninput: ({ target }) => keep(target.value) }, draft),
      h("div.actions", {}, h("span.muted", {}, `Objects that name no namespace go to ${namespace}.`), button("button", "Check", true), button("button.primary", "Submit", false)),
      h("div", { key: "result", role: "status" }, result.problem && h("p.notice.bad", {}, result.problem), result.outcomes?.map(outcome)),
    ),
  ];
}

function keep(text) {
  draft = text;
  try {
    sessionStorage.setItem(DRAFT, text);
  } catch {
    sessionStorage.removeItem(DRAFT); // too large to outlive a reload
  }
}

async function send(namespace, dryRun) {
  if (result.busy) return;
  result = { busy: true };
  refresh();
  result = await post(["submit"], { text: draft, namespace, dryRun }).then(
    (outcomes) => ({ outcomes }),
    (error) => ({ problem: error.message }),
  );
  refresh();
}

function outcome({ kind, namespace, name, created, problem, warnings }) {
  const state = problem ? badge("Refused", "bad") : created ? badge("Created", "good") : badge("Valid, not created", "done");
  const named = created && PLURALS.has(kind) ? h("a", { href: link([PLURALS.get(kind), namespace, name]) }, name) : name;
  return h(
    "div.notice",
    { class: problem && "bad" },
    h("p", {}, state, ` ${kind} ${namespace}/`, named),
    problem && h("p", {}, problem),
    warnings.map((text) => h("p", {}, badge("Warning"), " ", text)),
  );
}
