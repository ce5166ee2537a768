//! What can be wrong with the text or the file that a user gave.

use super::advice::Advice;

/// Why a post, or a file of posts, cannot go out as written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContentError {
    #[error("channel {0:?} needs a URL; give one with the post, or name a configured channel")]
    NoUrl(String),
    #[error("the body is blank; give the text to post")]
    Blank,
    #[error("the {0} holds a NUL character; is it a binary file?")]
    Nul(&'static str),
    #[error(
        "the post is {length} {unit} long and {kind} takes {limit}; shorten it, or let it be split or truncated"
    )]
    TooLong {
        kind: &'static str,
        length: usize,
        limit: usize,
        unit: &'static str,
    },
    #[error("the {what} is over the limit of {limit} {unit}; make it smaller")]
    OverLimit {
        what: &'static str,
        limit: usize,
        unit: &'static str,
    },
    #[error("{kind} takes no {what}; leave that out, or post to another kind of channel")]
    Unsupported { kind: &'static str, what: String },
    #[error("ak could not convert the text ({0}); send it as plain text, and please report this")]
    Unconvertible(String),
    #[error("the payload is not usable: {0}")]
    Payload(String),
    #[error("the template failed: {0}")]
    Template(String),
    #[error("the text is not UTF-8 or UTF-16; save the file as UTF-8")]
    Encoding,
    #[error("{0}")]
    Format(String),
    #[error("{0}")]
    NoHeader(String),
    /// The input can be read in more than one way, and an option would settle it.
    #[error("{problem}")]
    NeedsOption { problem: String, advice: Advice },
}

impl ContentError {
    /// A `problem` that goes away if the user sets `option` to something like `value`.
    pub fn needs_option(
        problem: impl Into<String>,
        option: &'static str,
        value: impl Into<String>,
    ) -> Self {
        Self::NeedsOption {
            problem: problem.into(),
            advice: Advice::set(option, value),
        }
    }
}
