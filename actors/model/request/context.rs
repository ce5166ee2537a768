//! A job's context as it is asked for.

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use crate::model::json::Json;

/// For `deserialize_with`: a JSON object or null, in which a number such as the version `1.10` keeps its spelling.
pub fn context<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Map<String, Value>>, D::Error> {
    let json = Json::deserialize(deserializer)?;
    match json.to_value_as_typed().map_err(de::Error::custom)? {
        Value::Object(fields) => Ok(Some(fields)),
        Value::Null => Ok(None),
        _ => Err(de::Error::custom("it must be an object")),
    }
}
