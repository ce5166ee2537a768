//! `approval`: shows a message and waits for a person. The waiting is the state machine's, so it holds no slot.

use serde_json::Value;

use super::{Attempt, NodeKind, PLAIN, fixed_text, publish};
use crate::dag::machine::Product;
use crate::dag::spec::shape::{Field, Shape, optional, required};
use crate::dag::task::Task;
use crate::model::draft::{Draft, Overflow, Source};
use crate::model::text::value_as_text;

const FIELDS: &[Field] = &[
    required("message", Shape::Value, "What the approver sees and may edit. It becomes the result"),
    optional("notify", Shape::Text, "A channel to tell that an approval waits"),
];

pub static KIND: NodeKind = NodeKind {
    name: "approval",
    fields: &[required("approval", Shape::Fields(FIELDS), "Waits for `ak dag approve` or `reject`")],
    needs: |approval, _, channels| publish::knows_channel(fixed_text(approval, "notify"), channels),
    run: |mut node, task| Box::pin(async move { ask(node["approval"].take(), task) }),
    ..PLAIN
};

fn ask(mut approval: Value, task: &Task) -> Attempt {
    let message = approval["message"].take();
    let notice = |channel: &str| {
        let (name, id, node) = (&task.dag.spec().name, task.job(), &task.name);
        let text = format!(
            "{name} waits for approval: `ak dag approve {id} '{node}'` or `ak dag reject {id} '{node}'`\n\n{}",
            task.secrets.scrubber.scrub(&value_as_text(&message))
        );
        publish::admit(
            Draft { source: Source::Generated, overflow: Some(Overflow::Truncate), ..Draft::new(channel, text) },
            task,
        )
    };
    let post = approval["notify"].as_str().map(notice).transpose()?;
    Ok(Product { result: message, post, needs_approval: true, ..Product::default() })
}
