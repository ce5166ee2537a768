//! What only PostgreSQL has: machines with homes of their own, connections that break, TLS, and moving in.

mod side_by_side;

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::{Answer, Client, Gate, Home, Postgres, Process, Receiver, Relay, Signal};

use crate::{column, outcomes};

/// Runs `test` with the server and the URL of an empty database.
fn with_postgres(test: impl FnOnce(&Postgres, String)) {
    match Postgres::shared() {
        Some(server) => test(server, server.new_database()),
        None => testkit::skip(
            std::thread::current().name().unwrap_or("a test"),
            "PostgreSQL",
        ),
    }
}

fn machine(database: Option<&str>, receiver: &Receiver) -> Home {
    let home = Home::on(env!("CARGO_BIN_EXE_ak"), database.map(str::to_owned));
    home.channel("news", "discord", &receiver.url("/"), "timeout = '1h'");
    home
}

#[test]
fn daemons_that_start_together_share_the_work_and_one_that_stops_hands_it_over() {
    with_postgres(|_, url| {
        let gate = Gate::default();
        let receiver = Receiver::script([Answer::ok().behind(&gate)]);
        let homes = [(); 3].map(|()| machine(Some(&url), &receiver));
        let [first, second, third] = homes.each_ref().map(|home| {
            home.configure("max_in_flight = 1")
                .spawn("content schedule daemon --poll-interval 3600")
        });
        for daemon in [&first, &second, &third] {
            daemon.wait_for(" tick");
        }
        for lane in 0..3 {
            let row = |n: u32| json!({ "channel": "discord", "webhook_url": receiver.url(&format!("/{lane}")), "body": n, "scheduled_at": "2020-01-01T00:00Z" });
            homes[0]
                .write(&format!("{lane}.json"), json!([row(0), row(1)]).to_string())
                .json(&format!("content queue import {lane}.json --allow-past"));
        }
        // Each may have only one request under way, so three at once are one each.
        receiver.wait_for(3);
        for daemon in [&first, &second] {
            daemon.signal(Signal::TERM);
            daemon.wait_for("stopping");
        }
        gate.open();
        third.wait_for_lines(4, "published");
        assert_eq!(receiver.hits.count(), 6);
    });
}

#[test]
fn a_daemon_that_hears_no_notification_still_learns_of_new_posts() {
    with_postgres(|server, url| {
        let relay = Relay::to(server.port);
        relay.deafen();
        let receiver = Receiver::ok();
        let deaf = machine(Some(&relay.route(&url)), &receiver);
        let daemon = deaf.daemon("--poll-interval 3600");
        let other = machine(Some(&url), &receiver);
        for count in 1..=3 {
            other.queue("news", "hi");
            daemon.wait_for_lines(count, "published");
        }
        assert_eq!(receiver.hits.count(), 3);
    });
}

#[test]
fn a_paused_daemon_loses_its_lane_and_its_late_write_is_refused() {
    with_postgres(|_, url| {
        let gate = Gate::default();
        let receiver = Receiver::script([Answer::new(500, "late").behind(&gate), Answer::ok()]);
        let (here, there) = (
            machine(Some(&url), &receiver),
            machine(Some(&url), &receiver),
        );
        let (id, paused) = (here.queue("news", "hi"), here.daemon(""));
        receiver.wait_for(1);
        paused.signal(Signal::STOP);
        let successor = there.daemon("--poll-interval 3600");
        successor.wait_for("published");
        successor.stop();
        gate.open();
        paused.signal(Signal::CONT);
        paused.wait_for("took this one for dead");
        assert_eq!(outcomes(&here.show(&id)), json!(["unknown", "delivered"]));
        there.queue("news", "again");
        receiver.wait_for_text("again");
    });
}

#[test]
fn a_lost_connection_is_mended_and_a_commit_whose_answer_was_lost_counts_once() {
    with_postgres(|server, url| {
        let (relay, receiver) = (Relay::to(server.port), Receiver::ok());
        let (home, direct) = (
            machine(Some(&relay.route(&url)), &receiver),
            machine(Some(&url), &receiver),
        );
        direct.counts();
        relay.lose_next_commit_answer();
        home.queue("news", "one");
        assert!(relay.has_lost_it());

        let daemon = home.daemon("--poll-interval 3600");
        daemon.wait_for("published");
        relay.cut();
        direct.queue("news", "two");
        daemon.wait_for("database connection is back");
        daemon.wait_for_lines(2, "published");
        relay.lose_next_commit_answer();
        direct.queue("news", "three");
        daemon.wait_for_lines(3, "published");
        assert!(!daemon.stop().stderr.contains("s3cr3t") && relay.has_lost_it());
        assert_eq!(receiver.texts(), ["one", "two", "three"]);
    });
}

#[test]
fn tls_verifies_the_server_when_asked_to() {
    with_postgres(|server, url| {
        let status = |options: &str| {
            let home = machine(
                Some(&url.replace("sslmode=disable", options)),
                &Receiver::ok(),
            );
            home.write("ca.pem", &server.ca)
                .write("other.pem", Receiver::https().ca.as_ref().unwrap())
                .run("status")
        };
        for options in [
            "",
            "sslmode=require",
            "sslmode=verify-full&sslrootcert=ca.pem",
        ] {
            assert!(!status(options).succeeded().stdout.contains("s3cr3t"));
        }
        for options in [
            "sslmode=verify-full&sslrootcert=other.pem",
            "sslmode=require&sslrootcert=other.pem",
            "sslmode=verify-full",
        ] {
            assert!(
                !status(options)
                    .failed(1, "certificate")
                    .stderr
                    .contains("s3cr3t")
            );
        }
    });
}

#[test]
fn a_newer_store_is_refused() {
    with_postgres(|server, url| {
        let home = machine(Some(&url), &Receiver::ok());
        home.counts();
        server.sql(&url, "UPDATE ak.format SET version = 999");
        home.run("status").failed(1, "upgrade ak");
    });
}

#[test]
fn a_move_keeps_everything_and_leaves_one_store_that_delivers() {
    with_postgres(|server, url| {
        let receiver = Receiver::ok();
        let mut home = machine(None, &receiver);
        home.json("content publish --channel news --body sent");
        let job = home
            .write("dag.yaml", "nodes: { ask: { approval: hi } }")
            .json("dag submit dag.yaml")["id"]
            .take();
        let daemon = home.daemon("");
        daemon.wait_for("job waiting");
        let copy = format!("db copy --to {url}");
        home.run(&copy).failed(1, "stop it first");
        daemon.stop();
        home.backlog("news", ["due"]);
        let everything = |home: &Home| {
            (
                home.posts(),
                home.show(home.posts()[1]["id"].as_str().unwrap()),
                home.json(&format!("dag status {job}")),
            )
        };
        let before = everything(&home);

        home.database = Some(url.clone());
        home.run("status").failed(1, "ak db copy");
        home.database = None;
        assert_eq!(home.json(&copy)["counts"]["posts"], 2);
        home.run("content queue run-pending")
            .failed(1, "set AK_DATABASE_URL");
        home.database = Some(server.new_database());
        home.run("status").failed(1, "this home uses the store at");
        std::fs::remove_file(home.path("content/store")).unwrap();
        home.database = None;
        home.run("content queue run-pending")
            .failed(1, "has moved to");
        // As after a crash just past the copy: only the last step is left, and the old store stays retired.
        assert_eq!(home.json(&copy)["counts"]["posts"], 2);
        home.run("content queue run-pending")
            .failed(1, "set AK_DATABASE_URL");
        let other = crate::home();
        other.run(&copy).failed(1, "copy to an empty database");

        home.database = Some(url);
        assert_eq!(everything(&home), before);
        home.json("content queue run-pending");
        assert_eq!(
            (receiver.texts(), column(&home.posts(), "attempts")),
            (vec!["sent".to_owned(), "due".to_owned()], json!([1, 1]))
        );
    });
}

#[test]
fn a_database_that_is_not_utf8_is_refused_untouched() {
    with_postgres(|server, _| {
        for encoding in ["LATIN1", "SQL_ASCII"] {
            let url = server.new_database_with(&format!("ENCODING {encoding} TEMPLATE template0"));
            machine(Some(&url), &Receiver::ok())
                .run("content schedule daemon")
                .failed(1, "createdb --encoding UTF8");
            assert_eq!(
                server.sql(
                    &url,
                    "SELECT count(*) FROM pg_tables WHERE schemaname = 'ak'"
                ),
                "0"
            );
        }
    });
}

#[test]
fn the_variables_of_libpq_count_where_the_url_says_nothing() {
    let Some(server) = Postgres::start("fsync = off") else {
        return testkit::skip("libpq's variables", "PostgreSQL");
    };
    let url = server.new_database();
    let status = |url: &str, variables: &[(&str, &str)]| {
        let home = machine(Some(url), &Receiver::ok());
        home.write("ca.pem", &server.ca)
            .write("other.pem", Receiver::https().ca.as_ref().unwrap());
        Process::start(home.command("status").envs(variables.iter().copied())).wait()
    };
    let bare = url.replace("?sslmode=disable", "");
    status(&bare, &[("PGSSLMODE", "verify-full")]).failed(1, "certificate");
    status(
        &bare,
        &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", "other.pem")],
    )
    .failed(1, "certificate");
    status(
        &bare,
        &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "ca.pem")],
    )
    .succeeded();
    status(&url, &[("PGSSLMODE", "verify-full")]).succeeded();

    server.sql(&url, "ALTER ROLE ak PASSWORD 's3cr3t'");
    server.sql(&url, "ALTER SYSTEM SET ssl = off");
    server.require_passwords();
    status(&bare, &[("PGSSLMODE", "require")]).failed(1, "TLS");
    let without_password = bare.replace(":s3cr3t", "");
    status(&without_password, &[]).failed(1, "password");
    status(&without_password, &[("PGPASSWORD", "s3cr3t")]).succeeded();
}

#[test]
fn the_urls_and_files_that_psql_takes_work_too() {
    let Some(server) = Postgres::start("fsync = off") else {
        return testkit::skip("libpq's options", "PostgreSQL");
    };
    let admin = server.new_database();
    let port = server.port.to_string();
    server.sql(
        &admin,
        r"CREATE ROLE tenant LOGIN PASSWORD 'a:b\ c''d'; CREATE SCHEMA ak AUTHORIZATION tenant",
    );
    server.require_passwords();
    let files = crate::home();
    let file = |name: &str| files.path(name).display().to_string();
    let status = |url: &str, variables: &[(&str, &str)]| {
        let home = machine(Some(url), &Receiver::ok());
        let mut command = home.command("status");
        command
            .env("HOME", file(""))
            .envs(variables.iter().copied());
        Process::start(&mut command).wait()
    };
    let tenant = format!("postgresql://tenant@127.0.0.1:{port}/test0");
    let password = ("PGPASSWORD", r"a:b\ c'd");

    let lines = format!(
        "# note\n*:*:*:other:wrong\n127.0.0.1:{port}:*:tenant:a\\:b\\\\ c'd\n*:*:*:*:wrong\n"
    );
    files.write(".pgpass", lines);
    let set_mode =
        |mode| std::fs::set_permissions(file(".pgpass"), PermissionsExt::from_mode(mode));
    set_mode(0o644).unwrap();
    status(&tenant, &[]).failed(1, "password");
    set_mode(0o600).unwrap();
    status(&tenant, &[]).succeeded();
    std::fs::remove_file(file(".pgpass")).unwrap();

    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "tenant"),
        ("PGDATABASE", "test0"),
        password,
    ];
    status("postgres://", &variables).succeeded();
    status("postgres://127.0.0.1", &variables[1..]).succeeded();
    status(&tenant, &[("PGUSER", "other"), password]).succeeded();
    files.write(
        ".pg_service.conf",
        format!(
            "[a]\nuser=other\n[ours]\nhost=127.0.0.1\nport={port}\nuser=tenant\n[z]\ndbname=other"
        ),
    );
    status("postgres:///test0?service=ours", &[password]).succeeded();
    let options = "password=a:b%5C%20c'd&ssl=true&gssencmode=disable&client_encoding=utf8&keepalives_count=3\
        &target_session_attrs=primary&fallback_application_name=x&sslsni=0";
    status(&format!("{tenant}?{options}"), &[]).succeeded();
    status(&format!("{tenant}?sslcrl=revoked.pem"), &[password]).failed(1, "cannot enforce");

    // The server's certificate is not for this name.
    files.write("ca.pem", &server.ca);
    let by_address = |mode: &str| {
        let roots = file("ca.pem");
        format!(
            "postgres://tenant@db.invalid:{port}/test0?hostaddr=127.0.0.1&sslrootcert={roots}&sslmode={mode}"
        )
    };
    status(&by_address("verify-ca"), &[password]).succeeded();
    status(&by_address("verify-full"), &[password]).failed(1, "certificate");

    files.write("client.pem", server.require_certificates());
    let client = file("client.pem");
    status(&tenant, &[]).failed(1, "certificate");
    status(&format!("{tenant}?sslcert={client}&sslkey={client}"), &[]).succeeded();
    status(&tenant, &[("PGSSLCERT", &client), ("PGSSLKEY", &client)]).succeeded();
    status(&format!("{tenant}?sslcert={client}"), &[]).failed(1, "sslkey");
}

#[test]
fn hundreds_of_reads_at_once_share_a_few_connections() {
    let Some(server) = Postgres::start("max_connections = 15") else {
        return testkit::skip("many reads", "PostgreSQL");
    };
    let home = machine(Some(&server.new_database()), &Receiver::ok());
    let id = home.json("content publish --channel news --body x --at 'in 1d'")["id"].take();
    let api = Client::start(&home);
    let paths = [
        "/v1/posts",
        "/v1/jobs",
        "/v1/schedules",
        &format!("/v1/posts/{}", id.as_str().unwrap()),
    ];
    let asked: Vec<_> = paths
        .iter()
        .cycle()
        .take(400)
        .map(|path| api.begin(&format!("GET {path}"), ""))
        .collect();
    for stream in asked {
        let reply = std::io::read_to_string(stream).unwrap();
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    }
}
