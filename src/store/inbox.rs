//! Counting and paging one agent's mail at a cost that does not depend on how much there is.
//!
//! Copies in the same state form a lane: one run of the index `copies_by_lane`, counted in `tally`.
//! A page is a merge of the lanes that qualify, so it never steps over mail in another state.

use rusqlite::types::Value;

use super::{Tx, copies::state_at, tx::text};
use crate::mail::{
    address::EVERYONE,
    error::Result,
    message::{Seq, State},
};

pub type Filter<'a> = &'a dyn Fn(&State) -> bool;

struct Lane {
    owner: String,
    state: State,
    /// The lane holds only what arrived after this.
    after: Seq,
    count: i64,
}

/// The non-empty lanes of one agent.
pub struct Inbox {
    lanes: Vec<Lane>,
    /// The agent has sent, read, claimed or watched.
    pub known: bool,
}

/// Which part of the qualifying mail a page holds.
pub struct Page<'a> {
    pub after: Seq,
    pub before: Seq,
    pub newest_first: bool,
    pub from: Option<&'a str>,
    /// Only copies whose lease or delay has ended by then.
    pub due_by: Option<i64>,
    pub offset: i64,
    pub limit: i64,
}

impl Page<'_> {
    pub fn oldest(limit: i64) -> Self {
        Self { after: 0, before: Seq::MAX, newest_first: false, from: None, due_by: None, offset: 0, limit }
    }
}

impl Inbox {
    pub fn count(&self, wanted: impl Fn(&State) -> bool) -> i64 {
        self.lanes.iter().filter(|lane| wanted(&lane.state)).map(|lane| lane.count).sum()
    }

    /// A compound SELECT of `(seq, place, stamps)` with one arm per lane, and its parameters.
    fn select(&self, wanted: Filter, page: &Page) -> Option<(String, Vec<Value>)> {
        let mut arm = String::from(
            "SELECT seq, place, stamps FROM copies INDEXED BY copies_by_lane
             WHERE agent = ? AND place = ? AND stamps = ? AND seq > ? AND seq < ?",
        );
        if page.from.is_some() {
            arm += " AND (SELECT sender FROM messages WHERE seq = copies.seq) = ?";
        }
        if page.due_by.is_some() {
            arm += " AND due <= ?";
        }
        let (mut arms, mut params) = (Vec::new(), Vec::<Value>::new());
        for Lane { owner, state, after, .. } in self.lanes.iter().filter(|lane| wanted(&lane.state)) {
            arms.push(arm.as_str());
            params.extend([owner.clone().into(), state.place.name().to_owned().into()]);
            let stamps = i64::from(state.read) + 2 * i64::from(state.acked);
            params.extend([stamps, page.after.max(*after), page.before].map(Value::from));
            params.extend(page.from.map(|from| from.to_owned().into()));
            params.extend(page.due_by.map(Value::from));
        }
        (!arms.is_empty()).then(|| (arms.join(" UNION ALL "), params))
    }
}

impl Tx<'_> {
    pub fn inbox(&self, agent: &str) -> Result<Inbox> {
        let mut lanes: Vec<Lane> = Vec::new();
        let (mut broadcasts, mut filed) = (0, 0);
        let sql = "SELECT agent, place, stamps, broadcast, n FROM tally WHERE agent = ? AND n > 0";
        let tally = |owner| {
            self.all(sql, [owner], |row| {
                let lane =
                    Lane { owner: text(row, 0)?, state: state_at(row, 1)?, after: 0, count: row.get(4)? };
                Ok((lane, row.get::<_, bool>(3)?))
            })
        };
        for (lane, _) in tally(EVERYONE)? {
            broadcasts += lane.count;
        }
        for (lane, broadcast) in tally(agent)? {
            filed += if broadcast { lane.count } else { 0 };
            match lanes.iter_mut().find(|other| other.state == lane.state) {
                Some(same) => same.count += lane.count,
                None => lanes.push(lane),
            }
        }
        let frontier = self.first("SELECT frontier FROM agents WHERE name = ?", [agent], |row| row.get(0))?;
        // Broadcasts past the frontier are new to the agent; the rows filed under `*` stand for them.
        if broadcasts > filed {
            let after = frontier.unwrap_or(0);
            lanes.push(Lane { owner: EVERYONE.into(), state: State::NEW, after, count: broadcasts - filed });
        }
        Ok(Inbox { lanes, known: frontier.is_some() })
    }

    pub fn page(&self, inbox: &Inbox, wanted: Filter, page: &Page) -> Result<Vec<(Seq, State)>> {
        let Some((select, mut params)) = inbox.select(wanted, page) else { return Ok(Vec::new()) };
        params.extend([page.limit, page.offset].map(Value::from));
        let order = if page.newest_first { "DESC" } else { "ASC" };
        // The `+` keeps SQLite from compiling the statement anew for each value bound to LIMIT.
        let sql = format!("{select} ORDER BY seq {order} LIMIT +? OFFSET +?");
        self.all(&sql, rusqlite::params_from_iter(params), |row| Ok((row.get(0)?, state_at(row, 1)?)))
    }

    /// Unlike `Inbox::count`, this walks the lanes: there is no tally by sender.
    pub fn count_from(&self, inbox: &Inbox, wanted: Filter, from: &str) -> Result<i64> {
        let page = Page { from: Some(from), ..Page::oldest(0) };
        let Some((select, params)) = inbox.select(wanted, &page) else { return Ok(0) };
        self.number(&format!("SELECT count(*) FROM ({select})"), rusqlite::params_from_iter(params))
    }
}
