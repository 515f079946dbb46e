-- Each table is one way in which a stream that is set up by hand goes wrong.
CREATE TABLE payments (id int, day date, amount numeric(9, 2), PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE payments_all PARTITION OF payments DEFAULT;
CREATE TABLE audit_log (at timestamptz DEFAULT now(), who text);
CREATE TABLE reviews (id int PRIMARY KEY, stars int, body text);
CREATE TABLE carts (id int PRIMARY KEY, quantity int);
CREATE TABLE staff (id int PRIMARY KEY, password text, "Start Date" date, seen timestamp(3), score numeric);
INSERT INTO payments VALUES (1, '2027-01-01', 4.99);
INSERT INTO audit_log (who) VALUES ('a');
INSERT INTO reviews SELECT 1, 3, string_agg(md5(n::text), ' ') FROM generate_series(1, 300) n;
INSERT INTO carts VALUES (1, 2);
INSERT INTO staff VALUES (1, 'not-for-the-stream', '2026-03-01', now(), 1.5);

CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE TYPE pair AS (a int, b int);
CREATE DOMAIN year AS int CHECK (VALUE > 0);
CREATE TABLE kinds (
  id int PRIMARY KEY, yes boolean, small smallint, big bigint, ratio float8, price numeric(9, 2), wide numeric(30, 12),
  cash money, code char(2), token uuid, doc jsonb, raw bytea, mood mood, born year, day date, noon time,
  local timestamp, moment timestamptz, span interval, address inet, numbers int[], words text[], moods mood[],
  days date[], prices numeric(5, 1)[], spot point, flag bit(1), words_index tsvector, "2nd name" text,
  twice int GENERATED ALWAYS AS (id * 2) STORED, couple pair
);
CREATE TABLE "Order Lines" ("Line Id" int PRIMARY KEY, "select" int, "Long Note" text);
CREATE TABLE visits (day date PRIMARY KEY, hits int, body text);
CREATE PROCEDURE add_kinds(first int) LANGUAGE sql AS $$
  INSERT INTO kinds VALUES (
    first, true, -7, 9223372036854775807, 0.1, 59.97, 123456789012345678.123456789012, 12.34, 'ab',
    '0b1f0c3e-5f0a-4d0e-9c59-3f1d2a7b8c9d', '{"a": [1, "é"]}', '\x00ff10', 'ok', 1999, '2027-01-04', '12:34:56.789',
    '2027-01-04 01:02:03.456789', '2027-01-04 01:02:03.4+02', '1 day 2 seconds', '10.0.0.1/8', '{3,1,2}',
    '{"b,",a}', '{ok,sad}', '{2027-01-04,1969-12-31}', '{1.5,-2}', '(1,2)', B'1', 'a b', 'naïve ☃', DEFAULT, (1, 2));
  INSERT INTO kinds (id) VALUES (first + 1);
  INSERT INTO kinds (id, day, local, moment, price) VALUES
    (first + 2, 'infinity', 'infinity', 'infinity', 'NaN'), (first + 3, '-infinity', '-infinity', '-infinity', 0);
$$;
CALL add_kinds(10);
INSERT INTO audit_log VALUES ('2027-01-01', 'twin'), ('2027-01-01', 'twin');
INSERT INTO "Order Lines" SELECT 1, 1, body FROM reviews;
INSERT INTO visits SELECT '2027-01-01', 1, body FROM reviews;

-- Changes
INSERT INTO payments VALUES (2, '2027-01-02', 9.99);
INSERT INTO audit_log VALUES ('2027-01-02', 'new twin'), ('2027-01-02', 'new twin');
DELETE FROM audit_log WHERE who = 'a' OR ctid = (SELECT min(ctid) FROM audit_log WHERE who = 'twin');
UPDATE reviews SET stars = 5;
UPDATE reviews SET id = 2;
TRUNCATE carts;
UPDATE staff SET "Start Date" = 'infinity', score = 'NaN';
CALL add_kinds(20);
DELETE FROM kinds WHERE id = 11;
UPDATE "Order Lines" SET "select" = 2;
UPDATE visits SET hits = 2;
