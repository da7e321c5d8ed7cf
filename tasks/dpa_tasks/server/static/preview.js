const { draw, make } = window.dpa;
const byId = (id) => document.getElementById(id);
const amount = (micros) => (micros == null ? "" : (micros / 1e6).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 4 }));
const figure = (value) => (typeof value === "number" ? Number(value.toPrecision(3)) : (value ?? ""));

const table = (heads, rows) =>
  make(
    "table",
    {},
    make("tr", {}, ...heads.map((head) => make("th", {}, head))),
    ...rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, String(cell))))),
  );

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // The page's own address may hold the key, and fetch refuses such addresses.
  const response = await fetch(new URL(path, location.origin + location.pathname), options);
  const reply = await response.json();
  if (response.ok) return reply;
  throw new Error(Array.isArray(reply.detail) ? reply.detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}`).join("; ") : reply.detail);
}

function readForm() {
  const given = Object.fromEntries([...new FormData(byId("request"))].filter(([, value]) => value));
  const { id, age, gender, location, device, site, section, text, language, floor_price, carousel, count, bucket } = given;
  const request = {
    user: { id, age, gender, location, device },
    page: { site, section, text, language, floor_price, carousel: Boolean(carousel) },
    count: Number(count),
    bucket,
  };
  return [request, given];
}

function explanation({ summary, outcomes }, open) {
  const parts = (figures) =>
    Object.entries(figures)
      .map(([name, value]) => `${name.replace("_micros", "").replaceAll("_", " ")} ${name.endsWith("_micros") ? amount(value) : figure(value)}`)
      .join(", ");
  const rows = outcomes.map((each) => [
    each.product_id,
    each.dpa_type,
    each.stage,
    figure(each.pctr),
    amount(each.bid_micros),
    each.reason + (Object.keys(each.figures).length ? ` (${parts(each.figures)})` : ""),
  ]);
  const details = rows.length ? [table(["Product", "Type", "Stage", "pCTR", "Bid", "Reason"], rows)] : [];
  return make("details", { open }, make("summary", {}, summary), ...details);
}

let shown = [];

async function showAds() {
  const [request, { advertiser_id, product_id }] = readForm();
  const { ads, champions, request_id, bucket } = await call("v1/preview", request);
  const { id: user_id, age, gender } = request.user;
  localStorage.setItem("dpa-preview", JSON.stringify({ user_id, age, gender })); // for the demo's shop
  const winners = ads.map((ad) => ({ advertiser_id: ad.advertiser_id }));
  const questions = [...(advertiser_id ? [{ advertiser_id, product_id }] : []), ...winners];
  // Explained before they are drawn, as their own impressions change the user's history.
  const answers = await Promise.all(questions.map((question) => call("v1/explain", { ...request, ...question, request_id })));
  const nothing = ads.length ? [] : [make("p", {}, "No ad won. The campaigns below, or an advertiser to explain, will say why.")];
  byId("why").replaceChildren(...nothing, ...answers.map((answer, place) => explanation(answer, place === 0)));
  draw(byId("ads"), ads);
  const versions = Object.entries(champions).map(([model, version]) => `${model} v${version}`);
  byId("champions").textContent = `${bucket ? `Bucket ${bucket}` : "Champions"}: ${versions.join(", ") || "no models yet"}`;
  shown = ads.flatMap((ad) => ad.products.map((product) => ["impression_id", product.impression_id])).slice(0, 200);
  await showCampaigns();
}

async function showEvents() {
  const events = shown.length ? await call(`v1/arrivals?${new URLSearchParams(shown)}`) : [];
  const rows = events.map((each) => [
    each.kind.slice(0, -1),
    each.advertiser_id,
    each.product_id,
    amount(each.cost_micros),
    each.batch ? `in the event store, batch ${each.batch}` : "acknowledged",
  ]);
  const drawn = rows.length ? table(["Event", "Advertiser", "Product", "Billed", "State"], rows) : make("p", {}, "None yet.");
  if (drawn.textContent === byId("events").textContent) return;
  byId("events").replaceChildren(drawn);
  await showCampaigns();
}

async function showCampaigns() {
  const rows = (await call("v1/campaigns")).map((each) => [
    each.advertiser_id,
    each.campaign_id,
    amount(each.spend.today_micros),
    amount(each.budget.daily_micros) || "none",
    each.blockers.length ? `No: ${each.blockers.join("; ")}` : each.warnings.length ? `Yes, but ${each.warnings.join("; ")}` : "Yes",
  ]);
  byId("campaigns").replaceChildren(
    rows.length
      ? table(["Advertiser", "Campaign", "Billed today", "Daily budget", "Can deliver"], rows)
      : "None yet. Load a catalog and a campaigns file with dpa ingest.",
  );
}

async function offerChoices() {
  const { buckets, ...lists } = await call("v1/choices");
  const select = byId("request").elements.bucket;
  select.append(...buckets.map((name) => make("option", {}, name)));
  select.parentElement.hidden = !buckets.length;
  for (const [name, values] of Object.entries(lists)) {
    byId(name).replaceChildren(...values.map((value) => make("option", { value })));
  }
}

const reporting = (step) => step().catch((error) => (byId("problem").textContent = error.message));
const watchEvents = () => reporting(showEvents).then(() => setTimeout(watchEvents, 1000));

byId("request").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("problem").textContent = "";
  reporting(showAds);
});
[offerChoices, showCampaigns].forEach(reporting);
watchEvents();
