import { html } from "../page/html.ts";

// Words break only where they cannot fit a line. Ids and addresses, which have no spaces, break anywhere.
export const adminStylesheet = html`
body:has(.admin) { max-width: 68rem; padding-top: 1rem; overflow-wrap: break-word; }
body:has(.admin) header { margin-bottom: 0; }
body:has(.admin) header button, .admin button.link, .admin summary, .admin nav > *, .admin a.more {
  min-width: 2.75rem; min-height: 2.75rem; align-content: center; padding-block: 0;
}
.admin code, .admin bdi, .admin .id, .admin .notice, .admin h1, .admin .verdict { overflow-wrap: anywhere; }
.admin nav { display: flex; flex-wrap: wrap; gap: 0 1.1rem; font-size: .95rem; }
.admin nav a { text-align: center; text-decoration: none; }
.admin nav [aria-current] { color: inherit; box-shadow: 0 -2px var(--accent) inset; }
.admin a.more, .admin .address code { display: inline-block; }
.admin p a.more { margin-block: -.65rem; }
.admin .badge { display: inline-block; }
.admin .verdict { padding-left: 1rem; border-left: .3rem solid; }
.admin .verdict p { color: var(--text); }
.admin .verdict p.muted { color: var(--muted); }
.admin .figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(6.5rem, 1fr)); gap: .5rem 1rem; }
.admin .figures a { font-size: .9rem; text-decoration: none; }
.admin .figures strong { display: block; font-size: 1.6rem; line-height: 1.2; }
.admin .figures span { text-decoration: underline; }
.admin .fields { display: flex; flex-wrap: wrap; gap: .5rem .75rem; align-items: end; }
.admin .fields label { flex: 1 1 8rem; min-width: 0; max-width: 20rem; font-size: .85rem; }
.admin .fields input, .admin .fields select { font-size: 1rem; font-weight: 400; }
.admin select {
  width: 100%; min-height: 2.75rem; padding: 0 .5rem; border: 1px solid var(--muted); border-radius: .4rem;
  background: var(--card); color: inherit; font-family: inherit;
}
.admin .controls { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: start; margin-block: -.65rem; }
.admin .controls details[open] { padding-bottom: .65rem; }
.admin details[open] summary { margin: 0; }
.admin td { padding-block: .65rem; }
.admin td code, .admin td .id { display: inline-block; min-width: 8rem; vertical-align: top; }
.admin td code { line-height: 1.35rem; }
.admin td .id { min-width: 11.5rem; }
.admin td .controls:not(:has(> :nth-child(4))) { flex-wrap: nowrap; }
.admin td .controls > :not(details[open]) { flex: none; }
.admin td summary, .admin td .more, .admin .need { white-space: nowrap; }
.admin td a:not(.more) { display: inline-block; min-width: 2.75rem; margin-block: -.65rem; padding-block: .7rem; }
@media (max-width: 56rem) {
  .admin thead { display: none; }
  .admin td time { white-space: normal; }
  .admin tbody tr { display: block; padding: .3rem 0; }
  .admin td { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .75rem; padding: .4rem 0; }
  .admin td::before { content: attr(data-label); color: var(--muted); }
  .admin td:has(> div:empty) { display: none; }
  .admin td code, .admin td .id { min-width: 0; }
  .admin td .controls:not(:has(> :nth-child(4))) { flex-wrap: wrap; }
  .admin .need { white-space: normal; }
}
`;
