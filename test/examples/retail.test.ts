import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, playExample } from "../support/example.ts";
import { isSignedBy } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

const FORBIDDEN = { code: -32024 };

test("the retail example", async (t) => {
  const { play, receiver, connect } = await playExample(t, "retail");
  const [garden, kitchen, cover, workspace, projectsOnly] = await Promise.all([
    connect("--subject", "1"),
    connect("--subject", "2"),
    connect("--subject", "3"),
    connect("--workspace"),
    connect("--subject", "1", "--tools", "get_project"),
  ]);
  const recorded = (seen, count) => until(async () => (await seen()).length === count, `${count} events`);

  await t.test("a connection is offered the events whose tool it may call", async () => {
    assert.equal((await garden.eventNames()).length, 4);
    assert.deepEqual(await projectsOnly.eventNames(), ["project.updated"]);
  });

  await t.test(
    "the morning brings each buyer their own recommendations, and everyone the refresh",
    async () => {
      const name = "recommendation.created";
      await garden.subscribe(name, receiver.delivery("/reorders"), { arguments: { kind: "reorder" } });
      const [all, ofGarden, ofKitchen, ofCover] = await Promise.all(
        [workspace, garden, kitchen, cover].map((client) => follow(client, name)),
      );
      const refreshes = await follow(cover, "data.refreshed");
      await assert.rejects(follow(kitchen, name, { remit: "garden" }), FORBIDDEN);
      play("morning");
      await recorded(all, 3);
      await recorded(refreshes, 1);

      const skus = async (seen) => (await seen()).map(({ sku }) => sku);
      assert.deepEqual(await skus(ofGarden), ["HOSE-20", "SPADE-1"]);
      assert.deepEqual(await skus(ofKitchen), ["PAN-28"]);
      assert.deepEqual(await skus(ofCover), []);

      const [{ data }] = await receiver.waitForEvents(1, "/reorders");
      assert.ok(receiver.posts.every((post) => isSignedBy(receiver.secret, post)));
      assert.deepEqual(data, {
        recommendationId: 2,
        remit: "garden",
        sku: "HOSE-20",
        kind: "reorder",
        title: "Reorder hoses before the weekend",
        tool: "get_recommendation",
        url: "https://buying.harbour.example/recommendations/2",
      });
      assert.equal((await garden.rows(data.tool, { recommendationId: 2 }))[0].marginGainCents, 52_000);
      assert.deepEqual(await kitchen.rows(data.tool, { recommendationId: 2 }), []);

      const [{ day, tool }] = await refreshes();
      assert.deepEqual(await cover.rows(tool, { day }), [
        { day: "2026-03-03", sku: "HOSE-20", units: 14, revenueCents: 42_000, marginCents: 18_200 },
      ]);
    },
  );

  await t.test("each competitor move fires once, for those who cover the SKU", async () => {
    const name = "competitor_price.changed";
    const [all, ofCover, ofKitchen] = await Promise.all(
      [workspace, cover, kitchen].map((c) => follow(c, name)),
    );
    const narrowed = await follow(garden, name, { retailer: "Pricebarn", move: ["follow", "stockout"] });
    for (const [scene, total] of Object.entries({ cut: 1, follow: 4, stockout: 5 })) {
      play(scene);
      await recorded(all, total);
    }
    const moves = async (seen) => (await seen()).map(({ retailer, move }) => `${retailer} ${move}`).sort();
    assert.deepEqual(await moves(ofCover), [
      "Northmart cut",
      "Pricebarn cut",
      "Pricebarn follow",
      "market index_crossed",
    ]);
    assert.deepEqual(await moves(ofKitchen), ["Northmart stockout"]);
    assert.deepEqual(
      (await narrowed()).map(({ leader }) => leader),
      ["Northmart"],
    );
  });

  await t.test("a project's life is told change by change", async () => {
    const [ofGarden, ofKitchen] = await Promise.all(
      [garden, kitchen].map((c) => follow(c, "project.updated")),
    );
    const closings = await follow(garden, "project.updated", { projectId: 2, change: "closed" });
    const scenes = ["create-project", "finalise-order", "close-project", "reopen-project", "close-project"];
    for (const [done, scene] of scenes.entries()) {
      play(scene);
      await recorded(ofGarden, done + 1);
    }
    const changes = (await ofGarden()).map(({ change }) => change);
    assert.deepEqual(changes, ["created", "order_finalised", "closed", "reopened", "closed"]);
    assert.equal((await closings()).length, 2);
    assert.deepEqual(await ofKitchen(), []);
  });

  await t.test("no event can carry a figure", async () => {
    const { events } = await workspace.call("events/list");
    const numbers = events.flatMap(({ payloadSchema }) =>
      Object.keys(payloadSchema.properties).filter(
        (field) => payloadSchema.properties[field].type !== "string",
      ),
    );
    assert.deepEqual(numbers.sort(), ["projectId", "recommendationId"]);
  });

  await t.test("price moves are offered only while price tracking is on", async () => {
    play("stop-tracking");
    await until(async () => !(await garden.eventNames()).includes("competitor_price.changed"));
    assert.ok(!(await garden.toolNames()).includes("get_competitor_prices"));
  });
});
