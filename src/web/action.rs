//! The buttons that change something.
//!
//! Each is a form that says which thing it was shown for, and in which state. So a second press, or a press on a page
//! that is out of date, does nothing more.

use ak::model::revision::Revision;
use maud::{Markup, html};

pub struct Action {
    label: &'static str,
    path: String,
    seen: Option<Revision>,
}

impl Action {
    pub fn new(label: &'static str, page: &str, verb: &str) -> Self {
        Self {
            label,
            path: format!("{page}/{verb}"),
            seen: None,
        }
    }

    /// Makes the action hold only for the thing as it is shown now.
    pub fn seen(self, revision: Revision) -> Self {
        Self {
            seen: Some(revision),
            ..self
        }
    }

    /// A refresh keeps a form only while its id stays the same, so a button never comes to mean something else.
    fn id(&self) -> String {
        let identity = format!("{} {} {:?}", self.label, self.path, self.seen);
        format!("action-{}", Revision::of(&identity))
    }

    fn hidden_fields(&self) -> Markup {
        html! {
            @if let Some(seen) = self.seen { input type="hidden" name="seen" value=(seen); }
            input type="hidden" name="nonce" value=(new_nonce());
        }
    }

    pub fn button(&self) -> Markup {
        html! {
            form id=(self.id()) method="post" action=(self.path) {
                (self.hidden_fields())
                button { (self.label) }
            }
        }
    }

    /// A button that first shows `warning`, and asks again.
    pub fn confirmed(&self, warning: &str) -> Markup {
        let id = self.id();
        html! {
            button id={ (id) "-open" } .danger popovertarget=(id) { (self.label) }
            form id=(id) .card.stack popover method="post" action=(self.path) aria-label=(self.label) {
                (self.hidden_fields())
                p { (warning) }
                .actions {
                    button type="button" popovertarget=(id) popovertargetaction="hide" autofocus {
                        "Keep it"
                    }
                    button.danger { (self.label) }
                }
            }
        }
    }
}

/// Tells one use of a form from every other. Whatever the form makes gets a key from it, and so is made only once.
pub fn new_nonce() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
