// Submitting YAML. The draft is kept in this tab, whatever the outcome.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { redraw } from "../live.js";
import { badge, heading } from "../parts.js";
import { link } from "../route.js";
import { draft } from "../viewer.js";

const MOST_SHOWN = 100;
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

let text;
let busy = false;
let last = null; // the last check or submission: its `input`, and its `problem` or `outcomes`
let sent = null; // the last input of which anything was created, or may have been
let created = [];

export const title = () => "Submit";
export const load = ({ query }) => get(["status"], query);

export function draw(_, { query, session }) {
  text ??= draft.get() ?? EXAMPLE;
  const namespace = query.namespace ?? session.home;
  const isCurrent = (input) => input?.text === text && input.namespace === namespace;
  const button = (tag, label, dryRun, off = false) =>
    h(tag, { key: label, "aria-disabled": String(busy || off), onclick: () => busy || off || send({ text, namespace }, dryRun) }, label);
  return [
    heading("Submit"),
    h(
      "section.panel.editor",
      {},
      h("label", { for: "yaml" }, "YAML of Jobs, PodGroups, CronJobs, JobTemplates or JobFlows"),
      h("textarea", { id: "yaml", rows: 22, spellcheck: "false", wrap: "off", oninput: ({ target }) => edit(target.value) }, text),
      h(
        "div.actions",
        {},
        h("span.muted", {}, `Objects that name no namespace go to ${namespace}.`),
        isCurrent(sent) && button("button", "Submit another copy", false),
        button("button", "Check", true),
        button("button.primary", "Submit", false, isCurrent(sent)),
      ),
      h("div", { key: "result", role: "status" }, last && verdict(last, isCurrent(last.input)), created.map(outcome)),
    ),
  ];
}

function edit(value) {
  text = value;
  draft.set(value);
  redraw();
}

async function send(input, dryRun) {
  [busy, last] = [true, null];
  redraw();
  const { outcomes = [], error } = await post(["submit"], { ...input, dryRun }).then(
    (answer) => ({ outcomes: answer }),
    (failure) => ({ error: failure }),
  );
  const unsure = !dryRun && (error?.unsure || outcomes.some((each) => each.unsure));
  const made = outcomes.filter((each) => each.created);
  if (unsure || made.length) sent = input;
  created = [...made, ...created].slice(0, MOST_SHOWN);
  [busy, last] = [false, { input, unsure, problem: error?.message, outcomes: outcomes.filter((each) => !each.created) }];
  redraw();
}

/** Once the input has changed, only the problems stay, so that they can be read while they are fixed. */
function verdict({ problem, unsure, outcomes }, current) {
  const shown = outcomes.filter((each) => current || each.problem);
  return [
    !current && (problem || shown.length > 0) && h("p.notice.muted", {}, "Before your last change:"),
    problem && h("p.notice.bad", {}, problem),
    shown.map(outcome),
    unsure && h("p.notice", {}, "It may have been created all the same. Look at ", h("a", { href: link(["jobs"]) }, "the list"), " before you submit it again."),
  ];
}

function outcome({ kind, namespace, name, created: made, problem, unsure, warnings }) {
  const state = unsure ? badge("Unknown") : problem ? badge("Refused", "bad") : made ? badge("Created", "good") : badge("Valid, not created", "done");
  const named = made && PLURALS.has(kind) ? h("a", { href: link([PLURALS.get(kind), namespace, name]) }, name) : name;
  return h(
    "div.notice",
    { class: problem && "bad" },
    h("p", {}, state, ` ${kind} ${namespace}/`, named),
    problem && h("p", {}, problem),
    warnings.map((warning) => h("p", {}, badge("Warning"), " ", warning)),
  );
}
