'use strict';

const REFRESH_MS = 2000;
const PATIENCE_MS = 5000;
const MOST_SHOWN = 100;
const BARS = 50;
const BARS_IN_BUDGET = 40;
const NEAR = 0.8; // of a budget
const ROUNDING = 1e-6; // of a bar

const byId = id => document.getElementById(id);
const sum = numbers => numbers.reduce((total, each) => total + each, 0);
const figure = number => number.toLocaleString('en', {maximumFractionDigits: number < 10 ? 1 : 0});
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? '' : 's'}`;

// Strings become text nodes, so no name is ever read as markup.
function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

const tag = (tone, text) => element('span', `tag ${tone}`, text);

function duration(ms) {
  if (ms == null) return '–';
  const units = [['d', 864e5], ['h', 36e5], ['min', 6e4], ['s', 1e3]];
  const [unit, size] = units.find(([, each]) => ms >= each) ?? ['ms', 1];
  return `${figure(ms / size)} ${unit}`;
}

function toneOf(share) {
  if (share >= 1) return 'late';
  return share >= NEAR ? 'near' : '';
}

// Each bucket is shared among the bars that it covers. The last bar takes whatever is beyond it.
function spread(buckets, barMs) {
  const bars = new Array(BARS).fill(0);
  for (const [from, to, count] of buckets) {
    const start = from / barMs + ROUNDING;
    const end = Math.max((to ?? from) / barMs - ROUNDING, start + ROUNDING);
    for (let index = 0; index < BARS; index++) {
      const overlap = Math.min(end, index === BARS - 1 ? Infinity : index + 1) - Math.max(start, index);
      bars[index] += count * Math.max(overlap, 0) / (end - start);
    }
  }
  return bars;
}

// Every budget is drawn at the same place. Heights are square roots, so that a thin tail still shows.
function picture(latency, budgetMs) {
  const counts = spread(latency?.buckets ?? [], (budgetMs ?? latency?.p99) / BARS_IN_BUDGET || 1);
  const tallest = Math.max(...counts) || 1;
  const bars = element('div', 'bars', ...counts.map((count, index) => {
    const bar = element('i', count ? toneOf(budgetMs ? index / BARS_IN_BUDGET : 0) : 'empty');
    bar.style.height = `${count && Math.max(6, 100 * Math.sqrt(count / tallest))}%`;
    return bar;
  }));
  if (budgetMs) bars.appendChild(element('b', '')).style.left = `${100 * BARS_IN_BUDGET / BARS}%`;
  bars.title = latency && budgetMs ? `p99 is ${figure(100 * latency.p99 / budgetMs)}% of the budget` : '';
  return bars;
}

function troubles(recent) {
  if (!recent) return [element('span', 'quiet', 'no requests')];
  const tags = [
    ...Object.entries(recent.expiries).map(([phase, count]) => ['late', phase, count]),
    ['near', 'shed', recent.shed],
    ['near', 'would be cut', recent.observed],
    ['quiet', 'other failures', recent.other_failures],
  ].filter(([, , count]) => count).map(([tone, what, count]) => tag(tone, `${what} ${figure(count)}`));
  return tags.length ? tags : [element('span', 'quiet', 'none')];
}

function routeRow(route, upstream, seconds) {
  const latency = route.recent?.latency_ms;
  const quantile = ms => element('td', `number ${toneOf(route.budget_ms ? ms / route.budget_ms : 0)}`, duration(ms));
  const destination = `to ${route.upstream}${route.mode === 'observe' ? ' · observing' : ''}`;
  const limit = element('span', 'quiet', upstream.limit ? ` of ${figure(upstream.limit)}` : '');
  limit.title = 'The limit is the upstream’s, and all its routes share it';
  return element('tr', '',
    element('td', '', element('div', 'name', route.name), element('div', 'quiet', destination)),
    element('td', 'number', figure((route.recent?.requests ?? 0) / seconds)),
    element('td', 'picture', picture(latency, route.budget_ms)),
    quantile(latency?.p50),
    quantile(latency?.p99),
    element('td', 'number', route.budget_ms ? duration(route.budget_ms) : 'none'),
    element('td', 'number', figure(route.in_flight), limit),
    element('td', '', ...troubles(route.recent)));
}

function serverRow(server) {
  const address = element('td', '', server.address ?? server.url);
  address.title = server.url;
  return element('tr', '', address,
    element('td', 'number quiet', `${figure(server.in_flight)} in flight`),
    element('td', 'number quiet', duration(server.latency_ms)),
    element('td', 'number', tag(server.health === 'healthy' ? 'good' : 'late', server.health)));
}

function load(upstream) {
  const kind = upstream.concurrency === 'auto' ? 'learned limit' : 'limit';
  const limit = upstream.limit ? `${kind} ${figure(upstream.limit)}` : 'not limited';
  return `${figure(upstream.in_flight)} in flight · ${figure(upstream.queued)} queued · ${limit}`;
}

function upstreamCard(upstream) {
  const fill = element('i', upstream.limiting ? 'near' : '');
  fill.style.width = `${upstream.limit ? Math.min(100, 100 * upstream.in_flight / upstream.limit) : 0}%`;
  const worstFirst = [...upstream.servers].sort((a, b) => (a.health === 'healthy') - (b.health === 'healthy'));
  return element('div', 'card',
    element('div', 'heading', element('h3', '', upstream.name), element('span', 'quiet', load(upstream))),
    element('div', 'gauge', fill),
    element('table', '', ...worstFirst.slice(0, MOST_SHOWN).map(serverRow)));
}

function showTotals(status, seconds) {
  const total = count => sum(status.routes.map(route => route.recent ? count(route.recent) : 0));
  const requests = total(recent => recent.requests);
  const share = (tone, count) => [`${figure(requests && 100 * count / requests)}%`, count ? tone : ''];
  byId('totals').replaceChildren(...[
    ['Requests per second', figure(requests / seconds)],
    ['Out of time', ...share('late', total(recent => sum(Object.values(recent.expiries))))],
    ['Shed', ...share('near', total(recent => recent.shed))],
    ['In flight', figure(sum(status.routes.map(route => route.in_flight)))],
    ['Connections', figure(status.connections)],
  ].map(([name, value, tone = '']) => element('div', 'card', element('dt', '', name), element('dd', tone, value))));
}

function showState(tone, text) {
  byId('state').className = `tag ${tone}`;
  if (byId('state').textContent !== text) byId('state').textContent = text;
  document.body.classList.toggle('stale', tone === 'late');
}

function showProcess(status) {
  document.title = `${status.name} status`;
  byId('name').textContent = status.name;
  byId('about').textContent = [
    `version ${status.version}`, `up ${duration(status.uptime_ms)}`, counted(status.workers, 'worker'),
    counted(status.reloads, 'reload'),
  ].join(' · ');
  byId('notices').replaceChildren(...[
    status.last_reload_failed && 'The last reload was refused, so an older configuration is in use. stderr says why.',
    status.log_lines_dropped && `The access log has dropped ${counted(status.log_lines_dropped, 'line')}.`,
  ].filter(Boolean).map(text => element('p', 'notice', text)));
}

// In the file's order, but with the interesting ones first, so that those are not the ones left out.
function showList(id, items, isInteresting, render) {
  const wanted = byId('filter').value.toLowerCase();
  const matching = items.filter(item => `${item.name} ${item.upstream ?? ''}`.toLowerCase().includes(wanted));
  matching.sort((a, b) => isInteresting(b) - isInteresting(a));
  byId(id).replaceChildren(...matching.slice(0, MOST_SHOWN).map(render));
  const hidden = matching.length - MOST_SHOWN;
  byId(`more-${id}`).textContent = hidden > 0 ? `And ${figure(hidden)} more. Filter to find them.` : '';
}

function show(status) {
  const seconds = Math.max(status.recent_ms / 1000, 1);
  const upstreams = new Map(status.upstreams.map(upstream => [upstream.name, upstream]));
  showProcess(status);
  showTotals(status, seconds);
  byId('window').textContent = `the last ${Math.round(seconds)} s; the dashed line is each route’s budget`;
  showList('routes', status.routes, route => Boolean(route.recent || route.in_flight),
    route => routeRow(route, upstreams.get(route.upstream), seconds));
  showList('upstreams', status.upstreams, upstream => upstream.servers.some(server => server.health !== 'healthy'),
    upstreamCard);
  byId('filter').oninput = () => show(status);
}

async function fetchStatus() {
  const response = await fetch('status', {signal: AbortSignal.timeout(PATIENCE_MS)});
  return response.json();
}

async function refresh() {
  const status = await fetchStatus().catch(() => null);
  setTimeout(refresh, REFRESH_MS);
  if (status) {
    showState(status.state === 'serving' ? 'good' : 'near', status.state);
    show(status);
  } else {
    showState('late', 'not answering');
  }
}

refresh();
