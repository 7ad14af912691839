-- PostgreSQL has real times. The others keep 14 digits, and all text, as bytes.
SELECT user_id, user_name,
-- Only on postgres:
  to_char(user_registration AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISS') AS registered
FROM {{tablePrefix}}"user"

-- Only on sqlite, mysql:
  CAST(user_registration AS TEXT) AS registered
FROM {{tablePrefix}}user
