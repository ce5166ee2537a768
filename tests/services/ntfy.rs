//! ntfy's own server.

use serde_json::Value;

use crate::{free_port, get, home, program, start};

#[test]
fn a_post_arrives_with_its_title_and_is_retracted() {
    let (home, port) = (home(), free_port());
    let _server = start(
        program("ntfy").args(["serve", "--listen-http", &format!("127.0.0.1:{port}")]),
        &[port],
    );
    home.channel(
        "phone",
        "ntfy",
        &format!("http://127.0.0.1:{port}/alerts"),
        "",
    );
    let post = home.json("content publish --channel phone --title Disk --body '**90%** full'");
    home.json(&format!("content queue retract {}", post["id"]));

    let lines = get(port, "/alerts/json?poll=1");
    let events: Vec<Value> = serde_json::Deserializer::from_slice(&lines)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let [message, deletion] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!(
        [&message["title"], &message["message"]],
        ["Disk", "**90%** full"]
    );
    assert_eq!(deletion["event"], "message_delete");
    assert_eq!(deletion["sequence_id"], message["id"]);
}
