//! Checking a template when its DAG is read.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::names::{unknown_filter_or_test, without_slices};
use super::operators::rewrite_template;
use super::renderer::{Place, RenderError};
use super::simple::is_simple;
use super::variables::NODE_FIELDS;
use super::{is_template, sole_expression};
use crate::model::json::Json;
use crate::model::post::fingerprint;
use crate::model::text::{excerpt, suggest};
use crate::sandbox::{Call, Routine, SandboxError};

pub static CHECK: Routine = Routine {
    name: "check a template",
    run: |input, _| {
        let checked = check(&input.arguments::<String>()?, Place::Sandbox);
        Ok(
            Json::of(&checked.expect("the sandbox leaves nothing to another"))
                .text()
                .into_owned(),
        )
    },
};

/// The templates that have ended a worker, by fingerprint. A schedule reads its DAG at every firing, and must not
/// spend the whole time limit on one of these each time.
static DEADLY: Mutex<BTreeMap<i64, Misuse>> = Mutex::new(BTreeMap::new());

/// A variable that a template reads, and the first name under it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Use {
    pub root: String,
    pub name: Option<String>,
}

/// What is wrong with a template.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Misuse {
    /// From 0.
    pub line: usize,
    pub problem: String,
}

type Checked = Result<Vec<Use>, Misuse>;

/// The variables that `source` reads.
///
/// A template that reads none is run, so that one which can only fail is refused before a job starts.
pub fn uses(source: &str, is_condition: bool) -> Checked {
    let wrapped = (is_condition && !is_template(source)).then(|| format!("{{{{ {source} }}}}"));
    let source = wrapped.as_deref().unwrap_or(source);
    if !is_template(source) {
        return Ok(Vec::new());
    }
    if is_condition && sole_expression(source).is_none() {
        let problem = "`when` must be one expression, such as `nodes.count.result > 0`".to_owned();
        return Err(Misuse { line: 0, problem });
    }
    if is_simple(source)
        && let Ok(Some(checked)) = crate::model::panics::catch(|| check(source, Place::Caller))
    {
        return checked;
    }
    check_in_sandbox(source)
}

fn check_in_sandbox(source: &str) -> Checked {
    let deadly = || DEADLY.lock().unwrap_or_else(PoisonError::into_inner);
    let key = fingerprint(&[source.as_bytes()]);
    if let Some(misuse) = deadly().get(&key) {
        return Err(misuse.clone());
    }
    let error = match Call::new(&CHECK, &source).run_blocking() {
        Ok(checked) => return checked,
        Err(error) => error,
    };
    let misuse = Misuse {
        line: 0,
        problem: error.explain(&format!("the template `{}` failed", excerpt(source, 100))),
    };
    if !matches!(error, SandboxError::NoWorker(_)) {
        deadly().insert(key, misuse.clone());
    }
    Err(misuse)
}

/// `None` if it is too much for `place`.
fn check(source: &str, place: Place) -> Option<Checked> {
    let refuse = |error: minijinja::Error| match place.explain(&error, source) {
        RenderError::Failed(problem) => Some(Err(Misuse {
            line: error.line().unwrap_or(1).saturating_sub(1),
            problem,
        })),
        RenderError::NeedsSandbox => None,
    };
    let unsliced = without_slices(source);
    let mut template = match place.jinja().template_from_str(source) {
        Ok(template) => template,
        Err(error) => return refuse(error),
    };
    if let Some(unknown) = unknown_filter_or_test(source, place.jinja()) {
        return Some(Err(Misuse {
            line: source[..unknown.at].matches('\n').count(),
            problem: unknown.problem,
        }));
    }
    if unsliced != source {
        template = match place.jinja().template_from_str(&unsliced) {
            Ok(template) => template,
            Err(error) => return refuse(error),
        };
    }
    let mut uses = Vec::new();
    for path in template.undeclared_variables(true) {
        let mut names = path.split('.');
        let root = names.next().unwrap_or_default();
        let name = names.next();
        if let Some(field) = names.next()
            && root == "nodes"
            && !NODE_FIELDS.contains(&field)
        {
            return Some(Err(Misuse {
                line: 0,
                problem: format!("a node has no `{field}`; {}", suggest(field, &NODE_FIELDS)),
            }));
        }
        if place.jinja().globals().all(|(global, _)| global != root) {
            uses.push(Use {
                root: root.to_owned(),
                name: name.map(str::to_owned),
            });
        }
    }
    if uses.is_empty()
        && let Err(error) = place.jinja().render_str(&rewrite_template(source), ())
    {
        return refuse(error);
    }
    for root in ["nodes", "secrets"] {
        if uses
            .iter()
            .any(|used| used.root == root && used.name.is_none())
        {
            let names = quoted_subscripts(source, root);
            uses.extend(names.into_iter().map(|name| Use {
                root: root.to_owned(),
                name: Some(name.to_owned()),
            }));
        }
    }
    uses.sort();
    Some(Ok(uses))
}

/// Each NAME of a `root['NAME']` in `source`.
fn quoted_subscripts<'a>(source: &'a str, root: &str) -> Vec<&'a str> {
    const QUOTES: [char; 2] = ['"', '\''];
    let opening = format!("{root}[");
    let subscripts = source
        .split(&opening)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(']')?.0.trim()));
    let quoted = subscripts.filter_map(|key| key.strip_prefix(QUOTES)?.strip_suffix(QUOTES));
    quoted.filter(|name| !name.contains(QUOTES)).collect()
}
