//! Counting and paging one agent's mail at a cost that does not depend on how much there is.
//!
//! Copies in the same state form a lane: one run of the index `copies_by_lane`, counted in `tally`.
//! A page is a merge of the lanes that qualify, so it never steps over mail in another state.

use rusqlite::types::Value;

use super::{
    Tx,
    copies::{stamp_bits, state_at},
    tasks::IS_OPEN,
};
use crate::mail::{address::EVERYONE, copy::State, error::Result, message::Seq};

/// The unacknowledged copies of urgent mail.
const URGENT: &str = "copies INDEXED BY copies_urgent WHERE urgent AND stamps < 2";

pub type Filter<'a> = &'a dyn Fn(&State) -> bool;

#[derive(Clone)]
struct Lane {
    state: State,
    count: i64,
    source: Source,
}

#[derive(Clone, PartialEq)]
enum Source {
    /// The rows of `copies` under the agent's own name.
    AgentRows,
    /// The rows under `*`, one for each broadcast, for an agent that has no row of its own for any.
    Broadcasts,
    /// The rows under `*` within the agent's `gaps`: the broadcasts for which it has no row of its own.
    Gaps,
}

/// The non-empty lanes of one agent.
pub struct Inbox {
    agent: String,
    lanes: Vec<Lane>,
}

/// A further condition on the messages of a page.
#[derive(Clone, Copy, PartialEq)]
pub enum Only<'a> {
    Any,
    Urgent,
    NotFyi,
    /// Neither an open task nor one of these messages.
    NotOpenTasksOr(&'a [Seq]),
}

impl Only<'_> {
    fn condition(self) -> String {
        match self {
            Self::Any => String::new(),
            Self::Urgent => format!(" AND seq IN (SELECT seq FROM {URGENT} AND agent IN (?1, '*'))"),
            Self::NotFyi => " AND (SELECT headers ->> 'priority' FROM message_headers WHERE message = c.seq) IS NOT 'fyi'".into(),
            Self::NotOpenTasksOr(others) => format!(
                " AND NOT EXISTS (SELECT 1 FROM tasks WHERE message = c.seq AND {IS_OPEN}) AND seq NOT IN ({})",
                Vec::from_iter(others.iter().map(Seq::to_string)).join(", ")
            ),
        }
    }
}

/// Keeps only the copies whose lease or delay has ended by a time, leaving out those that `consumer` holds.
#[derive(Clone, Copy)]
pub struct Due<'a> {
    pub by: i64,
    pub consumer: &'a str,
    /// It is then quicker to sort them all than to step through a lane, past the copies that are not due.
    pub are_few: bool,
}

/// Which part of the qualifying mail a page holds.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    pub only: Only<'a>,
    pub after: Seq,
    pub before: Seq,
    pub newest_first: bool,
    pub from: Option<&'a str>,
    pub due: Option<Due<'a>>,
    pub offset: i64,
    pub limit: i64,
}

impl Page<'_> {
    pub fn oldest(limit: i64) -> Self {
        Self {
            only: Only::Any,
            after: 0,
            before: Seq::MAX,
            newest_first: false,
            from: None,
            due: None,
            offset: 0,
            limit,
        }
    }

    fn order(&self) -> &'static str {
        if self.newest_first { "DESC" } else { "ASC" }
    }
}

impl Inbox {
    /// This inbox without the broadcasts that the agent has never read or otherwise acted on.
    pub fn addressed(&self) -> Self {
        let lanes = self
            .lanes
            .iter()
            .filter(|lane| lane.source == Source::AgentRows);
        Self {
            agent: self.agent.clone(),
            lanes: lanes.cloned().collect(),
        }
    }

    pub fn count(&self, wanted: impl Fn(&State) -> bool) -> i64 {
        self.lanes
            .iter()
            .filter(|lane| wanted(&lane.state))
            .map(|lane| lane.count)
            .sum()
    }

    /// A compound SELECT of `(seq, folder, delivery, stamps)` with one arm per lane, and its parameters.
    fn select(&self, wanted: Filter, page: &Page) -> Option<(String, Vec<Value>)> {
        let (due, consumer) = page.due.map(|due| (due.by, due.consumer)).unzip();
        let mut params: Vec<Value> = vec![
            self.agent.clone().into(),
            page.after.into(),
            page.before.into(),
            page.from.map(String::from).into(),
            due.into(),
            consumer.map(String::from).into(),
            page.offset.saturating_add(page.limit).into(),
            page.limit.into(),
            page.offset.into(),
        ];
        let mut conditions = page.only.condition();
        if page.from.is_some() {
            conditions += " AND (SELECT sender FROM messages WHERE seq = c.seq) = ?4";
        }
        if page.due.is_some() {
            conditions += " AND due <= ?5 AND (delivery <> 'leased' OR consumer <> ?6)";
        }
        const COPIES: &str = "copies AS c INDEXED BY copies_by_lane";
        let own = if page.due.is_some_and(|due| due.are_few) {
            "copies AS c INDEXED BY copies_by_due"
        } else {
            COPIES
        };
        const BROADCASTS: &str =
            "c.agent = '*' AND folder = 'inbox' AND delivery = 'none' AND stamps = 0";
        let order = page.order();
        let arm = |Lane { state, source, .. }: &Lane| {
            match source {
                Source::AgentRows => {
                    params.extend(
                        [state.folder.name(), state.delivery.name()]
                            .map(|name| name.to_owned().into()),
                    );
                    params.push(stamp_bits(*state).into());
                    let [folder, delivery, stamps] = [2, 1, 0].map(|back| params.len() - back);
                    format!("SELECT seq, folder, delivery, stamps FROM {own}
                     WHERE agent = ?1 AND folder = ?{folder} AND delivery = ?{delivery} AND stamps = ?{stamps} AND seq > ?2 AND seq < ?3{conditions}")
                }
                Source::Broadcasts => {
                    format!("SELECT seq, folder, delivery, stamps FROM {COPIES} WHERE {BROADCASTS} AND seq > ?2 AND seq < ?3{conditions}")
                }
                // SQLite cannot know that gaps are in `seq` order, so this arm has its own LIMIT before the merge.
                Source::Gaps => format!("SELECT * FROM (
                   SELECT seq, folder, delivery, stamps FROM gaps AS g CROSS JOIN {COPIES}
                   WHERE g.agent = ?1 AND high > ?2 AND high <= (SELECT min(high) FROM gaps WHERE agent = ?1 AND high >= ?3)
                     AND {BROADCASTS} AND seq > max(low, ?2) AND seq < min(high, ?3){conditions}
                   ORDER BY high {order}, seq {order} LIMIT +?7)"),
            }
        };
        let arms: Vec<_> = self
            .lanes
            .iter()
            .filter(|lane| wanted(&lane.state))
            .map(arm)
            .collect();
        // The `+` keeps SQLite from compiling the statement anew for each value bound to LIMIT.
        let select = format!(
            "{} ORDER BY seq {order} LIMIT +?8 OFFSET +?9",
            arms.join(" UNION ALL ")
        );
        (!arms.is_empty()).then_some((select, params))
    }
}

impl Tx<'_> {
    pub fn inbox(&self, agent: &str) -> Result<Inbox> {
        let tally = |owner| {
            self.all(
                "SELECT folder, delivery, stamps, broadcast, n FROM tally WHERE agent = ? AND n > 0",
                [owner],
                |row| {
                    Ok((
                        state_at(row, 0)?,
                        row.get::<_, bool>(3)?,
                        row.get::<_, i64>(4)?,
                    ))
                },
            )
        };
        let mut untouched: i64 = tally(EVERYONE)?.iter().map(|(.., count)| count).sum();
        let mut lanes = Vec::<Lane>::new();
        let mut source = Source::Broadcasts;
        for (state, broadcast, count) in tally(agent)? {
            if broadcast {
                untouched -= count;
                source = Source::Gaps;
            }
            match lanes.iter_mut().find(|lane| lane.state == state) {
                Some(same) => same.count += count,
                None => lanes.push(Lane {
                    state,
                    count,
                    source: Source::AgentRows,
                }),
            }
        }
        if untouched > 0 {
            lanes.push(Lane {
                state: State::default(),
                count: untouched,
                source,
            });
        }
        Ok(Inbox {
            agent: agent.into(),
            lanes,
        })
    }

    pub fn page(&self, inbox: &Inbox, wanted: Filter, page: &Page) -> Result<Vec<(Seq, State)>> {
        let Some((select, params)) = inbox.select(wanted, page) else {
            return Ok(Vec::new());
        };
        self.all(&select, rusqlite::params_from_iter(params), |row| {
            Ok((row.get(0)?, state_at(row, 1)?))
        })
    }

    /// Whether a page of `Only::Urgent` may hold anything. This is far cheaper than asking for one.
    pub fn may_have_urgent(&self, agent: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {URGENT} AND agent = ?");
        Ok(self.exists(&sql, [agent])? || self.exists(&sql, [EVERYONE])?)
    }

    /// How many started tasks are in the agent's inbox with no delivery, and how many of those are acknowledged.
    pub fn count_started(&self, agent: &str) -> Result<(i64, i64)> {
        let sql = "SELECT count(*), ifnull(sum(stamps > 1), 0) FROM tasks INDEXED BY tasks_by_recipient
                   CROSS JOIN copies ON seq = message AND agent = recipient
                   WHERE recipient = ? AND state = 'started' AND folder = 'inbox' AND delivery = 'none'";
        let counts = self.first(sql, [agent], |row| row.try_into())?;
        Ok(counts.unwrap_or_default())
    }

    /// How many open tasks the agent has given.
    pub fn count_given(&self, agent: &str) -> Result<i64> {
        let sql = "SELECT count(*) FROM tasks INDEXED BY tasks_by_sender
                   WHERE sender = ? AND state IN ('waiting', 'pending', 'started')";
        self.number(sql, [agent])
    }

    /// Unlike `Inbox::count`, this walks the lanes: there is no tally by sender.
    pub fn count_from(&self, inbox: &Inbox, wanted: Filter, from: &str) -> Result<i64> {
        let page = Page {
            from: Some(from),
            ..Page::oldest(i64::MAX)
        };
        let Some((select, params)) = inbox.select(wanted, &page) else {
            return Ok(0);
        };
        self.number(
            &format!("SELECT count(*) FROM ({select})"),
            rusqlite::params_from_iter(params),
        )
    }
}
