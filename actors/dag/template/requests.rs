//! What a job asks of its templates, and where that is worked out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use minijinja::Value as Jinja;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json_view::view;
use super::renderer::{Place, RenderError, Rendered, Renderer};
use super::variables::{Lookup, Variables};
use super::{is_template, prose};
use crate::dag::scope::{Key, TaskScope};
use crate::model::job::MAX_JOB_BYTES;
use crate::model::json::{Elements, Json};
use crate::model::panics;
use crate::model::post::fingerprint;
use crate::model::text::excerpt;
use crate::sandbox::{Call, Host, Input, Routine, SandboxError};

const MAX_ITEMS: usize = 1_000_000;
/// What is added to the sandbox's time limit for each item that has a template of its own to render.
const TIME_PER_ITEM: Duration = Duration::from_micros(100);
/// On the calling thread: the largest value that templates may read, the most that they may read in all, and the most items.
const MAX_QUICK_VALUE_BYTES: usize = 16 << 10;
const MAX_QUICK_READ_BYTES: usize = 256 << 10;
const MAX_QUICK_ITEMS: usize = 200;

pub static RENDER: Routine = Routine {
    name: "render templates",
    run: serve::<Request<'static>>,
};

#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// Whether the node runs, and for which items. The answer is a [`Plan`].
    Plan {
        when: Option<Cow<'a, str>>,
        filters_items: bool,
        for_each: Option<Cow<'a, Value>>,
    },
    /// A fingerprint of what identifies each of `items`. `key` is a template, an expression or a field's name.
    Keys {
        key: Option<Cow<'a, str>>,
        items: Elements,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// Its `when` is false.
    pub is_skipped: bool,
    pub items: Option<Elements>,
    /// In the order of the items.
    pub excluded: Vec<Exclusion>,
}

/// An item whose `when` is false, or has failed with `error`.
#[derive(Serialize, Deserialize)]
pub struct Exclusion {
    pub item: u32,
    pub error: Option<String>,
}

/// A request on its way to the sandbox.
#[derive(Serialize, Deserialize)]
struct Arguments<Q> {
    scope: u64,
    job: Key,
    request: Q,
}

/// Something to ask of a job's templates.
pub trait Query: Serialize + Sized {
    /// The routine that answers it in the sandbox, by calling [`serve`].
    fn routine() -> &'static Routine;

    /// Works the answer out at `place`. `allow` adds to the sandbox's time limit.
    fn answer(
        &self,
        place: Place,
        variables: Variables,
        allow: &dyn Fn(Duration),
    ) -> Rendered<Json>;

    /// The answer, if it is sure to be quick. Otherwise the request needs [`answer_in_sandbox`](Self::answer_in_sandbox).
    fn answer_at_once(&self, scope: &TaskScope) -> Option<Result<Json, String>> {
        let bytes_read = Arc::new(AtomicUsize::new(0));
        let variables = Variables::new(
            small_values(scope.clone(), bytes_read.clone()),
            scope.job_key(),
        );
        let answer = panics::catch(|| self.answer(Place::Caller, variables, &|_| {})).ok()?;
        if bytes_read.load(Ordering::Relaxed) > MAX_QUICK_READ_BYTES {
            return None;
        }
        match answer {
            Ok(answer) => Some(Ok(answer)),
            Err(RenderError::Failed(message)) => Some(Err(message)),
            Err(RenderError::NeedsSandbox) => None,
        }
    }

    async fn answer_in_sandbox<T>(self, scope: &TaskScope) -> Result<T, SandboxError>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let number = scope.job.number;
        let arguments = Arguments {
            scope: number,
            job: scope.job_key(),
            request: self,
        };
        let scope = scope.clone();
        let values =
            Arc::new(move |key: &str| prose::value(&scope, &serde_json::from_str(key).ok()?));
        Call::new(Self::routine(), &arguments)
            .with_values(number, values)
            .run()
            .await
    }
}

impl Query for Request<'_> {
    fn routine() -> &'static Routine {
        &RENDER
    }

    fn answer(
        &self,
        place: Place,
        variables: Variables,
        allow: &dyn Fn(Duration),
    ) -> Rendered<Json> {
        let each_item = ForEachItem {
            place,
            variables: &variables,
            allow,
        };
        match self {
            Self::Plan {
                when,
                filters_items,
                for_each,
            } => {
                let (of_node, of_items) = if *filters_items {
                    (None, when.as_deref())
                } else {
                    (when.as_deref(), None)
                };
                let mut renderer = Renderer::new(place, variables.clone()).with_room(MAX_JOB_BYTES);
                let mut plan = Plan::default();
                if let Some(condition) = of_node {
                    plan.is_skipped = !renderer.decide(condition)?;
                }
                if let Some(list) = for_each
                    && !plan.is_skipped
                {
                    let items = items_of(&renderer.value(list)?)?;
                    if let Some(condition) = of_items {
                        plan.excluded = each_item.exclusions(&items, condition)?;
                    }
                    plan.items = Some(items);
                }
                Ok(Json::of(&plan))
            }
            Self::Keys { key, items } => Ok(Json::of(&each_item.keys(items, key.as_deref())?)),
        }
    }
}

fn items_of(list: &Json) -> Rendered<Elements> {
    let problem = match list.elements() {
        Some(items) if items.len() <= MAX_ITEMS => return Ok(items),
        Some(_) => format!("`for_each` is over the limit of {MAX_ITEMS} items"),
        None => format!(
            "`for_each` must give a list, not {}",
            excerpt(&list.text(), 60)
        ),
    };
    Err(RenderError::Failed(problem))
}

/// Renders a template once for each item of a list.
struct ForEachItem<'a> {
    place: Place,
    variables: &'a Variables,
    allow: &'a dyn Fn(Duration),
}

impl ForEachItem<'_> {
    fn begin(&self, items: &Elements) -> Rendered<()> {
        let is_long = items.len() > MAX_QUICK_ITEMS || items.whole().bytes() > MAX_QUICK_READ_BYTES;
        if self.place == Place::Caller && is_long {
            return Err(RenderError::NeedsSandbox);
        }
        (self.allow)(TIME_PER_ITEM.mul_f64(items.len() as f64));
        Ok(())
    }

    fn renderer(&self, index: u32, item: &Json) -> Renderer {
        Renderer::new(self.place, self.variables.for_item(index, view(item)))
    }

    fn exclusions(&self, items: &Elements, condition: &str) -> Rendered<Vec<Exclusion>> {
        self.begin(items)?;
        let mut excluded = Vec::new();
        for (index, item) in (0..).zip(items.iter()) {
            match self.renderer(index, &item).decide(condition) {
                Ok(true) => {}
                Ok(false) => excluded.push(Exclusion {
                    item: index,
                    error: None,
                }),
                Err(RenderError::Failed(error)) => excluded.push(Exclusion {
                    item: index,
                    error: Some(error),
                }),
                Err(RenderError::NeedsSandbox) => return Err(RenderError::NeedsSandbox),
            }
        }
        Ok(excluded)
    }

    fn keys(&self, items: &Elements, key: Option<&str>) -> Rendered<Vec<i64>> {
        self.begin(items)?;
        let mut keys = Vec::with_capacity(items.len());
        for (index, item) in (0..).zip(items.iter()) {
            let text = match key {
                None => key_text(&item.get("id").unwrap_or(item)),
                Some(source) if is_template(source) => self.renderer(index, &item).text(source)?,
                Some(field) if let Some(value) = item.get(field) => key_text(&value),
                Some(expression) => self
                    .renderer(index, &item)
                    .text(&format!("{{{{ {expression} }}}}"))?,
            };
            // Items with no key would all count as one, and all but the first be lost.
            if text.is_empty() {
                return Err(RenderError::Failed(format!(
                    "item {index} has an empty `key`"
                )));
            }
            keys.push(fingerprint(&[text.as_bytes()]));
        }
        Ok(keys)
    }
}

/// The value is parsed first, so that a key does not depend on how its numbers were spelt.
fn key_text(value: &Json) -> String {
    crate::model::text::value_as_text(&value.to_value()).into_owned()
}

/// Gives the values of `scope` while they are small, and counts them in `bytes_read`, which a large one fills.
fn small_values(scope: TaskScope, bytes_read: Arc<AtomicUsize>) -> Lookup {
    Arc::new(move |key| {
        let value = match key {
            Key::EndedJob | Key::Upstream => None,
            _ => Some(prose::value(&scope, &key)?)
                .filter(|value| value.bytes() <= MAX_QUICK_VALUE_BYTES),
        };
        let bytes = value.as_ref().map_or(MAX_QUICK_READ_BYTES + 1, Json::bytes);
        let before = bytes_read.fetch_add(bytes, Ordering::Relaxed);
        if before > MAX_QUICK_READ_BYTES {
            return None;
        }
        value.as_ref().map(view)
    })
}

/// What a worker keeps of the job that it served last, so that each item does not fetch the same results again.
struct Kept {
    scope: u64,
    values: Arc<Mutex<HashMap<Key, Jinja>>>,
}

thread_local! {
    static KEPT: std::cell::Cell<Option<Kept>> = const { std::cell::Cell::new(None) };
}

/// Answers a query in the sandbox.
pub fn serve<Q: Query + DeserializeOwned>(
    input: Input,
    host: &Arc<dyn Host>,
) -> Result<String, String> {
    let Arguments {
        scope,
        job,
        request,
    } = input.arguments::<Arguments<Q>>()?;
    let kept = KEPT
        .take()
        .filter(|kept| kept.scope == scope)
        .unwrap_or(Kept {
            scope,
            values: Arc::default(),
        });
    let variables = Variables::new(fetched_values(host.clone(), kept.values.clone()), job);
    let answer = request.answer(Place::Sandbox, variables, &|more| host.allow(more));
    kept.values
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .retain(|key, _| key.is_shared());
    KEPT.set(Some(kept));
    match answer {
        Ok(answer) => Ok(answer.text().into_owned()),
        Err(RenderError::Failed(message)) => Err(message),
        Err(RenderError::NeedsSandbox) => unreachable!("this is the sandbox"),
    }
}

fn fetched_values(host: Arc<dyn Host>, kept: Arc<Mutex<HashMap<Key, Jinja>>>) -> Lookup {
    Arc::new(move |key| {
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = kept.get(&key) {
            return Some(value.clone());
        }
        let value = view(&host.fetch(&Json::of(&key).text())?);
        kept.insert(key, value.clone());
        Some(value)
    })
}
