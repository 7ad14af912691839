CREATE TABLE workspace (name TEXT NOT NULL, price_tracking INTEGER NOT NULL);
CREATE TABLE staff (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  active INTEGER NOT NULL DEFAULT 1,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);

-- A remit is the part of the range that a buyer answers for.
CREATE TABLE remit_buyers (staff_id INTEGER REFERENCES staff, remit TEXT, PRIMARY KEY (staff_id, remit));
CREATE TABLE products (
  sku TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  remit TEXT NOT NULL,
  price_cents INTEGER NOT NULL,
  cost_cents INTEGER NOT NULL
);
-- Single SKUs that a buyer covers outside their own remits.
CREATE TABLE sku_cover (staff_id INTEGER REFERENCES staff, sku TEXT REFERENCES products, PRIMARY KEY (staff_id, sku));

CREATE TABLE recommendations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  sku TEXT NOT NULL REFERENCES products,
  kind TEXT NOT NULL CHECK (kind IN ('reorder', 'price', 'range')),
  title TEXT NOT NULL,
  margin_gain_cents INTEGER NOT NULL,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);

CREATE TABLE projects (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  remit TEXT NOT NULL,
  title TEXT NOT NULL,
  status TEXT NOT NULL DEFAULT 'open',
  order_finalised_at TEXT,
  order_cost_cents INTEGER,
  created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
);

-- What price tracking saw each day, and the average that it makes of it.
CREATE TABLE competitor_prices (
  day TEXT,
  sku TEXT REFERENCES products,
  retailer TEXT,
  price_cents INTEGER NOT NULL,
  in_stock INTEGER NOT NULL DEFAULT 1,
  PRIMARY KEY (day, sku, retailer)
);
CREATE TABLE market_index (
  day TEXT,
  sku TEXT REFERENCES products,
  market_cents INTEGER NOT NULL,
  our_cents INTEGER NOT NULL,
  PRIMARY KEY (day, sku)
);

CREATE TABLE sales (
  day TEXT,
  sku TEXT REFERENCES products,
  units INTEGER NOT NULL,
  revenue_cents INTEGER NOT NULL,
  PRIMARY KEY (day, sku)
);
-- The morning's load adds a row here as its last step.
CREATE TABLE refreshes (id INTEGER PRIMARY KEY AUTOINCREMENT, day TEXT NOT NULL);
