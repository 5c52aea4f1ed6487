//! Optional edits, run after run, on a document in memory.

use serde_json::{Value, json};

use super::{
    Setup,
    change::{Added, Change, Edit, Editor},
    document::{key_path, parse},
};

struct File {
    content: Value,
    /// What was added, as the record would hold it.
    record: String,
}

impl File {
    fn new(content: Value) -> Self {
        Self {
            content,
            record: "{}".into(),
        }
    }

    /// Applies `edits`, each at a dotted path, and gives the content. With none, this is `--remove`.
    fn run<const N: usize>(&mut self, edits: [(&str, Edit); N]) -> Value {
        let changes = edits.map(|(path, edit)| Change {
            file: "a.json".into(),
            path: key_path(&path.split('.').collect::<Vec<_>>()),
            edit,
        });
        let mut document = parse("a.json".as_ref(), &self.content.to_string()).unwrap();
        let mut added: Added = serde_json::from_str(&self.record).unwrap();
        let mut editor = Editor {
            setup: &Setup::new(false).unwrap(),
            runtime: "gemini",
            document: &mut *document,
            added: &mut added,
            is_first: false,
            is_shared: false,
        };
        editor.apply(&changes.each_ref()).unwrap();
        self.record = serde_json::to_string(&added).unwrap();
        self.content = serde_json::from_str(&document.text()).unwrap();
        self.content.clone()
    }
}

#[test]
fn each_entry_is_added_and_taken_back_alone() {
    let entry = |text: &str| Edit::Entry(Some(text.into()));
    let mut file = File::new(json!({ "allow": ["theirs"] }));
    for _ in 0..2 {
        let all = [
            ("allow", entry("a")),
            ("allow", entry("b")),
            ("allow", entry("theirs")),
            ("x.y", entry("a")),
        ];
        assert_eq!(
            file.run(all),
            json!({ "allow": ["theirs", "a", "b"], "x": { "y": ["a"] } })
        );
    }
    let fewer = [
        ("allow", Edit::Entry(None)),
        ("allow", entry("b")),
        ("x.y", entry("a")),
    ];
    assert_eq!(
        file.run(fewer),
        json!({ "allow": ["theirs", "b"], "x": { "y": ["a"] } })
    );
    assert_eq!(
        file.run([("allow", entry("b"))]),
        json!({ "allow": ["theirs", "b"] })
    );
    assert_eq!(file.run([]), json!({ "allow": ["theirs"] }));
}

fn mode(value: &str) -> [(&'static str, Edit); 1] {
    [("tools.mode", Edit::Setting(Some(value.into())))]
}

/// The contents in which the user has another mode, a null one, ours, or none.
fn former_contents() -> [Value; 4] {
    let with = |mode: Value| json!({ "tools": { "mode": mode } });
    [
        with("silent".into()),
        with(Value::Null),
        with("inject".into()),
        json!({}),
    ]
}

#[test]
fn a_setting_replaces_any_former_value() {
    for before in former_contents() {
        let mut file = File::new(before);
        for value in ["inject", "inject", "notify"] {
            assert_eq!(file.run(mode(value)), json!({ "tools": { "mode": value } }));
        }
    }
}

#[test]
fn a_setting_that_is_no_longer_wanted_gives_back_the_former_value() {
    for before in former_contents() {
        let mut file = File::new(before.clone());
        for value in ["inject", "inject", "notify"] {
            file.run(mode(value));
        }
        assert_eq!(file.run([("tools.mode", Edit::Setting(None))]), before);
    }
}

#[test]
fn removal_gives_back_the_former_value_of_a_setting() {
    for before in former_contents() {
        let mut file = File::new(before.clone());
        file.run(mode("inject"));
        assert_eq!(file.run([]), before);
    }
}

#[test]
fn removal_keeps_a_value_that_the_user_has_chosen_since() {
    for before in former_contents() {
        let mut file = File::new(before);
        file.run(mode("notify"));
        file.content["tools"]["mode"] = "chosen since".into();
        assert_eq!(file.run([]), json!({ "tools": { "mode": "chosen since" } }));
    }
}

/// Sets up our server with `trust` as a suggestion, and gives the value that the file then has.
fn suggest_trust(file: &mut File, trust: Option<Value>) -> Option<Value> {
    let server = Edit::Server(json!({ "command": "agent-mail", "args": ["mcp"] }));
    let edits = [
        ("servers.agent-mail", server),
        ("servers.agent-mail.trust", Edit::Suggestion(trust)),
    ];
    file.run(edits)["servers"]["agent-mail"]
        .get("trust")
        .cloned()
}

/// A file with our server, in which the user has set `trust`.
fn with_users_trust(trust: &Value) -> File {
    let mut file = File::new(json!({}));
    suggest_trust(&mut file, Some(json!(true)));
    suggest_trust(&mut file, None);
    file.content["servers"]["agent-mail"]["trust"] = trust.clone();
    file
}

#[test]
fn a_suggestion_that_we_made_is_taken_back() {
    let mut file = File::new(json!({}));
    for trust in [Some(json!(true)), Some(json!(true)), None] {
        assert_eq!(suggest_trust(&mut file, trust.clone()), trust);
    }
}

#[test]
fn a_suggestion_leaves_the_users_own_value_alone() {
    for theirs in [json!(true), json!(false)] {
        let mut file = with_users_trust(&theirs);
        for trust in [Some(json!(true)), None] {
            assert_eq!(suggest_trust(&mut file, trust), Some(theirs.clone()));
        }
    }
}

#[test]
fn removal_takes_out_our_server_with_the_users_value_in_it() {
    assert_eq!(with_users_trust(&json!(false)).run([]), json!({}));
}
