//! The form that narrows a list of posts or the calendar.

use ak::requests::MOST_COUNTED_IN_PERIOD;
use maud::{Markup, html};

use crate::handling::Door;
use crate::web::fields::Fields;
use crate::web::inputs::channel_names;
use crate::web::parts::number;

/// A form with `controls`, which keeps the fields of `query` that are named in `kept`.
pub fn form(query: &Fields, kept: &[&str], controls: Markup) -> Markup {
    html! {
        form #filters .filter role="search" {
            @for name in kept {
                @if let Some(value) = query.get(name) { input type="hidden" name=(name) value=(value); }
            }
            (controls)
            button { "Filter" }
        }
    }
}

pub fn channel(door: &Door, query: &Fields) -> Markup {
    let channels = door.channels();
    let chosen = query.get("channel");
    html! {
        select name="channel" aria-label="Channel" {
            option value="" { "All channels" }
            @for name in channel_names(&channels, query) { option selected[chosen == Some(name)] { (name) } }
        }
    }
}

pub fn status(query: &Fields) -> Markup {
    let option = |value: &str, label: &str| {
        html! { option value=(value) selected[query.text("status") == value] { (label) } }
    };
    html! {
        select name="status" aria-label="Status" {
            (option("", "Any status"))
            (option("pending", "Queued"))
            (option("published", "Published"))
            (option("failed", "Failed"))
        }
    }
}

pub fn search(query: &Fields) -> Markup {
    html! { input type="search" name="search" value=(query.text("search")) placeholder="Search" aria-label="Search"; }
}

pub fn dates(query: &Fields) -> Markup {
    html! {
        label.inline { "From" input type="date" name="from" value=(query.text("from")); }
        label.inline { "To" input type="date" name="to" value=(query.text("to")); }
    }
}

/// A count of posts within a period, which may have stopped at its limit.
pub fn count_in_period(count: u64) -> String {
    if count >= MOST_COUNTED_IN_PERIOD {
        format!("{}+", number(MOST_COUNTED_IN_PERIOD))
    } else {
        number(count)
    }
}
