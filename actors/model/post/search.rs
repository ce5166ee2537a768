//! Finding posts by their words.

use super::NewPost;

/// Keeps a template's values from being read as markup. It is invisible, so nobody would search for it.
const GRAPHEME_JOINER: char = '\u{34f}';

/// Words that a post must all have, in any letter case, in its title, its body or its key. Its whole id counts too.
#[derive(Clone, Debug)]
pub struct Search(Vec<String>);

fn folded(text: &str) -> String {
    text.replace(GRAPHEME_JOINER, "").to_lowercase()
}

impl Search {
    /// The search for the words of `text`, or `None` if it has none.
    pub fn new(text: &str) -> Option<Self> {
        let words: Vec<String> = text.split_whitespace().map(folded).collect();
        if words.is_empty() {
            None
        } else {
            Some(Self(words))
        }
    }

    /// Whether `post` has every word.
    pub fn matches(&self, post: &NewPost) -> bool {
        let title = post.content.details.title.as_deref().unwrap_or_default();
        let key = post.key.as_deref().unwrap_or_default();
        let text = folded(&format!("{title} {} {key}", post.content.body));
        // Part of an id would match too many short words and numbers.
        self.0
            .iter()
            .all(|word| text.contains(word) || *word == post.id.0)
    }
}
