//! The shapes that parts of a DAG file have. One description serves to check a file, to render its
//! templates, and to print its JSON Schema.

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A template that gives text.
    Text,
    /// A template that gives Markdown, in which its values are literal text.
    Markdown,
    /// The same, or any other value.
    MarkdownOrValue,
    /// A template whose values are escaped for a URL.
    Url,
    /// Any value, with templates inside.
    Value,
    /// A template over `item` that the kind renders itself.
    PerItem,
    /// An expression.
    Condition,
    /// Text that is never templated.
    Literal,
    /// Any value, never templated.
    Data,
    /// Data for templates to read, in which a number that would be written differently, such as `1.10`, stays text.
    AsTyped(&'static Shape),
    Flag,
    /// A whole number from 1.
    Count,
    Duration,
    Word(&'static [&'static str]),
    /// Names, or one name alone.
    Names,
    Secret,
    Node,
    List(&'static Shape),
    Map(&'static Shape),
    /// Where the first field alone is required, its value may stand for the whole.
    Fields(&'static [Field]),
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub about: &'static str,
}

pub const fn required(name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field {
        name,
        shape,
        required: true,
        about,
    }
}

pub const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Field {
    Field {
        name,
        shape,
        required: false,
        about,
    }
}

pub const DAG: &[Field] = &[
    optional(
        "name",
        Shape::Literal,
        "Names the DAG in listings and for `unseen`. Default: the file's name",
    ),
    optional("description", Shape::Literal, "For readers"),
    optional(
        "context",
        Shape::AsTyped(&Shape::Map(&Shape::Data)),
        "Defaults for `context`, which --context overrides",
    ),
    optional(
        "secrets",
        Shape::Map(&Shape::Secret),
        "Values for `secrets`, masked in logs and results",
    ),
    optional(
        "category_map",
        Shape::Map(&Shape::Literal),
        "Maps this DAG's categories onto shared ones",
    ),
    optional(
        "max_concurrency",
        Shape::Map(&Shape::Count),
        "Limits per category within one job",
    ),
    optional(
        "token_budget",
        Shape::Count,
        "The most LLM tokens that one job may use",
    ),
    required("nodes", Shape::Map(&Shape::Node), "The steps, by id"),
    optional(
        "on_complete",
        Shape::Node,
        "Runs once when every node has ended",
    ),
];

const RETRY: &[Field] = &[
    required("attempts", Shape::Count, "In all, the first included"),
    optional("delay", Shape::Duration, "Between attempts. Default: 1s"),
    optional(
        "backoff",
        Shape::Word(&["none", "exponential"]),
        "`exponential` doubles the delay each time",
    ),
];

/// The keys that a node of any kind may have.
pub const NODE: &[Field] = &[
    optional("description", Shape::Literal, "For readers"),
    optional("needs", Shape::Names, "The nodes that must end first"),
    optional(
        "category",
        Shape::Literal,
        "Whose concurrency limit applies",
    ),
    optional(
        "timeout",
        Shape::Duration,
        "For each attempt, or for an approval",
    ),
    optional("retry", Shape::Fields(RETRY), "Try again after a failure"),
    optional(
        "when",
        Shape::Condition,
        "Skip the node unless this is true",
    ),
    optional(
        "for_each",
        Shape::AsTyped(&Shape::Value),
        "Run once per `item` of this list",
    ),
    optional("optional", Shape::Flag, "Its failure blocks nothing"),
];

pub const SECRET: &[Field] = &[
    optional("env", Shape::Literal, "The variable that holds it"),
    optional("file", Shape::Literal, "The file that holds it"),
];

/// The field that a bare value stands for.
pub fn shorthand(fields: &'static [Field]) -> Option<&'static Field> {
    fields
        .first()
        .filter(|first| first.required && fields[1..].iter().all(|field| !field.required))
}
