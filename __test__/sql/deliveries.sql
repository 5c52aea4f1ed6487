/* The deliveries of fleet.sql's mail. Run it once agent-mail has looked at that mail. */
UPDATE copies SET delivery = 'failed', presentations = 5, reason = 'staging refused the image' WHERE agent = 'infra:deploy' AND stamps < 2;
UPDATE copies SET delivery = 'leased', consumer = 'default', presentations = 1, due = (unixepoch('now') + 1500) * 1000
WHERE agent = 'shop:tests' AND stamps = 1;
DELETE FROM tally;
INSERT INTO tally SELECT agent, folder, delivery, stamps, broadcast, count(*) FROM copies GROUP BY 1, 2, 3, 4, 5;
