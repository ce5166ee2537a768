//! Holding a reply against its JSON Schema. A schema can refer to itself without end, so this runs in the sandbox.

use bytes::Bytes;
use serde_json::Value;

use crate::dag::attempt::Failure;
use crate::model::json::Json;
use crate::sandbox::{Call, Routine};

/// Its argument is the schema, and its data the reply, if there is one.
pub static VALIDATE: Routine = Routine {
    name: "validate against a schema",
    run: |input, _| validate(&input.arguments()?, &input.data).map(|()| "null".to_owned()),
};

pub fn check_schema(schema: &Value) -> Result<(), String> {
    Call::new(&VALIDATE, schema)
        .run_blocking()
        .map_err(|error| error.explain("`schema` is not a usable JSON Schema"))
}

pub async fn check_reply(reply: &Json, schema: &Value) -> Result<(), Failure> {
    let checked = Call::new(&VALIDATE, schema)
        .with_data(Bytes::from(reply.text().into_owned()))
        .run()
        .await;
    checked.map_err(|error| {
        Failure::in_sandbox(
            &error,
            "the model's reply cannot be checked against `schema`",
        )
    })
}

fn validate(schema: &Value, reply: &[u8]) -> Result<(), String> {
    let validator = jsonschema::validator_for(schema);
    let validator =
        validator.map_err(|error| format!("`schema` is not a usable JSON Schema: {error}"))?;
    if reply.is_empty() {
        return Ok(());
    }
    let reply = serde_json::from_slice(reply)
        .map_err(|error| format!("the model's reply is not usable: {error}"))?;
    validator
        .validate(&reply)
        .map_err(|error| format!("the model's reply does not match `schema`: {error}"))
}
