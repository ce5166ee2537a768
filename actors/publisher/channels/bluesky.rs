//! Bluesky posts. The parts of a split post form a thread.
//!
//! A message takes two steps. The first writes its record and chooses its key, and those are stored. The second puts
//! the record under that key, so doing it again leaves one post.

mod card;
mod record;
mod rich_text;
mod session;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use self::record::{Draft, Record};
use self::session::{Account, Session};
use super::common::{ACCESS_TOKEN, LANGUAGE, check_language, is_under};
use crate::markdown::{self, Plain};
use crate::model::channel::keys::{Key, Role, Setup, unusable_url};
use crate::model::channel::kind::{CHAT, DriverHandle, Kind, Profile};
use crate::model::delivery::memory::Remote;
use crate::model::error::ContentError;
use crate::model::post::{Content, Details};
use crate::model::secret::SecretError;
use crate::publisher::driver::over_http::Endpoint;
use crate::publisher::driver::{
    Answer, Driver, Message, Retraction, Saved, Step, Unsendable, Verdict,
};

const COLLECTION: &str = "app.bsky.feed.post";

const HANDLE: Key = Key {
    name: "handle",
    help: "the account's handle, such as name.bsky.social",
    role: Role::Place,
    is_required: true,
    query_names: &["handle"],
    example: "ak.service.invalid",
};
const APP_PASSWORD: Key = Key {
    help: "an app password",
    ..ACCESS_TOKEN
};

#[derive(Debug)]
pub struct Bluesky;

impl Kind for Bluesky {
    fn profile(&self) -> &'static Profile {
        &Profile {
            name: "bluesky",
            example_url: "https://service.invalid",
            limit: 300,
            unit: rich_text::CHARACTERS,
            idempotent: true,
            retracts: true,
            keys: &[HANDLE, APP_PASSWORD],
            extras: &[LANGUAGE],
            ..CHAT
        }
    }

    fn open(&self, setup: &Setup) -> Result<DriverHandle, SecretError> {
        let handle = setup.require(&HANDLE)?.trim_start_matches('@');
        if !handle.contains(['.', ':']) || handle.contains('/') {
            return Err(HANDLE.unusable("it must be the whole handle, such as name.bsky.social"));
        }
        let account = Account {
            endpoint: Endpoint::new(setup)?,
            server: setup.base_before("/xrpc"),
            handle: handle.to_owned(),
            password: setup.require(&APP_PASSWORD)?.to_owned(),
        };
        Ok(account.into())
    }

    fn recognises(&self, url: &Url) -> bool {
        ["bsky.social", "bsky.network", "bsky.app"]
            .iter()
            .any(|domain| is_under(url, domain))
    }

    fn correct(&self, pasted: &mut Setup) -> Result<(), SecretError> {
        if is_under(&pasted.url, "bsky.app") || pasted.url.path().starts_with("/profile/") {
            return Err(unusable_url(
                "it is a page of the app; give the account's server, which for most is https://bsky.social",
            ));
        }
        Ok(())
    }

    fn title_length(&self, title: &str) -> usize {
        rich_text::CHARACTERS.measure(title) + "\n\n".len()
    }

    fn text<'a>(&self, content: &'a Content) -> Cow<'a, str> {
        markdown::convert(&content.body, &content.details, &Plain)
    }

    fn check(&self, details: &Details, payload: Option<&Value>) -> Result<(), ContentError> {
        if payload.is_some_and(|record| !record["text"].is_string()) {
            return Err(ContentError::Payload(
                "it must be a post's record, with its `text`".into(),
            ));
        }
        check_language(details)
    }

    fn check_markdown(&self, markdown: &str) -> Result<(), ContentError> {
        markdown::check(markdown)
    }
}

/// What the next step of a message does, once there is a session.
pub enum Next {
    Write(Draft),
    Put(Record),
}

impl Driver for Account {
    type Prepared = Next;

    fn prepare(&self, message: &Message<'_>) -> Result<Next, Unsendable> {
        match Record::deserialize(&message.saved.checkpoint) {
            Ok(record) => Ok(Next::Put(record)),
            Err(_) => Ok(Next::Write(Draft::of(message)?)),
        }
    }

    fn is_publishing(&self, _: &Details, _: u32, saved: &Saved) -> bool {
        !saved.checkpoint.is_null() && Session::usable(saved).is_some()
    }

    async fn send(&self, next: Next, step: &Step) -> Answer {
        let Some(session) = Session::usable(&step.saved) else {
            return self.sign_in(step).await;
        };
        let result = match next {
            Next::Write(draft) => {
                let record = draft.complete(self, &session, step).await;
                record.map(|record| Answer::new(Verdict::GoOn(json!(record)), ""))
            }
            Next::Put(record) => self.put(record, &session, step).await,
        };
        result.unwrap_or_else(|answer| answer)
    }

    async fn retract(&self, what: &Retraction, step: &Step) -> Answer {
        let Some(session) = Session::usable(&step.saved) else {
            return self.sign_in(step).await;
        };
        let uri = what.remote.address["uri"].as_str().unwrap_or_default();
        // Deleting succeeds for a record that is not there, so the account must be the one that has it.
        let Some(key) = uri.strip_prefix(&format!("at://{}/{COLLECTION}/", session.did)) else {
            return Answer::new(
                Verdict::Rejected,
                "the post belongs to another account; delete it by hand",
            );
        };
        let input = json!({ "repo": session.did, "collection": COLLECTION, "rkey": key });
        match self
            .procedure("com.atproto.repo.deleteRecord", &input, &session, step)
            .await
        {
            Ok(reply) => reply.answer,
            Err(answer) => answer,
        }
    }
}

impl Account {
    async fn put(&self, record: Record, session: &Session, step: &Step) -> Result<Answer, Answer> {
        let input = json!({ "repo": session.did, "collection": COLLECTION, "rkey": record.key, "record": record.value });
        let result = self
            .procedure("com.atproto.repo.putRecord", &input, session, step)
            .await;
        let reply = result.map_err(|answer| record.without_lost_picture(answer))?;
        let (Some(uri), Some(cid)) = (reply.output["uri"].as_str(), reply.output["cid"].as_str())
        else {
            return Err(Answer {
                verdict: Verdict::Unknown,
                ..reply.answer
            });
        };
        let remote = Remote {
            id: uri.to_owned(),
            address: json!({ "uri": uri, "cid": cid }),
            ..Remote::default()
        };
        Ok(Answer {
            verdict: Verdict::Done(Some(remote)),
            ..reply.answer
        })
    }
}
