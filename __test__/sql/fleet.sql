/* An hour in the life of a small fleet, for the dashboard's tests and picture. Times count back from 'now'. */
CREATE TEMP TABLE story (n, minutes, sender, recipient, stamps, reply_to, subject, body, refs);
WITH RECURSIVE chatter (n) AS (VALUES (100) UNION ALL SELECT n + 1 FROM chatter WHERE n < 189)
INSERT INTO story SELECT n, 59 - (n - 100) * 0.3 - (n - 100) / 15 * 3.5,
  json_extract('["shop:lead","shop:api","shop:lead","shop:web","shop:tests","shop:api"]', '$[' || (n * n / 7 % 6) || ']'),
  json_extract('["shop:api","shop:lead","shop:web","shop:reviewer","shop:lead","shop:tests"]', '$[' || (n * n / 7 % 6) || ']'),
  3, NULL, 'Step ' || (n - 99) || ' of the checkout plan', '', NULL FROM chatter;
INSERT INTO story VALUES
  (1, 400, 'docs:writer', 'shop:lead', 3, NULL, 'The guide is up to date', '', NULL),
  (2, 21, 'shop:lead', 'infra:deploy', 1, NULL, 'Deploy build 412 to staging', '', NULL),
  (3, 14, 'shop:api', 'shop:reviewer', 0, NULL, 'Review the refund endpoint', 'Partial refunds round in a new way.', '["/src/shop/api/refund.rs"]'),
  (4, 11, 'shop:lead', 'shop:api', 3, NULL, 'Make checkout idempotent', 'A retried payment is charged twice. Key each attempt by its cart, and add a test that repeats one.' || char(10) || 'The plan is attached.', '["/src/shop/plans/checkout.md"]'),
  (5, 9, 'shop:web', 'shop:reviewer', 0, NULL, 'Review the cart drawer', '', NULL),
  (6, 7, 'shop:api', 'shop:lead', 3, 4, 'Make checkout idempotent', 'Should a key expire?', NULL),
  (7, 6, 'shop:lead', 'shop:web', 0, NULL, 'Show payment errors inline', '', NULL),
  (8, 5, 'shop:lead', 'shop:api', 1, 6, 'Make checkout idempotent', 'Yes, after a day.', NULL),
  (9, 3, 'shop:api', 'shop:tests', 1, NULL, 'Run the payment suite on branch idempotency', '', NULL),
  (10, 1.5, 'shop:tests', 'shop:lead', 3, NULL, 'Unit tests pass; the browser suite is running', '', NULL),
  (11, 0.3, 'shop:api', 'shop:lead', 0, 8, 'Make checkout idempotent', 'Done, with a test.', '["/src/shop/api/checkout.rs"]');

INSERT INTO messages (id, sender, recipient, subject, body, refs, reply_to, created, read_at, acked_at)
SELECT printf('00000000-0000-4000-8000-%012d', n), sender, recipient, subject, body, refs,
  iif(reply_to, printf('00000000-0000-4000-8000-%012d', reply_to), NULL), at, iif(stamps & 1, at, NULL), iif(stamps & 2, at, NULL)
FROM (SELECT *, strftime('%Y-%m-%dT%H:%M:%SZ', 'now', -minutes || ' minutes') AS at FROM story) ORDER BY minutes DESC;

INSERT INTO watch_sessions (id, agent, started_at, last_seen)
SELECT value, value, datetime('now'), datetime('now') FROM json_each('["shop:lead","shop:api","shop:web","infra:deploy"]');
