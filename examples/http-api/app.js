// Stands in for your app: a task list behind an HTTP API, kept in memory. Its tokens are too simple for a real one.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const PAGE = 100;
const users = new Map([
  ["token-of-ada", { id: 1, name: "Ada", joinedAt: "2025-01-06", projects: ["site"] }],
  ["token-of-bob", { id: 2, name: "Bob", joinedAt: "2025-03-17", projects: ["shop"] }],
  ["token-of-admin", { id: 3, name: "Admin", joinedAt: "2025-01-01", projects: ["site", "shop"] }],
]);
const tasks = [{ id: 1, project: "site", title: "Renew the domain", notes: "It runs out in June." }];

async function answer(request, user) {
  const { pathname, searchParams } = new URL(request.url, "http://app");
  const visible = tasks.filter(({ project }) => user.projects.includes(project));
  if (pathname === "/me") return user;
  if (pathname !== "/tasks") {
    const task = visible.find(({ id }) => pathname === `/tasks/${id}`);
    return task && request.method === "PATCH" ? Object.assign(task, await json(request)) : task;
  }
  if (request.method === "POST")
    return { id: tasks.push({ ...(await json(request)), id: tasks.length + 1 }) };
  const rest = visible.reverse().filter(({ id }) => id <= Number(searchParams.get("from") ?? Infinity));
  return { tasks: rest.slice(0, PAGE), next: rest[PAGE]?.id ?? null };
}

const server = createServer(async (request, response) => {
  const user = users.get(request.headers.authorization?.replace("Bearer ", ""));
  const body = user && (await answer(request, user).catch(() => undefined));
  response.writeHead(body ? 200 : user ? 404 : 401).end(JSON.stringify(body));
});
server.listen(Number(process.env.TASKS_PORT ?? 8788), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
