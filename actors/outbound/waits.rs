//! How long a reply's headers ask a sender to wait.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;

use crate::model::time::clock::Moment;

/// Services differ on whether a reset is a delay or a Unix time. No delay is longer than this.
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 86400);

/// `Retry-After`, as seconds or as a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = header(headers, "retry-after")?;
    if let Ok(count) = text.parse() {
        return Some(seconds(count));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(Timestamp::try_from(date).ok()?.after(now))
}

/// The time until the rate limit's budget is renewed, if it is spent.
pub fn budget_reset(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let either =
        |name: &str| header(headers, name).or(header(headers, name.trim_start_matches("x-")));
    if either("x-ratelimit-remaining") != Some("0") {
        return None;
    }
    let text = header(headers, "x-ratelimit-reset-after").or(either("x-ratelimit-reset"))?;
    match text.parse().map(seconds) {
        Ok(reset) if reset > LONGEST_DELAY => Some(Timestamp::UNIX_EPOCH.plus(reset).after(now)),
        Ok(delay) => Some(delay),
        Err(_) => Some(text.parse::<Timestamp>().ok()?.after(now)),
    }
}

/// A receiver's count of seconds as a duration. A negative count is zero, and a huge one is the longest duration.
pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count.max(0.0)).unwrap_or(Duration::MAX)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
