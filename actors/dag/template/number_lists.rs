//! Sorting and adding up lists in which some numbers are text.
//!
//! The engine's own filters do the work. They are given each item together with its number, and told to go by that.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value as Jinja, filters};

type AsNumber = fn(&Jinja) -> Option<Jinja>;

/// The places in a pair of an item and its number.
const ITEM: usize = 0;
const NUMBER: &str = "1";

/// What a filter gives back.
#[derive(Clone, Copy)]
enum Gives {
    Items,
    OneItem,
    Number,
}

pub fn add_to(jinja: &mut Environment<'static>, as_number: AsNumber) {
    let list_filters = [
        ("sort", Jinja::from_function(filters::sort), Gives::Items),
        ("min", Jinja::from_function(filters::min), Gives::OneItem),
        ("max", Jinja::from_function(filters::max), Gives::OneItem),
        ("sum", Jinja::from_function(filters::sum), Gives::Number),
    ];
    for (name, filter, gives) in list_filters {
        jinja.add_filter(
            name,
            move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
                let arguments = arguments.into_values();
                match with_numbers(state, &arguments, as_number) {
                    Some(paired) => without_numbers(filter.call(state, &paired)?, gives),
                    None => filter.call(state, &arguments),
                }
            },
        );
    }
}

/// The `arguments` of a filter with each item paired with its number, if all items have one and some have it as text.
fn with_numbers(
    state: &State<'_, '_>,
    arguments: &[Jinja],
    as_number: AsNumber,
) -> Option<[Jinja; 2]> {
    let mut options = Vec::new();
    let mut attribute = Jinja::from("");
    let list = match arguments {
        [list] => list,
        [list, given] if given.is_kwargs() => {
            for name in given.try_iter().ok()? {
                let value = given.get_item(&name).ok()?;
                match name.as_str()? {
                    "attribute" => attribute = value,
                    name => options.push((name.to_owned(), value)),
                }
            }
            list
        }
        _ => return None,
    };
    if !matches!(list.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return None;
    }
    let mut pairs = Vec::new();
    let mut has_text = false;
    for item in list.try_iter().ok()? {
        state.consume_fuel(1).ok()?;
        let mut key = item.clone();
        for name in attribute.as_str()?.split_terminator('.') {
            key = key.get_attr(name).ok()?;
        }
        has_text |= key.kind() == ValueKind::String;
        pairs.push(Jinja::from(vec![item, as_number(&key)?]));
    }
    options.push(("attribute".to_owned(), NUMBER.into()));
    has_text.then(|| [pairs.into(), Kwargs::from_iter(options).into()])
}

fn without_numbers(result: Jinja, gives: Gives) -> Result<Jinja, Error> {
    match gives {
        Gives::Items => result
            .try_iter()?
            .map(|pair| pair.get_item_by_index(ITEM))
            .collect(),
        Gives::OneItem => result.get_item_by_index(ITEM),
        Gives::Number => Ok(result),
    }
}
