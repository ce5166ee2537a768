//! Compiled expressions, kept because each item of a `for_each` evaluates the same ones.

use std::cell::RefCell;
use std::rc::Rc;

use hashlink::LruCache;
use minijinja::Expression;

const MAX_KEPT: usize = 64;
/// A longer expression is compiled anew each time, so that the cache stays small.
const MAX_KEPT_BYTES: usize = 1024;

pub type Compiled = Rc<Expression<'static, 'static>>;

/// The expressions that one thread has used most recently, by their text.
pub struct Cache(RefCell<LruCache<String, Compiled>>);

impl Cache {
    pub fn new() -> Self {
        Self(RefCell::new(LruCache::new(MAX_KEPT)))
    }

    pub fn get(&self, code: &str) -> Option<Compiled> {
        self.0.borrow_mut().get(code).cloned()
    }

    pub fn keep(&self, code: &str, compiled: &Compiled) {
        if code.len() <= MAX_KEPT_BYTES {
            self.0
                .borrow_mut()
                .insert(code.to_owned(), Rc::clone(compiled));
        }
    }
}
