//! `approval`: shows a message and waits for a person. The task is suspended meanwhile, so it holds no slot.

use serde::Deserialize;

use super::{AttemptResult, NodeKind, PLAIN, Role, fixed_text, publish, settings};
use crate::dag::attempt::{Product, Resumption, Suspend, Verdict, Wakeup};
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::job::Suspension;
use crate::model::job::TIMED_OUT;
use crate::model::json::Json;
use crate::model::text::excerpt;
use crate::model::time::clock::Moment;

const FIELDS: &[Field] = &[
    required(
        "message",
        Shape::MarkdownOrValue,
        "What the approver sees and may edit. It becomes the result",
    ),
    optional(
        "notify",
        Shape::Text,
        "A channel to tell that an approval waits",
    ),
];

pub static KIND: NodeKind = NodeKind {
    name: "approval",
    role: Role::Gate,
    writes_markdown: true,
    fields: &[required(
        "approval",
        Shape::Fields(FIELDS),
        "Waits for `ak dag approve` or `reject`",
    )],
    needs: |approval, _, channels| publish::knows_channel(fixed_text(approval, "notify"), channels),
    run: |node, task| Box::pin(async move { ask(settings(&node, "approval")?, task).await }),
    resume: Some(resume),
    ..PLAIN
};

/// More than any channel shows of a notice.
const NOTICE_CHARS: usize = 100_000;
const MAX_REASON_CHARS: usize = 500;

#[derive(Deserialize)]
struct Approval {
    message: Json,
    notify: Option<String>,
}

async fn ask(Approval { message, notify }: Approval, task: &Task) -> AttemptResult {
    let post = match notify {
        Some(channel) => Some(publish::admit(notice(&channel, &message, task), task).await?),
        None => None,
    };
    let now = task.resources.clock.now();
    let suspend = Suspend {
        reason: Suspension::Approval,
        deadline: task.node().timeout.map(|timeout| now.plus(timeout)),
    };
    Ok(Product {
        result: message,
        post,
        carried: None,
        suspend: Some(suspend),
    })
}

fn resume(wakeup: Wakeup, message: Json) -> Resumption {
    let why = match wakeup {
        Wakeup::Approved { edit } => return Resumption::Succeed(edit.unwrap_or(message).into()),
        Wakeup::Rejected { reason: None } => "rejected".to_owned(),
        Wakeup::Rejected {
            reason: Some(reason),
        } => format!("rejected: {}", excerpt(&reason, MAX_REASON_CHARS)),
        Wakeup::Deadline => TIMED_OUT.to_owned(),
    };
    Resumption::End(Verdict::Rejected(why))
}

fn notice(channel: &str, message: &Json, task: &Task) -> Draft {
    let name = &task.dag.spec().name;
    let id = task.job();
    let node = &task.name;
    let text = format!(
        "{name} waits for approval: `ak dag approve {id} '{node}'` or `ak dag reject {id} '{node}'`\n\n{}",
        task.secrets.scrubber.scrub(&message.preview(NOTICE_CHARS))
    );
    Draft {
        source: Source::Generated,
        overflow: Some(Overflow::Truncate),
        ..Draft::new(channel, text)
    }
}
