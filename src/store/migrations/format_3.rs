//! The step from format 2 to format 3. It sets the old tables aside, makes the new ones, and moves the rows.

use crate::{
    mail::error::Result,
    store::{Tx, tx::text},
};

const OLD_TRIGGERS: &str = "copy_added copy_moved copy_dropped file_copy reach_broadcast message_adding \
    message_added message_replaced broadcast_added message_stamped message_readdressing message_readdressed \
    message_edited message_deleted receipt_added receipt_changed receipt_deleted watch_added task_moved \
    message_erased relay_message relay_state relay_stated relay_copy_dropped relay_copy_added relay_copy_changed \
    relay_deleted";
const OLD_VIEWS: &str = "filing reaching relay_next relay_mail relay_stating";
const OLD_INDEXES: &str = "watches_by_time copies_by_lane copies_by_due tasks_by_recipient tasks_by_sender \
    tasks_by_alarm tasks_open relay_early_by_id";
const OLD_TABLES: &str = "mailbox copies tally tasks urgent agents members conversations exchanges";

/// The tables that format 2 added only for a relay, with the columns that an empty stand-in needs.
const OPTIONAL_TABLES: [(&str, &str); 14] = [
    (
        "relay",
        "since, joined, published, position, position_time, furthest, judged_time, incoming, missed, missed_at, problem",
    ),
    ("relay_projects", "name"),
    ("relay_homes", "agent, machine, rank"),
    (
        "relay_outbox",
        "n, kind, id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler, agent, \
        place, read_at, acked_at, consumer, presentations, first_presented, due, reason, rank",
    ),
    ("relay_versions", "seq, agent, rank, n"),
    ("relay_seen", "key, through, after"),
    ("relay_early", "id, change"),
    (
        "relay_rejected",
        "id, reason, machine, key, stream_time, digest, payload",
    ),
    ("relay_rejections", "reason, n"),
    (
        "machines",
        "name, key, added, heard, version, trusts_us, locked, roster_at",
    ),
    ("missing_keys", "owner, id"),
    ("own_heartbeat", "at"),
    ("remote_agents", "agent, machine, report"),
    ("settings_folder", "path"),
];

/// Versions 0.6 and 0.7 kept a message's subject and attachments in the receipt of its key.
pub const BLANK_OLD_RECEIPTS: &str = "UPDATE send_keys SET receipts = (
    SELECT json_group_array(json_remove(json_set(value, '$.subject', ''), '$.attachments')) FROM json_each(receipts)
) WHERE json_valid(receipts);";

pub fn script(tx: &Tx) -> Result<String> {
    let mut set_aside = String::new();
    for (kind, names) in [
        ("TRIGGER", OLD_TRIGGERS),
        ("VIEW", OLD_VIEWS),
        ("INDEX", OLD_INDEXES),
    ] {
        for name in names.split(' ') {
            set_aside += &format!("DROP {kind} IF EXISTS {name};");
        }
    }
    let had_relay = has_columns(tx, "relay", OPTIONAL_TABLES[0].1)?;
    let mut clear_away = String::new();
    let required = OLD_TABLES.split(' ').map(|table| (table, None));
    let optional = OPTIONAL_TABLES.map(|(table, columns)| (table, Some(columns)));
    for (table, stand_in) in required.chain(optional) {
        set_aside += &match stand_in {
            Some(columns) if !(had_relay && has_columns(tx, table, columns)?) => {
                format!("CREATE TEMP TABLE old_{table} ({columns});")
            }
            _ => format!("ALTER TABLE {table} RENAME TO old_{table};"),
        };
        clear_away += &format!("DROP TABLE IF EXISTS old_{table};");
    }
    // The legacy rename leaves a user's views pointing at the name, and so at the new table.
    Ok(format!(
        "PRAGMA legacy_alter_table = ON; {set_aside} PRAGMA legacy_alter_table = OFF;
         {BLANK_OLD_RECEIPTS} {} {} {clear_away}",
        include_str!("3-schema.sql"),
        include_str!("3-move.sql")
    ))
}

/// Whether `table` is there and is ours, since the user may have added one of that name.
fn has_columns(tx: &Tx, table: &str, columns: &str) -> Result<bool> {
    let found = tx.all("SELECT name FROM pragma_table_info(?)", [table], |row| {
        text(row, 0)
    })?;
    Ok(columns
        .split(", ")
        .all(|column| found.iter().any(|name| name == column)))
}
