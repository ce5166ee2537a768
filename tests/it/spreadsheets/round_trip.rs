//! Exporting posts, editing the file, and importing it again.

use serde_json::{Value, json};
use testkit::Home;

use super::home;
use crate::column;

/// Imports `file`, and returns how many posts were added, updated and left as they were.
fn import(home: &Home, file: &str) -> Value {
    let report = home
        .write("edited", file)
        .json("content queue import edited");
    json!([report["added"], report["updated"], report["existing"]])
}

fn home_with_posts() -> Home {
    let home = home();
    home.write("files/menu.txt", "tea");
    for flags in [
        "--channel news --body '=Tea' --title T --key k --attach files/menu.txt --expires-after 1h --username Ann",
        "--channel webhook --webhook-url http://127.0.0.1:9/secret --body Cake --format plain",
    ] {
        home.json(&format!(
            "content publish {flags} --at 2099-03-01T09:00:00Z"
        ));
    }
    home
}

#[test]
fn an_edited_export_updates_its_posts_and_keeps_what_it_cannot_show() {
    for format in ["csv", "json"] {
        let home = home_with_posts();
        let secrets = || home.json("content queue export --with-secrets")["entries"].take();
        let before = secrets();
        let export = home
            .run(&format!("content queue export --format {format}"))
            .succeeded()
            .stdout;
        assert_eq!(import(&home, &export), json!([0, 0, 2]));

        let edited = export
            .replace("Cake", "Pie")
            .replace("03-01T09:00", "03-02T09:00");
        assert_eq!(import(&home, &edited), json!([0, 2, 0]));
        let wanted = before
            .to_string()
            .replace("Cake", "Pie")
            .replace("2099-03-01", "2099-03-02");
        assert_eq!(secrets().to_string(), wanted);
    }
}

#[test]
fn a_row_with_an_id_changes_only_what_it_has_columns_for() {
    let home = home_with_posts();
    let before = home.posts().remove(0);
    let id = before["id"].as_str().unwrap();
    assert_eq!(
        import(
            &home,
            &format!("id,text,when\n{id},Coffee,2099-03-01T09:00Z\n")
        ),
        json!([0, 1, 0])
    );
    let after = home.show(id);
    assert_eq!(
        [&after["body"], &after["metadata"]],
        [&json!("Coffee"), &before["metadata"]]
    );

    let twice =
        format!("id,text,when,key\n{id},A,2099-03-01T09:00Z,k\n{id},B,2099-03-01T09:00Z,new\n");
    home.write("edited", twice)
        .run("content queue import edited")
        .failed(3, "clear the row's id");
    let as_a_draft = format!("id,text,when,status\n{id},Coffee,2099-03-01T09:00Z,draft\n");
    let ran = home
        .write("other", as_a_draft)
        .run("content queue import other")
        .succeeded();
    assert!(
        ran.stderr.contains("1 pending post stayed queued"),
        "{}",
        ran.stderr
    );

    // A calendar's own numbering is the id of no post.
    assert_eq!(
        import(
            &home,
            "id,channel,text,when\n1,news,New,2099-04-01T09:00Z\n"
        ),
        json!([1, 0, 0])
    );
    assert_eq!(
        column(&home.posts(), "body"),
        json!(["Coffee", "Cake", "New"])
    );
}

#[test]
fn a_copied_row_and_a_post_that_has_gone_out_are_not_changed_in_silence() {
    let receiver = testkit::Receiver::ok();
    let home = crate::home_with("discord", &receiver, "");
    let id = home.json("content publish --channel news --body Tea")["id"].take();
    let row = format!("{id},Coffee,2099-03-01T09:00Z\n");
    home.write("edited", format!("id,text,when\n{row}{row}"))
        .run("content queue import edited")
        .failed(3, "its id is also the id of line 2");
    let report = home
        .write("edited", format!("id,text,when\n{row}"))
        .json("content queue import edited");
    assert_eq!([&report["existing"], &report["too_late"]], [1, 1]);
    assert_eq!(column(&home.posts(), "body"), json!(["Tea"]));
}

#[test]
fn a_post_that_was_edited_through_an_export_still_stands_for_its_row() {
    for batch in ["", "--batch spring"] {
        let home = home();
        let original = format!("content queue import first.csv --channel news {batch}");
        home.write("first.csv", "when,text\n2099-03-14T14:30Z,Tea\n")
            .json(&original);
        let id = home.posts()[0]["id"].as_str().unwrap().to_uppercase();
        let edited = format!("id,when,text\n {id} ,2099-03-15T09:00Z,Coffee\n");
        assert_eq!(import(&home, &edited), json!([0, 1, 0]));

        assert_eq!(home.json(&original)["existing"], 1);
        assert_eq!(column(&home.posts(), "body"), json!(["Coffee"]));
    }
}

#[test]
fn a_row_whose_post_was_cancelled_is_reported() {
    let home = home();
    let ran = home
        .write(
            "old.csv",
            "id,when,text\ngone,2099-03-14T14:30Z,Tea\n,2099-03-15T14:30Z,Cake\n",
        )
        .run("content queue import old.csv --channel news --json");
    assert_eq!([&ran.data()["added"], &ran.data()["unknown_ids"]], [2, 1]);
}

#[test]
fn a_row_may_have_expires_after_but_not_dry_run() {
    let home = home();
    let mut row = json!({ "channel": "news", "body": "Tea", "at": "2099-03-01T09:00Z", "expires_after": "30m", "dry_run": true });
    home.write("row.json", row.to_string())
        .run("content queue import row.json")
        .failed(3, "`dry_run`");
    row["dry_run"] = false.into();
    assert_eq!(import(&home, &row.to_string()), json!([1, 0, 0]));
    let post = home.posts().remove(0);
    assert_eq!(post["metadata"]["expires_at"], "2099-03-01T09:30:00Z");

    let edit = json!({ "id": post["id"], "body": "Tea", "expires_after": "1h" });
    assert_eq!(import(&home, &edit.to_string()), json!([0, 1, 0]));
    assert_eq!(
        home.posts()[0]["metadata"]["expires_at"],
        "2099-03-01T10:00:00Z"
    );
}
