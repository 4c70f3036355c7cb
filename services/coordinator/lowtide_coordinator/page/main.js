// Signs in, keeps the page up to date, and passes the operator's commands on.

import { SignedOut, ask, download, signIn, signOut, token } from "./api.js";
import { showClients } from "./clients.js";
import { byId, changed, element, pill } from "./elements.js";
import { showFigures } from "./figures.js";

const PAUSE_MS = 1000;
const PHASES = {
  join: "Gathering agents",
  snapshot: "Fetching the first model",
  probe: "Probing the clients",
  audit: "Auditing the clients' data",
  evaluate: "Scoring the model",
  done: "Writing the results",
};
const troubles = {};
let run = null;

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const grams = (value) => `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} g`;

function activity() {
  if (!run) return "No run yet. Start one with `lowtide submit RUN.toml`.";
  const { state, progress, error } = run;
  if (state === "failed") return `Failed: ${error}`;
  if (state === "finished") return `Finished, ended by its ${progress.ended_by}. ${run.promotion ?? ""}`;
  if (state === "stopped") return "Stopped. It can be resumed from its last whole round.";
  if (state === "scheduled") return `Scheduled for ${run.due}.`;
  if (state === "queued") return "Waiting for the runs ahead of it.";
  if (!progress) return state === "paused" ? "Waiting for the operator to resume it." : "Opening the run.";
  const { waiting_for, waiting_until, phase, round, rounds, open_jobs } = progress;
  if (waiting_for) return `Waiting for ${waiting_for.replace(/\.$/, "")}${waiting_until ? `, until ${waiting_until}` : ""}.`;
  return `${PHASES[phase] ?? `Training round ${round + 1} of ${rounds}`}, with ${counted(open_jobs, "job")} open.`;
}

function aside({ agents_online, agents_enrolled, queued, cap, scheduled }) {
  const parts = [`${agents_online.toLocaleString("en")} of ${counted(agents_enrolled, "agent")} connected`];
  if (queued) parts.push(`${counted(queued, "run")} queued`);
  if (scheduled) parts.push(`run ${scheduled.id} is due at ${scheduled.due}`);
  if (cap) parts.push(`${grams(cap.used_g)} of this ${cap.period}'s cap of ${grams(cap.grams)}`);
  return parts.join(" · ");
}

function showRuns(runs) {
  const select = byId("runs"), chosen = select.value;
  const options = runs.map(({ id, name }) => element("option", { value: id }, `Run ${id}, ${name}`)).reverse();
  select.replaceChildren(element("option", { value: "" }, "The present run"), ...options);
  select.value = chosen;
}

async function showStatus() {
  const overview = await ask("/status"), chosen = byId("runs").value;
  run = chosen ? await ask(`/runs/${chosen}`) : overview.run;
  if (changed("runs", [overview.run?.id, overview.queued, overview.scheduled?.id]) || troubles.showStatus) showRuns(await ask("/runs"));
  if (overview.run) byId("runs").options[0].text = `Now: run ${overview.run.id}, ${overview.run.name}`;
  pill(run?.state ?? "", byId("state"));
  byId("activity").textContent = activity();
  byId("aside").textContent = aside(overview);
  document.title = run?.progress ? `${run.progress.round}/${run.progress.rounds} ${run.state} · Lowtide` : "Lowtide";
  const has = (...states) => states.includes(run?.state), trained = run?.progress?.round > 0;
  const offered = {
    runs: run,
    pause: has("running", "queued"),
    resume: has("paused", "stopped", "failed", "scheduled"),
    stop: has("running", "queued", "paused", "scheduled"),
    model: trained,
    report: trained && has("finished", "stopped", "failed"),
    board: true,
  };
  for (const [id, shown] of Object.entries(offered)) byId(id).hidden = !shown;
  byId("sign-in").hidden = true;
  troubles.coordinator = overview.trouble;
}

async function showCharts() {
  const open = ["running", "paused"].includes(run?.state), key = [run?.id, run?.state, run?.progress?.round];
  if (!changed("figures", key) && !open && !troubles.showCharts) return;
  const { id, progress } = run ?? {};
  showFigures(id ? await ask(`/runs/${id}/figures`) : { headlines: [], charts: [] }, progress);
}

const showTable = () => showClients(run?.id, () => attempt(showTable));

function askToSignIn(why) {
  signOut();
  byId("board").hidden = true;
  byId("sign-in").hidden = false;
  byId("refusal").textContent = why;
}

async function attempt(work, name = work.name) {
  try {
    await work();
    troubles[name] = null;
  } catch (error) {
    if (error instanceof SignedOut) return askToSignIn(error.message);
    troubles[name] = error.message;
  }
  const text = [...new Set(Object.values(troubles).filter(Boolean))].join(" ");
  Object.assign(byId("trouble"), { textContent: text, hidden: !text });
}

async function refresh() {
  for (const work of [showStatus, showTable, showCharts]) if (token()) await attempt(work);
}

// Each part has its own loop, so a slow one neither holds up the others nor piles up.
async function keepUp(work) {
  for (;;) {
    const began = performance.now();
    if (token() && !document.hidden) await attempt(work);
    const took = performance.now() - began;
    await new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(PAUSE_MS, 4 * took), 10 * PAUSE_MS)));
  }
}

function command(id, work) {
  byId(id).onclick = async ({ target }) => {
    target.disabled = true;
    await attempt(work, "command");
    target.disabled = false;
    setTimeout(() => delete troubles.command, 8 * PAUSE_MS);
    await refresh();
  };
}

for (const verb of ["pause", "resume"]) command(verb, () => ask(`/runs/${run.id}/${verb}`, "POST"));
command("stop", () => confirm(`Stop run ${run.id}? Its open jobs are charged.`) && ask(`/runs/${run.id}/stop`, "POST"));
command("model", () => download(run.id, "model.safetensors"));
command("report", () => download(run.id, "report.html"));
byId("runs").onchange = refresh;
byId("sign-out").onclick = () => location.reload(signOut());
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(byId("token").value);
  event.target.reset();
  refresh();
};

function takeLink() {
  if (location.hash) signIn(location.hash);
  history.replaceState(null, "", location.pathname);
  return token() ? refresh() : askToSignIn("");
}

addEventListener("hashchange", takeLink);
await takeLink();
[showStatus, showTable, showCharts].forEach(keepUp);
