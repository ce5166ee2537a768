//! Sending on a connection that has carried a request before, which must not make an unknown outcome more likely.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ak::outbound::{Limits, Outbound, Reuse, SendError};
use testkit::Events;

const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(60),
    max_reply_bytes: 1024,
    reuse: Reuse::WithCare,
    public_only: false,
};

/// A request that a server has read.
#[derive(Clone, Debug)]
struct Read {
    path: String,
    is_on_used_connection: bool,
}

/// A server that answers every request but one for `/drop`, on which it closes the connection.
struct Server {
    url: String,
    requests: Events<Read>,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Events::default(),
            connections: Arc::default(),
        };
        let requests = server.requests.clone();
        let connections = server.connections.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections
                    .lock()
                    .unwrap()
                    .push(stream.try_clone().unwrap());
                let requests = requests.clone();
                std::thread::spawn(move || serve(&stream, &requests));
            }
        });
        server
    }

    async fn send(&self, client: &Outbound, path: &str) -> Result<Read, SendError> {
        let request = http::Request::post(format!("{}{path}", self.url));
        client
            .send(request.body("".into()).unwrap(), LIMITS)
            .await?;
        Ok(self.requests.all().pop().unwrap())
    }

    async fn send_until_a_connection_is_reused(&self, client: &Outbound) {
        let reusing =
            async { while !self.send(client, "/").await.unwrap().is_on_used_connection {} };
        tokio::time::timeout(LIMITS.timeout, reusing).await.unwrap();
    }

    fn close_connections(&self) {
        for stream in self.connections.lock().unwrap().drain(..) {
            let _ = stream.shutdown(std::net::Shutdown::Both);
        }
    }

    fn count(&self, path: &str) -> usize {
        self.requests
            .all()
            .iter()
            .filter(|read| read.path == path)
            .count()
    }
}

fn serve(mut stream: &TcpStream, requests: &Events<Read>) {
    let mut is_on_used_connection = false;
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        let Some(path) = line
            .strip_prefix("POST ")
            .and_then(|rest| rest.split(' ').next())
        else {
            continue;
        };
        requests.push(Read {
            path: path.to_owned(),
            is_on_used_connection,
        });
        if path == "/drop" {
            let _ = stream.shutdown(std::net::Shutdown::Both);
            return;
        }
        let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
        is_on_used_connection = true;
    }
}

fn client() -> Outbound {
    Outbound::new(&Default::default()).unwrap()
}

#[actix::test]
async fn embedded_a_connection_is_reused_only_once_the_server_has_kept_one_open() {
    let (server, client) = (Server::start(), client());
    server.send(&client, "/").await.unwrap();
    assert!(
        !server
            .send(&client, "/")
            .await
            .unwrap()
            .is_on_used_connection
    );
    server.send_until_a_connection_is_reused(&client).await;
}

#[actix::test]
async fn embedded_a_request_that_crosses_the_servers_close_is_sent_again_at_once() {
    let (server, client) = (Server::start(), client());
    server.send_until_a_connection_is_reused(&client).await;
    // This thread does not look at its sockets in between, so it writes before it sees the close.
    tokio::task::yield_now().await;
    server.close_connections();
    assert!(
        !server
            .send(&client, "/crossing")
            .await
            .unwrap()
            .is_on_used_connection
    );
    assert_eq!(server.count("/crossing"), 1);
}

#[actix::test]
async fn embedded_a_request_that_the_server_has_read_is_not_sent_again_and_ends_reuse() {
    let (server, client) = (Server::start(), client());
    server.send_until_a_connection_is_reused(&client).await;
    let result = server.send(&client, "/drop").await;
    assert!(matches!(result, Err(SendError::NoReply(_))));
    assert_eq!(server.count("/drop"), 1);
    for _ in 0..5 {
        assert!(
            !server
                .send(&client, "/")
                .await
                .unwrap()
                .is_on_used_connection
        );
    }
}

#[actix::test]
async fn embedded_connections_that_were_opened_ahead_and_closed_cost_no_request() {
    let (server, client) = (Server::start(), client());
    for _ in 0..2 {
        client.connect_ahead(&server.url.parse().unwrap(), false);
    }
    let connections = server.connections.clone();
    let both_are_open =
        move || testkit::eventually(|| (connections.lock().unwrap().len() == 2).then_some(()));
    tokio::task::spawn_blocking(both_are_open).await.unwrap();
    server.close_connections();
    server.send(&client, "/once").await.unwrap();
    assert_eq!(server.count("/once"), 1);
}
