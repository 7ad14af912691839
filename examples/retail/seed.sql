INSERT INTO workspace VALUES ('Harbour Stores', 1);
INSERT INTO staff (id, name) VALUES (1, 'Ada'), (2, 'Ben'), (3, 'Cleo');
INSERT INTO remit_buyers VALUES (1, 'garden'), (2, 'kitchen');
INSERT INTO products VALUES
  ('HOSE-20', 'Garden hose, 20 m', 'garden', 3000, 1700),
  ('SPADE-1', 'Border spade', 'garden', 2500, 1300),
  ('PAN-28', 'Frying pan, 28 cm', 'kitchen', 4500, 2100);
INSERT INTO sku_cover VALUES (3, 'HOSE-20');

INSERT INTO recommendations (sku, kind, title, margin_gain_cents) VALUES ('SPADE-1', 'range', 'Keep the spade for spring', 21000);
INSERT INTO projects (remit, title) VALUES ('garden', 'Spring supplier terms');

INSERT INTO competitor_prices (day, sku, retailer, price_cents) VALUES
  ('2026-03-02', 'HOSE-20', 'Northmart', 3200),
  ('2026-03-02', 'HOSE-20', 'Pricebarn', 3300),
  ('2026-03-02', 'PAN-28', 'Northmart', 4900);
INSERT INTO market_index VALUES ('2026-03-02', 'HOSE-20', 3250, 3000), ('2026-03-02', 'PAN-28', 4900, 4500);

INSERT INTO sales VALUES ('2026-03-02', 'HOSE-20', 14, 42000), ('2026-03-02', 'PAN-28', 6, 27000);
INSERT INTO refreshes (day) VALUES ('2026-03-02');
