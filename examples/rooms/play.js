// Makes things happen in the rooms' database: node play.js decide chat
import { play } from "../stage.js";

play(import.meta.url, {
  decide: "INSERT INTO decisions (room_id, opened_by, question) VALUES (1, 1, 'Which day do we announce?')",
  "decide-elsewhere": `
    INSERT INTO decisions (room_id, opened_by, question) VALUES
      (2, 4, 'Which floor do we take?'), (3, 6, 'Soup or noodles?'), (4, 7, 'Do we reopen the books?')`,
  chat: `
    INSERT INTO activity (room_id, by_seat, kind, body) VALUES
      (1, 1, 'discussion', 'The press list is ready.'),
      (1, 1, 'artifact', 'Second draft of the announcement'),
      (1, 1, 'action', 'Book the photographer'),
      (1, 2, 'presence', 'Ben is looking')`,
  "ask-ben": `
    INSERT INTO activity (room_id, by_seat, for_seat, kind, body) VALUES
      (1, 3, 2, 'decision', 'Ben, yours is the last vote missing.')`,
  "ben-leaves": "UPDATE seats SET live = 0 WHERE id = 2",
  "ben-returns": "UPDATE seats SET live = 1 WHERE id = 2",
});
