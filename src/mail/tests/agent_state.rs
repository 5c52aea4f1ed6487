use crate::mail::{
    agent_state::{AgentState::*, Evidence, Remote, RemoteAgent, WatchEvidence},
    conversation::{Activity, Conversation},
};

const NOW: i64 = 1_000_000;

/// A conversation whose activity began at the time 10, and that was last seen at 20.
fn conversation(activity: Activity) -> Conversation {
    Conversation {
        activity,
        since: 10,
        seen: 20,
        ..Conversation::default()
    }
}

fn running(activities: &[Activity]) -> Evidence {
    Evidence {
        running: activities.iter().copied().map(conversation).collect(),
        ..Evidence::default()
    }
}

fn ended() -> Evidence {
    Evidence {
        latest: Some(conversation(Activity::Idle)),
        ..Evidence::default()
    }
}

fn watching(evidence: Evidence) -> Evidence {
    let watches = WatchEvidence {
        is_armed: true,
        armed_since: Some(30),
        ..WatchEvidence::default()
    };
    Evidence {
        watches,
        ..evidence
    }
}

fn killed(evidence: Evidence) -> Evidence {
    Evidence {
        watches: WatchEvidence {
            killed_at: Some(40),
            ..WatchEvidence::default()
        },
        ..evidence
    }
}

fn leasing(evidence: Evidence) -> Evidence {
    Evidence {
        leased_since: Some(50),
        ..evidence
    }
}

fn used(at: i64, evidence: Evidence) -> Evidence {
    Evidence {
        last_used: Some(at),
        ..evidence
    }
}

fn reported(state: &str) -> Evidence {
    let report = serde_json::json!({ "agent": "a:a", "state": state, "since": 60 });
    let report: RemoteAgent = serde_json::from_value(report).unwrap();
    Evidence {
        remote: Some(Remote {
            machine: "other".into(),
            report: Some(report),
            is_silent: false,
        }),
        ..Evidence::default()
    }
}

#[test]
fn each_kind_of_evidence_gives_its_state_and_time() {
    let none = Evidence::default;
    let idle = || vec![conversation(Activity::Idle)];
    let just_woken = vec![Conversation {
        since: NOW - 1,
        ..conversation(Activity::Waking)
    }];
    let cases = [
        ("no evidence", none(), Unknown, None),
        ("only a use", used(5, none()), Unknown, Some(5)),
        (
            "in a turn",
            running(&[Activity::Working]),
            Working,
            Some(10),
        ),
        ("between turns", running(&[Activity::Idle]), Away, Some(10)),
        (
            "between turns, with a waiter",
            watching(running(&[Activity::Idle])),
            Idle,
            Some(10),
        ),
        (
            "just woken",
            Evidence {
                running: just_woken,
                ..none()
            },
            Working,
            Some(NOW - 1),
        ),
        (
            "woken long ago",
            running(&[Activity::Waking]),
            Away,
            Some(10),
        ),
        (
            "at a prompt",
            running(&[Activity::NeedsPermission]),
            Blocked,
            Some(10),
        ),
        (
            "after a failed turn",
            watching(running(&[Activity::Failed])),
            Blocked,
            Some(10),
        ),
        (
            "two conversations",
            running(&[Activity::NeedsAnswer, Activity::Working]),
            Working,
            Some(10),
        ),
        ("only a watch", watching(none()), Idle, Some(30)),
        (
            "a lease",
            leasing(watching(running(&[Activity::Idle]))),
            Working,
            Some(50),
        ),
        (
            "a lease at a prompt",
            leasing(running(&[Activity::NeedsAnswer])),
            Blocked,
            Some(10),
        ),
        (
            "a process out of sight",
            Evidence {
                unchecked: idle(),
                ..none()
            },
            Unknown,
            Some(20),
        ),
        (
            "a dead process",
            Evidence {
                dead: idle(),
                ..none()
            },
            Gone,
            Some(20),
        ),
        (
            "a dead process and a watch",
            watching(Evidence {
                dead: idle(),
                ..none()
            }),
            Idle,
            Some(30),
        ),
        ("an ended conversation", used(20, ended()), Gone, Some(20)),
        ("a use since the end", used(21, ended()), Unknown, Some(21)),
        ("a killed watch", killed(none()), Gone, Some(40)),
        (
            "a use by the killed process",
            used(6040, killed(none())),
            Gone,
            Some(40),
        ),
        (
            "a use since the kill",
            used(6041, killed(none())),
            Unknown,
            Some(6041),
        ),
        (
            "a person's killed watch",
            killed(Evidence {
                is_person: true,
                ..none()
            }),
            Unknown,
            None,
        ),
        (
            "retired while it runs",
            Evidence {
                retired: Some(7),
                ..running(&[Activity::Working])
            },
            Retired,
            Some(7),
        ),
        (
            "on another machine",
            Evidence {
                retired: Some(7),
                ..reported("idle")
            },
            Idle,
            Some(60),
        ),
        (
            "a lease on another machine",
            leasing(reported("idle")),
            Working,
            Some(50),
        ),
        (
            "blocked on another machine",
            leasing(reported("blocked")),
            Blocked,
            Some(60),
        ),
    ];
    for (name, evidence, state, since) in cases {
        let report = evidence.report(NOW);
        assert_eq!(report.state, state, "{name}");
        assert_eq!(report.since, since, "{name}");
    }
}
