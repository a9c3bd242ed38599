//! Users' text stays text, wherever it is shown.

use super::*;

/// It clears the screen, turns the text around, and forges a line.
const NAME: &str = "a\x1b[2J\u{9b}\u{202e}b\nforged";

#[track_caller]
fn assert_inert(text: &str) {
    assert!(text.contains("forged"), "the name is not shown in {text:?}");
    assert!(
        !text.contains(['\x1b', '\u{9b}', '\u{202e}']) && !text.contains("\nforged"),
        "{text:?}"
    );
}

#[test]
fn a_traces_names_are_inert_in_every_output_of_compare() {
    let jobs = file(format!("job,submit,run,cpus\n\"{NAME}\",0,9,1\n\"{NAME}\",0,9,5\n"));
    let (page, rows) = (file(""), file(""));
    let on = |words, cluster| {
        let files = ["--report", path(&page), "--csv", path(&rows)];
        compare(words, &[&["--workload", path(&jobs), "--cluster", cluster], &files[..]].concat())
    };
    assert_inert(&on("drf drf --per-framework", "1x cpus:4").success());
    assert_inert(&std::fs::read_to_string(&page).unwrap());
    assert_inert(&std::fs::read_to_string(&rows).unwrap());
    assert_inert(&on("drf drf", "1x cpus:0.5").stderr);

    let json = on("drf drf --json", "1x cpus:4").success();
    assert_inert(&json);
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["policies"][0]["frameworks"][0]["name"], NAME);
}

#[test]
fn names_and_settings_are_inert_in_errors_answers_and_both_kinds_of_log() {
    for format in ["text", "json"] {
        let master = master(&["--log-format", format]);
        let _framework = Scheduler::subscribe(&master, json!({"name": NAME}));
        assert_inert(&master.run(&["explain", "nosuch"]).stderr);
        assert_inert(&master.get("/proffer/v1/explanation?framework=nosuch").text());
        assert_inert(&master.run(&["explain", NAME]).success());
        assert_inert(&master.run(&["explain", NAME, "--json"]).success());
        let label = format!("label={NAME}");
        assert_inert(&master.run(&["policy", "activate", "priority", "--set", &label]).success());
        assert_inert(&master.run(&["policy", "status"]).success());
        wait_until("the change is logged", || master.log().contains("forged"));
        assert_inert(&master.log());
    }
}

#[test]
fn a_scripts_names_and_a_files_name_are_inert_in_errors() {
    let offer =
        json!({"offer": "o", "framework": NAME, "role": "*", "agent": "a", "resources": []});
    for step in [
        json!({"op": "remove_agent", "agent": NAME}),
        json!({"op": "allocate", "expect": [offer]}),
        json!({"op": NAME}),
    ] {
        let script = file(json!({"steps": [step]}).to_string());
        assert_inert(&run(&["policy", "test", "drf", path(&script)]).stdout);
    }
    assert_inert(&run(&["policy", "check", &format!("./{NAME}")]).stderr);
}
