//! HTTPS and proxies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use testkit::{Events, Process, Receiver, closed_port};

use crate::{home, home_with};

const PUBLISH: &str = "content publish --channel news --body hi";

#[test]
fn https_trusts_the_systems_roots_and_a_private_ca_and_nothing_else() {
    let receiver = Receiver::https();
    let home = home_with("webhook", &receiver, "");
    home.write("ca.pem", receiver.ca.as_ref().unwrap())
        .write("other.pem", Receiver::https().ca.as_ref().unwrap());
    let with_system_roots =
        |file: &str| Process::start(home.command(PUBLISH).env("SSL_CERT_FILE", file)).wait();
    with_system_roots("other.pem").failed(1, "certificate");
    with_system_roots("ca.pem").succeeded();
    home.configure("ca_file = 'ca.pem'");
    with_system_roots("other.pem").succeeded();
    assert_eq!(receiver.hits.count(), 2);
}

#[test]
fn plain_http_goes_through_the_proxy_unless_excepted() {
    let (proxy, target) = (Receiver::ok(), Receiver::ok());
    let home = home_with("webhook", &target, "");
    let address = proxy.url("").replace("//", "//me:pw@");
    for variable in ["http_proxy", "ALL_PROXY"] {
        Process::start(home.command(PUBLISH).env(variable, &address))
            .wait()
            .succeeded();
    }
    Process::start(
        home.command(PUBLISH)
            .env("http_proxy", &address)
            .env("NO_PROXY", "127.0.0.0/8"),
    )
    .wait()
    .succeeded();
    let hits = proxy.hits.all();
    assert_eq!((hits.len(), target.hits.count()), (2, 1));
    assert_eq!(
        (
            hits[0].uri.to_string(),
            hits[0].header("proxy-authorization")
        ),
        (target.url("/hook"), "Basic bWU6cHc=")
    );
    Process::start(home.command(PUBLISH).env("http_proxy", closed_port("")))
        .wait()
        .failed(1, "cannot connect");
}

/// A proxy that leads its one CONNECT to `target`, whichever host it names.
fn tunnel_to(target: SocketAddr) -> (String, Events<String>) {
    let (listener, head) = (TcpListener::bind("127.0.0.1:0").unwrap(), Events::default());
    let result = (
        format!("http://{}", listener.local_addr().unwrap()),
        head.clone(),
    );
    std::thread::spawn(move || {
        let (client, server) = (
            listener.accept().unwrap().0,
            TcpStream::connect(target).unwrap(),
        );
        for line in BufReader::new(&client)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
        {
            head.push(line);
        }
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &server));
            let _ = std::io::copy(&mut &server, &mut &client);
        });
    });
    result
}

#[test]
fn https_is_tunnelled_and_discord_is_asked_for_version_10() {
    let (home, receiver) = (home(), Receiver::https());
    let (proxy, head) = tunnel_to(receiver.address);
    home.channel(
        "news",
        "discord",
        "https://discord.com/api/webhooks/1/token",
        "",
    )
    .configure("ca_file = 'ca.pem'");
    home.write("ca.pem", receiver.ca.as_ref().unwrap());
    Process::start(home.command(PUBLISH).env("HTTPS_PROXY", proxy))
        .wait()
        .succeeded();
    assert_eq!(head.all()[0], "CONNECT discord.com:443 HTTP/1.1");
    assert_eq!(
        receiver.hits.all()[0].uri,
        "/api/v10/webhooks/1/token?wait=true"
    );
}

/// A server for one request, which gets the connection once the request's head has arrived.
fn bare_server<T: Send + 'static>(
    serve: fn(BufReader<TcpStream>) -> T,
) -> (String, std::thread::JoinHandle<T>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let accept = move || {
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        connection
            .by_ref()
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        serve(connection)
    };
    (url, std::thread::spawn(accept))
}

#[test]
fn a_request_is_sent_whole_even_if_it_is_answered_early() {
    let (url, server) = bare_server(|mut connection| {
        connection
            .get_mut()
            .write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        std::io::read_to_string(connection).unwrap()
    });
    home()
        .channel("news", "webhook", &url, "")
        .write("body", "\u{1}".repeat(3_000_000))
        .json("content publish --channel news --body-file body");
    assert_eq!(server.join().unwrap().matches("\\u0001").count(), 3_000_000);
}

#[test]
fn endless_interim_replies_end_in_the_timeout() {
    // Far more than can be read in the time, so a client that gets to the end has missed its deadline.
    let (url, server) = bare_server(|mut connection| {
        let replies = "HTTP/1.1 102 Processing\r\n\r\n".repeat(10_000);
        for _ in 0..400 {
            connection.get_mut().write_all(replies.as_bytes())?;
        }
        std::io::Result::Ok(())
    });
    home()
        .channel("news", "webhook", &url, "timeout = '200ms'")
        .run("content publish --channel news --body hi")
        .failed(1, "timed out");
    assert!(server.join().unwrap().is_err());
}

#[test]
fn a_timeout_before_the_connection_stands_is_no_unknown_outcome() {
    // The system accepts the connection, and nothing answers the TLS handshake.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let home = home();
    home.channel("news", "webhook", &url, "timeout = '200ms'")
        .run(PUBLISH)
        .failed(1, "cannot connect: timed out");
}
