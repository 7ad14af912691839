CREATE TABLE accounts (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  active INTEGER NOT NULL DEFAULT 1,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);

-- A room with no owner is anonymous.
CREATE TABLE rooms (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  title TEXT NOT NULL,
  owner_id INTEGER REFERENCES accounts,
  archived INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX rooms_by_owner ON rooms (owner_id);

-- A participant's place in one room. A guest's seat is linked to no account.
CREATE TABLE seats (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  room_id INTEGER NOT NULL REFERENCES rooms,
  label TEXT NOT NULL,
  account_id INTEGER REFERENCES accounts,
  live INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX seats_by_account ON seats (account_id);

CREATE TABLE decisions (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  room_id INTEGER NOT NULL REFERENCES rooms,
  opened_by INTEGER NOT NULL REFERENCES seats,
  question TEXT NOT NULL,
  outcome TEXT,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);

-- for_seat marks an entry that asks for one participant's attention.
CREATE TABLE activity (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  room_id INTEGER NOT NULL REFERENCES rooms,
  by_seat INTEGER NOT NULL REFERENCES seats,
  for_seat INTEGER REFERENCES seats,
  kind TEXT NOT NULL CHECK (kind IN ('discussion', 'decision', 'action', 'artifact', 'presence')),
  body TEXT NOT NULL,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);
CREATE INDEX activity_by_room ON activity (room_id, id);
