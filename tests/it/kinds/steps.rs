//! A driver that works in steps, with the real queue, publisher and store, in a process that is killed between them.

use std::sync::Arc;

use actix::prelude::*;
use ak::host;
use ak::messages::{AwaitIdle, Close, Scope, Submit, Tick, TickCause};
use ak::model::channel::Channels;
use ak::model::channel::keys::{Key, Role, Setup};
use ak::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use ak::model::config::settings::Settings;
use ak::model::draft::Draft;
use ak::model::post::Details;
use ak::model::secret::{Secret, SecretError};
use ak::model::time::clock::Clock;
use ak::outbound::Outbound;
use ak::publisher::driver::over_http::{self, Endpoint, Reading};
use ak::publisher::driver::{self, Driver, Message, Saved, Step, Unsendable};
use ak::queue::{Neighbours, Store};
use ak::{PublisherActor, QueueActor};
use bytes::Bytes;
use serde_json::{Value, json};
use testkit::{Answer, Home, Process, Receiver, Signal};

use crate::actors::probe;
use crate::{home, outcomes};

/// Set in the copy of this program that makes a pass: the body of a post to queue first, or nothing.
const BODY_VARIABLE: &str = "AK_TEST_GALLERY_BODY";

const PASSWORD: Key = Key {
    name: "password",
    help: "the account's password",
    role: Role::Secret,
    is_required: true,
    query_names: &[],
    example: "example",
};

/// A service that wants a login for the channel, an upload for each post, and then the post.
#[derive(Debug)]
struct Gallery;

impl Kind for Gallery {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "gallery",
            limit: 100,
            keys: &[PASSWORD],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        Ok(Account(Endpoint::new(setup)?).into())
    }
}

struct Account(Endpoint);

fn next_step(saved: &Saved) -> &'static str {
    if saved.state.is_null() {
        "login"
    } else if saved.checkpoint.is_null() {
        "upload"
    } else {
        "post"
    }
}

impl Driver for Account {
    type Prepared = http::Request<Bytes>;

    fn prepare(&self, message: &Message<'_>) -> Result<Self::Prepared, Unsendable> {
        let saved = message.saved;
        let body = json!([next_step(saved), saved.state, saved.checkpoint]);
        Ok(self.0.post().body(body.to_string().into())?)
    }

    async fn send(&self, request: Self::Prepared, step: &Step) -> driver::Answer {
        let read = |reply: &http::Response<Bytes>| {
            let id = over_http::json(reply)["id"].take();
            let mut reading = Reading::default();
            match next_step(&step.saved) {
                "login" => {
                    reading.state = Some(id);
                    reading.checkpoint = Some(Value::Null);
                }
                "upload" => reading.checkpoint = Some(id),
                _ => {}
            }
            reading
        };
        over_http::send(request, step, read).await
    }

    fn is_publishing(&self, _: &Details, _: u32, saved: &Saved) -> bool {
        next_step(saved) == "post"
    }
}

/// Makes one pass and exits, if this is the copy that a test has started for that.
fn be_the_sender_if_asked() {
    let Ok(body) = std::env::var(BODY_VARIABLE) else {
        return;
    };
    let config = std::fs::read_to_string("gallery.toml").unwrap();
    let mut settings: Settings = toml::from_str(&config).unwrap();
    settings.database = std::env::var("AK_DATABASE_URL").ok().map(Secret::Literal);
    System::new().block_on(make_a_pass(settings, body));
    std::process::exit(0);
}

async fn make_a_pass(settings: Settings, body: String) {
    let clock = Clock::default();
    let store = Store::open(&std::env::current_dir().unwrap(), &settings).unwrap();
    let outbound = Outbound::new(&settings).unwrap();
    let channels = Arc::new(Channels::new(settings, &[&Gallery], host::reveal).unwrap());
    let (scheduler, _next_checks) = probe();
    let queue = QueueActor::create(|ctx| {
        let publisher = PublisherActor::new(
            clock.clone(),
            channels.clone(),
            outbound,
            ctx.address().into(),
        );
        let neighbours = Neighbours {
            publisher: publisher.start().into(),
            scheduler,
            wakeups: tokio::sync::mpsc::channel(1).0,
        };
        QueueActor::new(store, clock.clone(), channels.clone(), neighbours)
    });
    if !body.is_empty() {
        let post = channels.admit(Draft::new("pictures", body), clock.now());
        queue.send(Submit(post.unwrap())).await.unwrap().unwrap();
    }
    queue.do_send(Tick {
        scope: Scope::DueBy(clock.now()),
        reason: TickCause::Poll,
    });
    queue.send(AwaitIdle).await.unwrap().unwrap();
    queue.send(Close).await.unwrap().unwrap();
}

fn configure(home: &Home, receiver: &Receiver, keys: &str) {
    let url = receiver.url("/");
    home.write(
        "gallery.toml",
        format!("[channels.pictures]\nkind = 'gallery'\nurl = '{url}'\n{keys}"),
    );
}

/// Runs the calling test again in a process of its own, where it queues `body` and makes a pass.
fn start_pass(home: &Home, body: &str) -> Process {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap()])
        .current_dir(home.path(""))
        .env_clear()
        .env(BODY_VARIABLE, body)
        .envs(home.database.iter().map(|url| ("AK_DATABASE_URL", url)));
    Process::start(&mut command)
}

fn id(id: &str) -> Answer {
    Answer::json(200, json!({ "id": id }))
}

fn steps(receiver: &Receiver) -> Value {
    receiver.hits.all().iter().map(testkit::Hit::json).collect()
}

fn first_post(home: &Home) -> Value {
    home.show(home.posts()[0]["id"].as_str().unwrap())
}

#[test]
fn finished_steps_outlast_crashes_and_a_restore_and_only_the_last_can_be_unknown() {
    be_the_sender_if_asked();
    let home = home();
    let receiver = Receiver::script([
        id("session"),
        Answer::hang(),
        id("a"),
        Answer::hang(),
        Answer::ok(),
        id("b"),
        Answer::ok(),
    ]);
    configure(&home, &receiver, "password = 'old'");
    for (body, requests) in [("one", 2), ("", 4)] {
        let pass = start_pass(&home, body);
        receiver.wait_for(requests);
        pass.end_with(Signal::KILL);
    }
    home.json("db backup copy");
    home.json("db restore copy --yes --send-overdue");
    start_pass(&home, "").wait().succeeded();
    let post = first_post(&home);
    assert_eq!(outcomes(&post), json!(["unknown", "delivered"]));
    assert_eq!(post["attempts"], 1);

    // The session outlasts the channel's last post.
    home.json("content queue prune --older-than 0s");
    start_pass(&home, "two").wait().succeeded();
    let wanted = json!([
        ["login", null, null],
        ["upload", "session", null],
        ["upload", "session", null],
        ["post", "session", "a"],
        ["post", "session", "a"],
        ["upload", "session", null],
        ["post", "session", "b"],
    ]);
    assert_eq!(steps(&receiver), wanted);
}

#[test]
fn an_upload_that_got_no_reply_is_not_held_as_an_unknown_outcome() {
    be_the_sender_if_asked();
    let home = home();
    let receiver = Receiver::script([id("session"), Answer::reset(), id("a"), Answer::ok()]);
    configure(
        &home,
        &receiver,
        "password = 'old'\nunknown_outcome = 'hold'\nmax_attempts = 2",
    );
    start_pass(&home, "one").wait().succeeded();
    start_pass(&home, "").wait().succeeded();
    assert_eq!(outcomes(&first_post(&home)), json!(["failed", "delivered"]));
}

#[test]
fn what_was_stored_under_other_keys_is_not_handed_back() {
    be_the_sender_if_asked();
    let home = home();
    let receiver = Receiver::script([
        id("old"),
        id("a"),
        Answer::new(400, "wrong old-password"),
        id("new"),
        id("b"),
        Answer::ok(),
    ]);
    configure(&home, &receiver, "password = 'old-password'");
    start_pass(&home, "one").wait().succeeded();
    configure(&home, &receiver, "password = 'new-password'");
    start_pass(&home, "").wait().succeeded();
    assert_eq!(steps(&receiver)[3], json!(["login", null, null]));
    assert_eq!(steps(&receiver)[5], json!(["post", "new", "b"]));
    assert_eq!(first_post(&home)["history"][0]["reply"], "wrong [redacted]");
}
