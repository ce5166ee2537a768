//! The few elements of HTML that Telegram takes.

use crate::markdown::{self, Dialect, Link, Marks, Place, Style, escape_html, without_pings};
use crate::model::post::Details;
use crate::model::text::split::Unit;

/// The most HTML that a message may have. It leaves room for a title.
const MAX_BYTES: usize = 30_000;

pub fn html(title: Option<&str>, body: &str, details: &Details) -> String {
    let heading = title.map(|title| format!("<b>{}</b>\n", escape_html(title)));
    let html = heading.unwrap_or_default() + &markdown::convert(body, details, &TelegramHtml);
    without_pings(&html, details).into_owned()
}

/// How long Telegram finds `body`, which is without its tags. Too much HTML counts as over `limit`.
pub fn length(body: &str, details: &Details, limit: usize) -> usize {
    let html = html(None, body, details);
    let mut shown = 0;
    for piece in html.split('<') {
        let text = piece.split_once('>').map_or(piece, |(_, text)| text);
        let entities = text.split('&').skip(1);
        let added_by_escapes: usize = entities.filter_map(|rest| Some(rest.find(';')? + 1)).sum();
        shown += Unit::Utf16.measure(text) - added_by_escapes;
    }
    shown.max((html.len() * limit).div_ceil(MAX_BYTES))
}

struct TelegramHtml;

impl Dialect for TelegramHtml {
    fn text(&self, text: &str, _: Place<'_>) -> String {
        escape_html(text)
    }

    fn marks(&self, style: Style, typed: &'static str) -> Marks {
        match style {
            Style::Bold => Marks::new("<b>", "</b>"),
            Style::Italic => Marks::new("<i>", "</i>"),
            Style::Struck => Marks::new("<s>", "</s>"),
            Style::Code => Marks::new("<code>", "</code>"),
            Style::Spoiler => Marks::both(typed),
        }
    }

    /// Code may lie neither in a link nor in another style.
    fn code(&self, code: &str, place: Place<'_>) -> Option<String> {
        (!place.is_in_label).then(|| escape_html(code))
    }

    fn styles_code(&self) -> bool {
        false
    }

    fn link(&self, label: &str, link: &Link) -> String {
        let url = escape_html(&link.url);
        let label = if label.is_empty() { &url } else { label };
        format!("<a href=\"{url}\">{label}</a>")
    }

    fn code_block(&self, _: &str, code: &str) -> Option<String> {
        Some(format!("<pre>{}</pre>", escape_html(code)))
    }

    fn quote(&self) -> Option<Marks> {
        Some(Marks::new("<blockquote>", "</blockquote>"))
    }
}
