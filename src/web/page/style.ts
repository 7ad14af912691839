import { html } from "./html.ts";

export const stylesheet = html`
:root {
  color-scheme: light dark;
  --page: #f5f5f3; --card: #fff; --line: #dededa; --text: #1c1e21; --muted: #5d6269;
  --accent: #1d5c96; --on-accent: #fff; --good: #1b6e42; --warn: #855800; --bad: #b3261e;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #141618; --card: #1e2124; --line: #363a3f; --text: #e8e9ea; --muted: #a2a8af;
    --accent: #86b9ea; --on-accent: #10202f; --good: #78cf9e; --warn: #e6bd68; --bad: #f29c95;
  }
}
* { box-sizing: border-box; }
body {
  max-width: 32rem; margin: 0 auto; padding: clamp(1rem, 7vh, 4rem) 1rem 3rem;
  background: var(--page); color: var(--text); font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
}
body.wide { max-width: 56rem; }
header, .row { display: flex; flex-wrap: wrap; gap: .5rem 1rem; align-items: center; justify-content: space-between; }
header { margin-bottom: 1.25rem; }
h1, h2, h3, p { margin: 0; }
h1 { font-size: 1.45rem; line-height: 1.25; }
h2 { font-size: 1.1rem; }
h3, legend, label { font-size: .95rem; font-weight: 600; }
a { color: var(--accent); }
code { font: .9em ui-monospace, monospace; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }

main, .card, .stack { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1rem; }
.stack.tight { gap: .35rem; }
.card { padding: clamp(1rem, 4vw, 1.75rem); background: var(--card); border: 1px solid var(--line); border-radius: .6rem; }
.card[id] { scroll-margin-top: 1rem; }
.muted { color: var(--muted); font-size: .9rem; font-weight: 400; }
.good { color: var(--good); }
.warn { color: var(--warn); }
.bad { color: var(--bad); }
.notice {
  padding: .6rem .8rem; border-radius: .4rem; font-size: .9rem;
  background: color-mix(in srgb, currentColor 10%, transparent);
}
.badge {
  padding: .1rem .55rem; border-radius: 1rem; font-size: .8rem; font-weight: 600; white-space: nowrap;
  background: color-mix(in srgb, currentColor 12%, transparent);
}
.divider { display: flex; gap: .75rem; align-items: center; }
.divider::before, .divider::after { content: ""; flex: 1; border-top: 1px solid var(--line); }

button, input, select { font: inherit; color: inherit; }
button, input[type=text], input[type=password] {
  min-height: 2.75rem; padding: .4rem 1rem; border: 1px solid var(--muted); border-radius: .4rem; background: var(--card);
}
input[type=text], input[type=password] { width: 100%; padding: 0 .75rem; font-family: ui-monospace, monospace; }
button, .button { font-weight: 600; cursor: pointer; }
.button {
  display: grid; place-items: center; min-height: 2.75rem; padding: 0 1rem; border: 1px solid var(--muted);
  border-radius: .4rem; color: inherit; text-decoration: none;
}
button.primary { border-color: var(--accent); background: var(--accent); color: var(--on-accent); }
button.danger, .button.danger { border-color: currentColor; color: var(--bad); }
button.link {
  min-height: 0; padding: .25rem 0; border: 0; background: none; color: var(--accent);
  font-weight: 400; text-decoration: underline; white-space: nowrap;
}
td form:has(> .link) { display: block; }
td button.link { padding: 0; }
td > div > form > .link { min-width: 2.75rem; min-height: 2.75rem; margin-block: -.7rem; text-align: left; }
td:has(> div > form > .link) { padding-bottom: .7rem; }
main > form button.link, .center { text-align: center; white-space: normal; }
.actions, .links { display: flex; flex-wrap: wrap; gap: .75rem; }
.actions > * { flex: 1; white-space: nowrap; }
.links { gap: .5rem 1.5rem; }
.links button.link { white-space: normal; text-align: left; }
.narrow { max-width: 28rem; }
.address { font-size: 1rem; user-select: all; }
summary { padding: .25rem 0; color: var(--accent); font-size: .9rem; cursor: pointer; }
details[open] summary { margin-bottom: .5rem; }
fieldset { min-width: 0; margin: 0; padding: 0; border: 0; }
legend { padding: 0 0 .5rem; }
legend span { display: block; }
.choice { display: flex; gap: .75rem; padding: .75rem 0; border-top: 1px solid var(--line); cursor: pointer; }
.choice > span { min-width: 0; }
.choice:last-child { border-bottom: 1px solid var(--line); }
.choice input { flex: none; width: 1.2rem; height: 1.2rem; margin: .15rem 0 0; accent-color: var(--accent); }
.choice.single { align-items: center; justify-content: space-between; padding: .4rem 0; font-weight: 400; }
.choice select {
  flex: none; min-height: 2.75rem; padding: 0 .5rem; border: 1px solid var(--muted); border-radius: .4rem;
  background: var(--card);
}
fieldset > details > summary { padding: .75rem 0; border-top: 1px solid var(--line); }
fieldset > .notice { margin-bottom: .5rem; }
dl, dd { margin: 0; }
dd { padding: .4rem .6rem; border-radius: .4rem; background: var(--page); white-space: pre-wrap; overflow: hidden; }
.event { padding-left: .75rem; border-left: 2px solid var(--line); font-size: .9rem; font-weight: 400; }

table { width: 100%; border-collapse: collapse; font-size: .9rem; }
th, td { padding: .45rem 1rem .45rem 0; text-align: left; vertical-align: top; }
th { color: var(--muted); font-weight: 400; white-space: nowrap; }
tbody tr { border-top: 1px solid var(--line); }
td time { white-space: nowrap; }
@media (max-width: 36rem) {
  thead { display: none; }
  td time { white-space: normal; }
  tbody tr { display: block; padding: .45rem 0; }
  td { display: grid; grid-template-columns: min(6.75rem, 28%) minmax(0, 1fr); gap: .75rem; padding: .1rem 0; }
  td::before { content: attr(data-label); color: var(--muted); }
}
`;
