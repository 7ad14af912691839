INSERT INTO accounts (id, name) VALUES (1, 'Ada'), (2, 'Ben'), (3, 'Cleo');

INSERT INTO rooms (id, title, owner_id, archived) VALUES
  (1, 'Launch plan', 1, 0),
  (2, 'Office move', 3, 0),
  (3, 'Lunch poll', NULL, 0),
  (4, 'Last year''s budget', 1, 1);

INSERT INTO seats (id, room_id, label, account_id, live) VALUES
  (1, 1, 'Ada', 1, 1),
  (2, 1, 'Ben', 2, 1),
  (3, 1, 'A guest', NULL, 1),
  (4, 2, 'Cleo', 3, 1),
  (5, 2, 'Ben', 2, 0),
  (6, 3, 'A guest', NULL, 1),
  (7, 4, 'Ada', 1, 1);

INSERT INTO decisions (room_id, opened_by, question, outcome) VALUES (1, 1, 'Do we launch in May?', 'Yes');
INSERT INTO activity (room_id, by_seat, kind, body) VALUES (1, 1, 'discussion', 'Welcome, everyone.');
