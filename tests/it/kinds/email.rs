//! What the replies of a mail server mean for a post, and for each of its recipients.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;
use testkit::{Events, Home};

use super::PUBLISH;
use crate::{home, outcomes};

const PASS: &str = "content queue run-pending";
const OK: &str = "250 OK";

/// A message whose last line has reached the server.
#[derive(Clone, Debug)]
struct Mail {
    /// The names before the `@`, joined by spaces.
    recipients: String,
    id: String,
}

/// A home whose channel `news` goes to `names`, and the mail that its server has read.
///
/// `reply` is given each command, and `.` for the end of a message. An empty reply closes the connection.
fn list(
    names: &str,
    mut reply: impl FnMut(&str) -> &'static str + Send + 'static,
) -> (Home, Events<Mail>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses: Vec<String> = names
        .split(' ')
        .map(|name| format!("{name}@example.com"))
        .collect();
    let home = home();
    let url = format!("smtp://{}", listener.local_addr().unwrap());
    home.channel(
        "news",
        "email",
        &url,
        &format!("from = 'ak@example.com'\nto = {addresses:?}"),
    );
    let mails = Events::default();
    let seen = mails.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(stream.try_clone().unwrap())
                .lines()
                .map_while(Result::ok);
            let mut recipients = Vec::new();
            let _ = stream.write_all(b"220 ready\r\n");
            while let Some(mut command) = lines.next() {
                if command == "DATA" {
                    let _ = stream.write_all(b"354 go on\r\n");
                    let message: Vec<String> =
                        lines.by_ref().take_while(|line| line != ".").collect();
                    let id = message
                        .into_iter()
                        .find(|line| line.starts_with("Message-ID"))
                        .unwrap();
                    seen.push(Mail {
                        recipients: recipients.join(" "),
                        id,
                    });
                    command = ".".to_owned();
                }
                let answer = reply(&command);
                if answer.is_empty() {
                    break;
                }
                if let Some(address) = command.strip_prefix("RCPT TO:<")
                    && answer == OK
                {
                    recipients.push(address.split('@').next().unwrap().to_owned());
                }
                let _ = stream.write_all(format!("{answer}\r\n").as_bytes());
            }
        }
    });
    (home, mails)
}

fn recipients(mails: &Events<Mail>) -> Vec<String> {
    mails
        .all()
        .into_iter()
        .map(|mail| mail.recipients)
        .collect()
}

#[test]
fn a_refused_recipient_is_named_and_stops_no_other() {
    let (home, mails) = list("ann gone bob", |command| {
        if command.contains("gone@") {
            "550 no such user"
        } else {
            OK
        }
    });
    let said = home.run(&format!("{PUBLISH} --body hi")).succeeded().stdout;
    let post = home.posts().remove(0);
    assert_eq!(recipients(&mails), ["ann bob"]);
    assert_eq!(post["status"], "published");
    for text in [said, post["last_error"].to_string()] {
        assert!(text.contains("did not get it: gone@example.com"), "{text}");
    }
}

#[test]
fn a_deferred_recipient_gets_it_later_and_alone_even_if_the_list_has_changed() {
    let mut refusals = 0..2;
    let (home, mails) = list("ann slow bob", move |command| {
        if command.contains("slow@") && refusals.next().is_some() {
            "451 greylisted"
        } else {
            OK
        }
    });
    let id = home.queue("news", "hi");
    home.json(PASS);
    let post = home.show(&id);
    assert_eq!(
        json!([post["status"], post["attempts"]]),
        json!(["pending", 1])
    );
    assert!(
        post["last_error"]
            .to_string()
            .contains("the other recipients have it")
    );
    home.run(&format!("content queue cancel {id}"))
        .failed(1, "gone out");

    home.write(
        "ak.toml",
        home.read("ak.toml").replace("\"ann@example.com\", ", ""),
    );
    home.json(PASS);
    assert_eq!(recipients(&mails), ["ann bob", "slow"]);
    assert_eq!(mails.all()[0].id, mails.all()[1].id);
    assert_eq!(
        outcomes(&home.show(&id)),
        json!(["delivered", "failed", "delivered"])
    );
    assert_eq!(home.show(&id)["status"], "published");
}

#[test]
fn a_list_that_is_too_long_for_one_message_goes_in_several() {
    let names: Vec<String> = (0..250).map(|number| format!("n{number}")).collect();
    let mut named = 0;
    let mut is_first_message = true;
    let (home, mails) = list(&names.join(" "), move |command| {
        named = if command.starts_with("RCPT") {
            named + 1
        } else {
            0
        };
        is_first_message &= command != ".";
        if named > 100 {
            if is_first_message { "452 no" } else { "552 no" }
        } else {
            OK
        }
    });
    home.json(&format!("{PUBLISH} --body hi"));
    assert_eq!(mails.count(), 3);
    assert_eq!(recipients(&mails).join(" "), names.join(" "));
}

#[test]
fn temporary_final_and_lost_replies_are_told_apart() {
    for (command, reply, status, attempts, outcome) in [
        ("MAIL", "451 try later", "pending", 0, "failed"),
        ("MAIL", "", "pending", 0, "failed"),
        ("MAIL", "553 not your address", "failed", 1, "gone"),
        ("RCPT", "550 no such user", "failed", 1, "failed"),
        (".", "451 try later", "pending", 0, "failed"),
        (".", "554 spam", "failed", 1, "failed"),
        (".", "", "pending", 1, "unknown"),
    ] {
        let (home, _) = list("ann bob", move |line| {
            if line.starts_with(command) { reply } else { OK }
        });
        let id = home.queue("news", "hi");
        home.run(PASS);
        let post = home.show(&id);
        assert_eq!(
            json!([post["status"], post["attempts"], outcomes(&post)]),
            json!([status, attempts, [outcome]]),
            "{reply:?} to {command}"
        );
    }
}

#[test]
fn a_list_can_be_given_by_flags_or_in_a_file_and_a_bad_address_is_refused() {
    let (home, mails) = list("ann", |_| OK);
    let config: toml::Table = toml::from_str(&home.read("ak.toml")).unwrap();
    let add = format!(
        "content channel add news {} --replace",
        config["channels"]["news"]["url"]
    );
    home.run(&format!("{add} --to 'ann at example.com'"))
        .failed(2, "\"ann at example.com\"");
    home.json(&format!(
        "{add} --to cy@example.com --to 'Di <di@example.com>'"
    ));
    home.json(&format!("{PUBLISH} --body hi"));

    let with_file = home.read("ak.toml").replace(
        "\"cy@example.com, Di <di@example.com>\"",
        "{ file = 'readers' }",
    );
    home.write("ak.toml", with_file).write(
        "readers",
        "\u{feff}ed@example.com;\r\n# readers\r\n\r\nED@example.com, flo@example.com\r\n",
    );
    home.json(&format!("{PUBLISH} --body hi"));
    assert_eq!(recipients(&mails), ["cy di", "ed flo"]);
}
