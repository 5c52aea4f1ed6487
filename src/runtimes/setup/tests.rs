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

#[test]
fn a_setting_gives_back_the_former_value() {
    let set = |value: &str| [("tools.mode", Edit::Setting(Some(value.into())))];
    let formers = [json!("silent"), json!(null), json!("inject")]
        .map(|mode| json!({ "tools": { "mode": mode } }));
    for before in formers.into_iter().chain([json!({})]) {
        let mut file = File::new(before.clone());
        for value in ["inject", "inject", "notify"] {
            assert_eq!(file.run(set(value)), json!({ "tools": { "mode": value } }));
        }
        assert_eq!(file.run([("tools.mode", Edit::Setting(None))]), before);
        file.run(set("inject"));
        assert_eq!(file.run([]), before);
        file.run(set("notify"));
        file.content["tools"]["mode"] = "chosen since".into();
        assert_eq!(file.run([]), json!({ "tools": { "mode": "chosen since" } }));
    }
}

#[test]
fn a_suggestion_is_taken_back_only_if_we_made_it() {
    let run = |file: &mut File, trust: Option<Value>| {
        let server = Edit::Server(json!({ "command": "agent-mail", "args": ["mcp"] }));
        let edits = [
            ("servers.agent-mail", server),
            ("servers.agent-mail.trust", Edit::Suggestion(trust)),
        ];
        file.run(edits)["servers"]["agent-mail"]
            .get("trust")
            .cloned()
    };
    let mut file = File::new(json!({}));
    for trust in [Some(json!(true)), Some(json!(true)), None] {
        assert_eq!(run(&mut file, trust.clone()), trust);
    }
    for theirs in [json!(true), json!(false)] {
        file.content["servers"]["agent-mail"]["trust"] = theirs.clone();
        assert_eq!(run(&mut file, Some(json!(true))), Some(theirs.clone()));
        assert_eq!(run(&mut file, None), Some(theirs));
    }
    assert_eq!(file.run([]), json!({}));
}
