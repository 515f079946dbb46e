-- Each table is one way in which a stream that is set up by hand goes wrong.
CREATE TABLE payments (id int, day date, amount numeric(9, 2), PRIMARY KEY (id, day)) PARTITION BY HASH (id) PARTITIONS 2;
CREATE TABLE audit_log (at timestamp DEFAULT now(), who text);
CREATE TABLE reviews (id int PRIMARY KEY, stars int, body text);
CREATE TABLE carts (id int PRIMARY KEY, quantity int);
CREATE TABLE staff (id int PRIMARY KEY, password text, `Start Date` date, seen datetime(3), score numeric(5, 1));
CREATE TABLE kinds (
  id int PRIMARY KEY, yes boolean, small smallint unsigned, big bigint unsigned, ratio double, price decimal(9, 2),
  wide decimal(30, 12), code char(2), doc json, raw blob, mood enum('sad', 'ok'), moods set('sad', 'ok'), born year,
  day date, noon time(3), local datetime(6), moment timestamp(1) NULL, spot point, area polygon, flag bit(1),
  `2nd name` text, twice int AS (id * 2) STORED
);
CREATE TABLE `Order Lines` (`Line Id` int PRIMARY KEY, `select` int, `Long Note` text);
CREATE PROCEDURE add_kinds(first int) BEGIN
  INSERT INTO kinds VALUES (
    first, true, 65535, 18446744073709551615, 0.1, 59.97, 123456789012345678.123456789012, 'ab', '{"a": [1, "é"]}',
    x'00ff10', 'ok', 'sad,ok', 1999, '2027-01-04', '12:34:56.789', '2027-01-04 01:02:03.456789',
    '2027-01-04 01:02:03.4', point(1, 2), st_geomfromtext('POLYGON((0 0,1 0,1 1,0 0))'), 1, 'naïve ☃', DEFAULT);
  INSERT INTO kinds (id) VALUES (first + 1);
END;
CALL add_kinds(10);
INSERT INTO payments VALUES (1, '2027-01-01', 4.99);
INSERT INTO audit_log VALUES (now(), 'a'), ('2027-01-01', 'twin'), ('2027-01-01', 'twin');
INSERT INTO reviews VALUES (1, 3, repeat('a long text ', 1000));
INSERT INTO carts VALUES (1, 2);
INSERT INTO staff VALUES (1, 'not-for-the-stream', '2026-03-01', now(3), 1.5);
INSERT INTO `Order Lines` SELECT 1, 1, body FROM reviews;

-- Changes
INSERT INTO payments VALUES (2, '2027-01-02', 9.99);
INSERT INTO audit_log VALUES ('2027-01-02', 'new twin'), ('2027-01-02', 'new twin');
DELETE FROM audit_log WHERE who IN ('a', 'twin') ORDER BY who LIMIT 2;
UPDATE reviews SET stars = 5;
UPDATE reviews SET id = 2;
TRUNCATE carts;
UPDATE staff SET `Start Date` = '9999-12-31', score = NULL;
CALL add_kinds(20);
DELETE FROM kinds WHERE id = 11;
UPDATE `Order Lines` SET `select` = 2;
