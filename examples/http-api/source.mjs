// A Source for an app that has only an HTTP API. It imports nothing, so it runs beside wakeline.cjs alone.
export default function tasksSource({ z, options }) {
  // Any failure throws. Wakeline then holds deliveries, where an empty answer would read as "not allowed".
  async function ask(path, body) {
    const response = await fetch(new URL(path, options.url), {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${options.token}`, "content-type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(5000),
    });
    if (!response.ok) throw new Error(`the tasks API answered ${response.status}`);
    return response.json();
  }

  async function* tasksFrom(from = 0) {
    for (let next = from; next !== null; ) {
      const page = await ask(`/tasks?from=${next}`);
      yield page.tasks;
      next = page.next;
    }
  }

  const findTasks = (ids) => ask("/tasks/find", { ids });

  return {
    async isMember(user) {
      const { active, joinedAt } = await ask("/access", { user, projects: [] });
      return active && { since: joinedAt };
    },
    holds: async (user, _scope, projects) => (await ask("/access", { user, projects })).projects,

    tools: {
      get_task: {
        description: "Read a task with its notes",
        input: z.object({ id: z.int() }),
        scope: { project: "project" },
        run: ({ id }) => findTasks([id]),
      },
    },

    events: {
      "task.created": {
        description: "A task was added",
        tool: "get_task",
        payload: z.object({ id: z.int(), project: z.string(), title: z.string() }),
        filters: ["project"],
        scope: { project: "project" },
        detect: {
          mode: "append",
          key: "id",
          cursor: "id",
          read: tasksFrom,
          // With this, a retry or replay follows a task that has moved to another project.
          async locate(keys) {
            const ids = keys.map(([id]) => Number(id));
            const found = new Map((await findTasks(ids)).map((task) => [task.id, task]));
            return ids.map((id) => found.get(id));
          },
        },
      },
    },
  };
}
