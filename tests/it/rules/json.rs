//! JSON that is kept as text agrees with JSON that is parsed.

use ak::model::json::Json;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::mangled::mangled;

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        r#"[a-c "\\\n,\[\]{}:é語]{0,6}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, |inner| {
        let member = (r#"[a-c"\\]{0,2}"#, inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(Value::from),
            prop::collection::vec(member, 0..5).prop_map(Value::from_iter),
        ]
    })
}

const DOCUMENTS: &[&str] = &[r#"{"a": [1, -2.5e3, "x\"y\u00e9\\"], "b": {"c": null, "d": true}}"#];

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn its_parts_are_those_of_the_parsed_value(value in value()) {
        let text = Json::parse(&format!("{value:#}")).unwrap();
        prop_assert_eq!(text.text(), value.to_string());
        if !value.is_string() {
            prop_assert_eq!(text.for_people(), format!("{value:#}"));
        }
        let elements = text.elements().map(|list| list.iter().map(|element| element.to_value()).collect::<Vec<_>>());
        prop_assert_eq!(elements.as_ref(), value.as_array());
        for (key, member) in value.as_object().into_iter().flatten() {
            prop_assert_eq!(&text.get(key).unwrap().to_value(), member);
        }
    }

    #[test]
    fn a_list_of_separate_texts_is_like_one_text(values in prop::collection::vec(value(), 0..4)) {
        let (list, whole) = (Json::list(values.iter().map(Json::of).collect()), json!(values).to_string());
        prop_assert_eq!((list.bytes(), serde_json::to_string(&list).unwrap()), (whole.len(), whole.clone()));
        prop_assert_eq!(list.text(), whole);
    }

    #[test]
    fn it_accepts_just_what_the_parser_can_read(text in mangled(DOCUMENTS)) {
        let parsed = serde_json::from_str::<Value>(&text);
        // Depth has a limit of its own.
        prop_assume!(!parsed.as_ref().is_err_and(|error| error.to_string().contains("recursion")));
        prop_assert_eq!(Json::parse(&text).and_then(|json| json.read::<Value>()).ok(), parsed.ok());
    }
}
