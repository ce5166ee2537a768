//! Mailpit.

use serde_json::{Value, json};
use testkit::{Certificates, Home, Process};

use crate::{free_port, get, get_json, home, program, start};

const KEYS: &str =
    "from = 'Café News <news@example.com>'\nto = ['ann@example.com', 'bob@example.com']";
const PUBLISH: &str = "content publish --channel list";

struct Mailpit {
    smtp_port: u16,
    api_port: u16,
    _process: Process,
}

impl Mailpit {
    fn start(home: &Home, flags: &str) -> Self {
        let certificates = Certificates::generate();
        home.write("ca.pem", certificates.ca)
            .write("certificate.pem", certificates.certificate)
            .write("key.pem", certificates.key)
            .write("users", "news@example.com:s3cr3t-password");
        let (smtp_port, api_port) = (free_port(), free_port());
        let mut command = program("mailpit");
        command
            .args(["--smtp", &format!("127.0.0.1:{smtp_port}")])
            .args(["--listen", &format!("127.0.0.1:{api_port}")])
            .args([
                "--disable-version-check",
                "--smtp-disable-rdns",
                "--database",
                "mail.db",
            ])
            .args(flags.split_whitespace())
            .current_dir(home.path(""));
        Self {
            smtp_port,
            api_port,
            _process: start(&mut command, &[smtp_port, api_port]),
        }
    }

    fn count(&self) -> Value {
        get_json(self.api_port, "/api/v1/messages")["total"].take()
    }
}

#[test]
fn a_post_arrives_as_text_and_html_with_its_file_and_names_no_recipient() {
    let home = home();
    let server = Mailpit::start(&home, "");
    let file: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    home.channel(
        "list",
        "email",
        &format!("smtp://127.0.0.1:{}", server.smtp_port),
        KEYS,
    )
    .write("menü.pdf", &file)
    .write("body", "**Big** <news>\n.\nBcc: eve@example.com");
    let post = home.json(&format!(
        "{PUBLISH} --title 'Größer\r\nX-Evil: 1' --body-file body --attach menü.pdf"
    ));

    let mail = get_json(server.api_port, "/api/v1/message/latest");
    assert_eq!(
        mail["From"],
        json!({ "Name": "Café News", "Address": "news@example.com" })
    );
    assert_eq!(mail["Subject"], "Größer  X-Evil: 1");
    assert_eq!(
        mail["MessageID"],
        format!("{}-0@example.com", post["id"].as_str().unwrap())
    );
    assert_eq!(mail["Text"], "Big <news>\r\n.\r\nBcc: eve@example.com");
    assert!(
        mail["HTML"]
            .as_str()
            .unwrap()
            .starts_with("<p><strong>Big</strong> &lt;news&gt;")
    );
    // Mailpit lists as blind copies those recipients that no header names.
    let blind_copies: Vec<&Value> = mail["Bcc"]
        .as_array()
        .unwrap()
        .iter()
        .map(|to| &to["Address"])
        .collect();
    assert_eq!(blind_copies, ["ann@example.com", "bob@example.com"]);
    assert!(get_json(server.api_port, "/api/v1/message/latest/headers")["X-Evil"].is_null());

    let attachment = &mail["Attachments"][0];
    assert_eq!(
        [&attachment["FileName"], &attachment["ContentType"]],
        ["menü.pdf", "application/pdf"]
    );
    let path = format!(
        "/api/v1/message/{}/part/{}",
        mail["ID"], attachment["PartID"]
    )
    .replace('"', "");
    assert!(get(server.api_port, &path) == file);
}

#[test]
fn both_kinds_of_tls_verify_the_server_and_carry_the_login() {
    for (flag, url) in [
        (
            "--smtp-require-starttls",
            "smtp://localhost:PORT?tls=required",
        ),
        ("--smtp-require-tls", "smtps://localhost:PORT"),
    ] {
        let home = home();
        let flags = format!(
            "{flag} --smtp-tls-cert certificate.pem --smtp-tls-key key.pem --smtp-auth-file users"
        );
        let server = Mailpit::start(&home, &flags);
        let url = url.replace("PORT", &server.smtp_port.to_string());
        home.channel(
            "list",
            "email",
            &url,
            &format!("{KEYS}\npassword = 'wr0ng-password'"),
        );
        let publish = format!("{PUBLISH} --body hi");
        home.run(&publish).failed(1, "certificate");
        home.configure("ca_file = 'ca.pem'")
            .run(&publish)
            .failed(1, "535");
        home.write("ak.toml", home.read("ak.toml").replace("wr0ng", "s3cr3t"))
            .json(&publish);
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn nothing_is_sent_to_a_server_that_lacks_the_tls_that_is_required() {
    let home = home();
    let server = Mailpit::start(&home, "");
    let url = format!("smtp://127.0.0.1:{}?tls=required", server.smtp_port);
    home.channel("list", "email", &url, KEYS)
        .run(&format!("{PUBLISH} --body hi"))
        .failed(1, "STARTTLS");
    assert_eq!(server.count(), 0);
}
