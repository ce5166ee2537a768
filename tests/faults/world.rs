//! The receiver: it counts each request by the number in its body, and misbehaves when told to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use testkit::{Answer, Hit, Server};

const LIMIT: (u32, Duration) = (5, Duration::from_millis(100));
const NESTED_FEED: &str =
    r#"<rss version="2.0"><channel><item xmlns:media="http://search.yahoo.com/mrss/">"#;

#[derive(Default)]
pub struct Seen {
    /// How often each post was taken in, by its number.
    pub posts: Vec<u16>,
    /// The posts of each chat, in the order of their first arrival.
    pub chats: HashMap<String, Vec<usize>>,
    /// How often each job's step was called, by its idempotency key.
    pub steps: HashMap<String, u32>,
    /// Requests that came although the budget had been announced as spent.
    pub over_limit: usize,
    window: Option<(Instant, u32)>,
    /// What the next requests to `/rough` get.
    pub mischief: Vec<Answer>,
    /// Until then `/outage` takes nothing in.
    pub down_until: Option<Instant>,
}

pub struct World {
    pub server: Server,
    seen: Arc<Mutex<Seen>>,
}

impl World {
    pub fn new() -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        Self {
            server: Server::start(false, move |hit| shared.lock().unwrap().answer(&hit)),
            seen,
        }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }
}

impl Seen {
    fn answer(&mut self, hit: &Hit) -> Answer {
        let (path, mut answer) = (hit.uri.path(), Answer::ok());
        match path {
            "/step" => {
                *self
                    .steps
                    .entry(hit.header("idempotency-key").to_owned())
                    .or_default() += 1;
                return answer.after(Duration::from_millis(20));
            }
            "/jobs" => return answer,
            "/broken-feed" => return Answer::new(200, "<html><body>Please sign in"),
            "/nested-feed" => {
                return Answer::new(
                    200,
                    format!("{NESTED_FEED}{}", "<media:group>".repeat(30_000)),
                );
            }
            "/outage" if self.down_until.is_some_and(|until| until > Instant::now()) => {
                return Answer::new(503, "");
            }
            "/rough" => answer = self.mischief.pop().unwrap_or(answer),
            "/limited" => {
                let now = Instant::now();
                let (ends, left) = self
                    .window
                    .filter(|(ends, _)| *ends > now)
                    .unwrap_or((now + LIMIT.1, LIMIT.0));
                let wait = (ends - now).as_secs_f64();
                if left == 0 {
                    self.over_limit += 1;
                    return Answer::new(429, "").header("retry-after", wait);
                }
                self.window = Some((ends, left - 1));
                answer = answer
                    .header("x-ratelimit-remaining", left - 1)
                    .header("x-ratelimit-reset-after", wait);
            }
            // Slow enough that a fault finds requests under way.
            _ => answer = answer.after(Duration::from_millis(5)),
        }
        let number: usize = hit.text().parse().expect("a post's body is its number");
        self.posts.resize(self.posts.len().max(number + 1), 0);
        self.posts[number] += 1;
        if self.posts[number] == 1 && (path.starts_with("/chat") || path == "/limited") {
            self.chats.entry(path.to_owned()).or_default().push(number);
        }
        answer
    }
}
