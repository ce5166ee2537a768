//! One conversation with a mail server, and what its replies mean for the post.

use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{Extension, MailParameter};

use super::letter::Letter;
use crate::model::time::when::in_words;
use crate::outbound::mail::{MailConnectError, MailServer};
use crate::publisher::driver::{Answer, Down, Step, Verdict};

/// The server is closing the connection.
const SHUTTING_DOWN: u16 = 421;
/// The server takes no more recipients for this message, or has no room for this one. RFC 5321 has a client expect both.
const TOO_MUCH: [u16; 2] = [452, 552];
/// The server wants a login first. Some say so only when they are given a recipient.
const LOGIN_REQUIRED: u16 = 530;
/// Every server must take this many. Before that, it has to say if a refusal is about the number of recipients.
const LEAST_RECIPIENTS_PER_MESSAGE: usize = 100;
const MECHANISMS: &[Mechanism] = &[Mechanism::Plain, Mechanism::Login];
const GOODBYE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Account {
    pub server: MailServer,
    pub credentials: Option<Credentials>,
    pub sender: Address,
}

/// What the server has said to each recipient.
#[derive(Default)]
struct Recipients<'a> {
    accepted: usize,
    /// These are to be tried again.
    deferred: Vec<&'a Address>,
    refused: Vec<String>,
    /// A sentence for each that was deferred or refused.
    complaints: Vec<String>,
}

/// How far a conversation has come.
#[derive(Default)]
struct Progress {
    connection: Option<AsyncSmtpConnection>,
    /// From here on, the server may have taken the message.
    has_begun_message: bool,
}

fn code_of(error: &Error) -> Option<u16> {
    error.status().map(u16::from)
}

/// The answer for an `error` before the message itself. `if_final` is what a refusal for good means at that point.
fn before_message(error: &Error, if_final: Verdict) -> Answer {
    let verdict = if error.is_permanent() || error.is_client() {
        if_final
    } else if error.is_transient() {
        Verdict::Down(Down::Unavailable)
    } else {
        Verdict::Down(Down::Unreachable)
    };
    Answer::new(verdict, error.to_string())
}

impl Account {
    pub async fn send(&self, letter: &Letter, step: &Step) -> Answer {
        let mut progress = Progress::default();
        let conversation = self.converse(letter, step, &mut progress);
        let Ok(Ok(answer) | Err(answer)) =
            tokio::time::timeout(step.to.timeout, conversation).await
        else {
            let verdict = if progress.has_begun_message {
                Verdict::Unknown
            } else {
                Verdict::Down(Down::Unreachable)
            };
            return Answer::new(
                verdict,
                format!("timed out after {}", in_words(step.to.timeout)),
            );
        };
        if let Some(connection) = &mut progress.connection {
            let _ = tokio::time::timeout(GOODBYE_PATIENCE, connection.abort()).await;
        }
        answer
    }

    /// The error is the answer for a conversation that ended early.
    async fn converse(
        &self,
        letter: &Letter,
        step: &Step,
        progress: &mut Progress,
    ) -> Result<Answer, Answer> {
        let connection = progress.connection.insert(self.log_in(step).await?);
        self.name_sender(connection, letter).await?;
        let recipients = name_recipients(connection, letter).await?;
        let complaints = recipients.complaints.join("; ");
        if recipients.accepted == 0 {
            return Err(without_recipients(letter, &recipients, complaints));
        }
        connection
            .command(Data)
            .await
            .map_err(|error| before_message(&error, Verdict::Rejected))?;

        progress.has_begun_message = true;
        let reply = connection.message(&letter.bytes).await.map_err(|error| {
            let verdict = if error.is_permanent() {
                Verdict::Rejected
            } else if error.is_transient() {
                Verdict::Down(Down::ServerError)
            } else {
                Verdict::Unknown
            };
            Answer::new(verdict, error.to_string())
        })?;
        let mut text = format!(
            "{} {}",
            reply.code(),
            reply.first_line().unwrap_or_default()
        );
        if !complaints.is_empty() {
            let wanted = letter.recipients.len();
            text = format!(
                "accepted for {} of {wanted} recipients; {complaints}",
                recipients.accepted
            );
        }
        Ok(done(letter, &recipients, text))
    }

    async fn log_in(&self, step: &Step) -> Result<AsyncSmtpConnection, Answer> {
        let connecting = step
            .outbound
            .connect_for_mail(&self.server, self.sender.domain());
        let mut connection = connecting.await.map_err(|error| {
            let verdict = match error {
                MailConnectError::Exhausted(_) => Verdict::Exhausted,
                MailConnectError::Failed(_) => Verdict::Down(Down::Unreachable),
            };
            Answer::new(verdict, error.to_string())
        })?;
        if let Some(credentials) = &self.credentials {
            if connection
                .server_info()
                .get_auth_mechanism(MECHANISMS)
                .is_none()
            {
                let why = "the server offers no login by password; remove the password, or use its port for submission";
                return Err(Answer::new(Verdict::Rejected, why));
            }
            // Servers lock an account that goes on trying a wrong password.
            let logging_in = connection.auth(MECHANISMS, credentials);
            logging_in
                .await
                .map_err(|error| before_message(&error, Verdict::Closed))?;
        }
        Ok(connection)
    }

    async fn name_sender(
        &self,
        connection: &mut AsyncSmtpConnection,
        letter: &Letter,
    ) -> Result<(), Answer> {
        let mut addresses = letter.recipients.iter().chain([&self.sender]);
        let needs_utf8 = addresses.any(|address| !address.to_string().is_ascii());
        let mut parameters = Vec::new();
        if needs_utf8
            && connection
                .server_info()
                .supports_feature(Extension::SmtpUtfEight)
        {
            parameters.push(MailParameter::SmtpUtfEight);
        }
        match connection
            .command(Mail::new(Some(self.sender.clone()), parameters))
            .await
        {
            Ok(_) => Ok(()),
            Err(error) => Err(before_message(&error, Verdict::Gone)),
        }
    }
}

async fn name_recipients<'a>(
    connection: &mut AsyncSmtpConnection,
    letter: &'a Letter,
) -> Result<Recipients<'a>, Answer> {
    let takes_utf8 = connection
        .server_info()
        .supports_feature(Extension::SmtpUtfEight);
    let mut recipients = Recipients::default();
    for (index, address) in letter.recipients.iter().enumerate() {
        if !takes_utf8 && !address.to_string().is_ascii() {
            recipients.refused.push(address.to_string());
            recipients
                .complaints
                .push(format!("{address}: the server takes only ASCII addresses"));
            continue;
        }
        let Err(error) = connection
            .command(Rcpt::new(address.clone(), Vec::new()))
            .await
        else {
            recipients.accepted += 1;
            continue;
        };
        let complaint = format!("{address}: {error}");
        if is_message_full(&error, recipients.accepted) {
            recipients.deferred.extend(&letter.recipients[index..]);
            break;
        }
        match code_of(&error) {
            None | Some(SHUTTING_DOWN | LOGIN_REQUIRED) => {
                return Err(Answer {
                    text: complaint.into(),
                    ..before_message(&error, Verdict::Gone)
                });
            }
            Some(_) if error.is_transient() => recipients.deferred.push(address),
            Some(_) => recipients.refused.push(address.to_string()),
        }
        recipients.complaints.push(complaint);
    }
    Ok(recipients)
}

/// Whether `error` says that the message, which has `accepted` recipients, can have no more.
fn is_message_full(error: &Error, accepted: usize) -> bool {
    let text = error.to_string().to_lowercase();
    let says_so = accepted > 0 && (text.contains(".5.3") || text.contains("too many"));
    code_of(error).is_some_and(|code| TOO_MUCH.contains(&code))
        && (says_so || accepted >= LEAST_RECIPIENTS_PER_MESSAGE)
}

/// The answer if the server has accepted none of the recipients that were left.
fn without_recipients(letter: &Letter, recipients: &Recipients<'_>, complaints: String) -> Answer {
    match (recipients.deferred.is_empty(), letter.has_reached_some) {
        (true, true) => done(
            letter,
            recipients,
            format!("no other recipient was accepted; {complaints}"),
        ),
        (true, false) => Answer::new(Verdict::Rejected, complaints),
        (false, true) => {
            let text = format!(
                "the other recipients have it, and a retry goes only to these: {complaints}"
            );
            Answer::new(Verdict::Refused, text)
        }
        (false, false) => Answer::new(Verdict::Down(Down::ServerError), complaints),
    }
}

fn done(letter: &Letter, recipients: &Recipients<'_>, text: String) -> Answer {
    let receipt = letter.receipt(&recipients.deferred, &recipients.refused);
    let refused = [&letter.refused[..], &recipients.refused].concat();
    let mut warning = None;
    if !receipt.is_partial && !refused.is_empty() {
        warning = Some(format!(
            "{} of its recipients did not get it: {}",
            refused.len(),
            refused.join(", ")
        ));
    }
    Answer {
        warning,
        ..Answer::new(Verdict::Done(Some(receipt)), text)
    }
}
