// Stands in for your app: a task list behind an HTTP API, kept in memory. User 1 works on "site", user 2 on "shop".
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const PAGE = 100;
const { TASKS_TOKEN, TASKS_PORT = 8788 } = process.env;
if (!TASKS_TOKEN) throw new Error("Set TASKS_TOKEN to the token that callers must send");

const projectsOf = new Map([
  ["1", ["site"]],
  ["2", ["shop"]],
]);
const joinedAt = { 1: "2025-01-06", 2: "2025-03-17" };
const tasks = [{ id: 1, project: "site", title: "Renew the domain", notes: "It runs out in June." }];

const routes = {
  "GET /tasks": (query) => {
    const rest = tasks.filter((task) => task.id >= Number(query.get("from")));
    return { tasks: rest.slice(0, PAGE), next: rest[PAGE]?.id ?? null };
  },
  "POST /tasks": ({ project, title, notes }) => ({
    id: tasks.push({ id: tasks.length + 1, project, title, notes }),
  }),
  "POST /tasks/find": ({ ids }) => tasks.filter((task) => ids.includes(task.id)),
  "POST /tasks/move": ({ id, project }) => Object.assign(tasks[id - 1], { project }),
  "POST /access": ({ user, projects }) => ({
    active: projectsOf.has(user),
    joinedAt: joinedAt[user],
    projects: projects.filter((project) => projectsOf.get(user)?.includes(project)),
  }),
};

const server = createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${TASKS_TOKEN}`) return response.writeHead(401).end();
  try {
    const { pathname, searchParams } = new URL(request.url, "http://app");
    const route = routes[`${request.method} ${pathname}`];
    if (!route) return response.writeHead(404).end();
    response.end(JSON.stringify(route(request.method === "GET" ? searchParams : await json(request))));
  } catch {
    response.writeHead(400).end();
  }
});
server.listen(Number(TASKS_PORT), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
