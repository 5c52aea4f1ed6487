use crate::mail::check::{validate, words_of};

#[test]
fn a_check_is_split_as_a_shell_would_split_it() {
    let cases: [(&str, &[&str]); 7] = [
        (" npm  test\n", &["npm", "test"]),
        ("make A=1", &["make", "A=1"]),
        ("git diff HEAD~1 a#b", &["git", "diff", "HEAD~1", "a#b"]),
        ("sh -c 'a && $B'", &["sh", "-c", "a && $B"]),
        (r#"t "it's * \$x" ''"#, &["t", "it's * $x", ""]),
        (r"t \* a\ #", &["t", "*", "a #"]),
        ("./a=b", &["./a=b"]),
    ];
    for (check, words) in cases {
        assert!(validate(check).is_ok(), "{check}");
        assert_eq!(words_of(check), words);
    }
}

#[test]
fn a_check_that_needs_a_shell_is_refused() {
    let checks = [
        "a && b", "a|b", "a >f", "a <f", "a; b", "a &", "(a)", "a $X", "a \"$X\"", "a `b`",
        "X=1 a", "a *.js", "a b?", "a [bc]", "a {b,c}", "a ~/b", "a #b", "a\nb", "cd a", "! a",
    ];
    for check in checks {
        let error = validate(check).unwrap_err().to_string();
        assert!(error.ends_with(&format!("sh -c '{check}'")), "{error}");
    }
}

#[test]
fn a_malformed_check_is_refused() {
    for (check, problem) in [
        ("", "names no program"),
        (" ", "names no program"),
        ("'' a", "names no program"),
        ("a 'b", "ends inside quotes"),
        ("a \\", "after a backslash"),
        ("a \x1b", "ontrol character"),
        (&"é".repeat(201), "201 characters"),
    ] {
        let error = validate(check).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    assert!(validate(&"é".repeat(200)).is_ok());
}
