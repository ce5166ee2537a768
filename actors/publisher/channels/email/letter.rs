//! A post as an email, with those who have yet to get it.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use jiff::Timestamp;
use lettre::Address;
use lettre::address::Envelope;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use serde_json::json;

use crate::markdown::{Document, Plain};
use crate::model::delivery::memory::Remote;
use crate::model::post::attachment;
use crate::model::text::excerpt;
use crate::model::time::clock::Moment;
use crate::publisher::channels::common::segment;
use crate::publisher::driver::{Message, Unsendable};

const SUBJECT_FROM_TEXT_CHARS: usize = 70;

pub struct Letter {
    /// The `Message-ID`, which is the same on every resend.
    pub id: String,
    pub bytes: Vec<u8>,
    /// Those who have neither got it nor been refused for good.
    pub recipients: Vec<Address>,
    /// Some others have got it already.
    pub has_reached_some: bool,
    /// Those who were refused for good in earlier rounds.
    pub refused: Vec<String>,
}

impl Letter {
    pub fn write(
        message: &Message<'_>,
        from: &Mailbox,
        to: &[Address],
    ) -> Result<Self, Unsendable> {
        let id = format!(
            "<{}@{}>",
            segment(&message.idempotency_key()),
            from.email.domain()
        );
        let bytes = format(message, &id, from, to)
            .map_err(|error| Unsendable(format!("cannot build the email: {error}")))?;
        let settled: HashSet<String> = listed_as("settled", message.earlier).collect();
        let is_open = |address: &&Address| !settled.contains(&address.to_string().to_lowercase());
        Ok(Self {
            id,
            bytes,
            recipients: to.iter().filter(is_open).cloned().collect(),
            has_reached_some: !settled.is_empty(),
            refused: listed_as("refused", message.earlier).collect(),
        })
    }

    /// The record of a delivery after which those who were `deferred` still wait.
    pub fn receipt(&self, deferred: &[&Address], refused: &[String]) -> Remote {
        let mut receipt = Remote {
            id: self.id.clone(),
            ..Remote::default()
        };
        if !deferred.is_empty() {
            let deferred = HashSet::<&Address>::from_iter(deferred.iter().copied());
            let settled = self
                .recipients
                .iter()
                .filter(|address| !deferred.contains(address));
            let settled: Vec<String> = settled
                .map(|address| address.to_string().to_lowercase())
                .collect();
            receipt.address = json!({ "settled": settled, "refused": refused });
            receipt.is_partial = true;
        }
        receipt
    }
}

/// The recipients that the earlier deliveries of the same message have in their `list`.
fn listed_as(list: &str, earlier: &[Remote]) -> impl Iterator<Item = String> {
    let of_this_message = earlier.iter().rev().take_while(|sent| sent.is_partial);
    let lists = of_this_message.filter_map(move |sent| sent.address[list].as_array());
    lists
        .flatten()
        .filter_map(|address| Some(address.as_str()?.to_owned()))
}

fn format(
    message: &Message<'_>,
    id: &str,
    from: &Mailbox,
    to: &[Address],
) -> Result<Vec<u8>, lettre::error::Error> {
    let document = Document::of_post(message.text, message.details);
    let text = document.write(&Plain);
    let mut head = lettre::Message::builder()
        .message_id(Some(id.to_owned()))
        .date(UNIX_EPOCH + message.now.after(Timestamp::UNIX_EPOCH))
        .from(from.clone())
        .subject(subject(message, &text))
        // It keeps out-of-office replies away.
        .raw_header(header("Auto-Submitted", "auto-generated"))
        .envelope(Envelope::new(Some(from.email.clone()), to.to_vec())?);
    head = match to {
        [only] => head.to(only.clone().into()),
        _ => head.raw_header(header("To", "undisclosed-recipients:;")),
    };

    let mut body = MultiPart::alternative_plain_html(text, document.html());
    if message.part == 0 && !message.details.attachments.is_empty() {
        body = MultiPart::mixed().multipart(body);
        for file in &message.details.attachments {
            body = body.singlepart(attached(file));
        }
    }
    Ok(head.multipart(body)?.formatted())
}

fn header(name: &'static str, value: &str) -> HeaderValue {
    HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
}

/// The post's title, or else the start of its text.
fn subject(message: &Message<'_>, text: &str) -> String {
    let subject = match &message.details.title {
        Some(title) => title.clone(),
        None => excerpt(
            text.trim().lines().next().unwrap_or_default(),
            SUBJECT_FROM_TEXT_CHARS,
        ),
    };
    subject.replace(char::is_control, " ")
}

fn attached(file: &attachment::Attachment) -> SinglePart {
    let guess = mime_guess::from_path(&file.name).first_or_octet_stream();
    let content_type =
        ContentType::parse(guess.essence_str()).expect("a known type is well formed");
    let bytes = file.bytes.clone().unwrap_or_default().to_vec();
    // Any other encoding could change the file's line ends.
    let body = lettre::message::Body::new_with_encoding(
        bytes,
        lettre::message::header::ContentTransferEncoding::Base64,
    )
    .expect("base64 can hold any bytes");
    Attachment::new(file.name.clone()).body(body, content_type)
}
