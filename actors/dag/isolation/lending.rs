//! The daemon lends its slots to its isolated processes, so that the category limits hold across them all.
//!
//! A process asks for one slot at a time, and gives it back when the task has ended. Requests travel as lines of JSON on
//! its standard output, and the category of each slot that it is lent arrives on its standard input.

use std::collections::HashMap;
use std::sync::Arc;

use actix::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

use crate::dag::DagRegistryActor;
use crate::dag::slots::{SlotRequest, Slots};
use crate::model::job::JobId;
use crate::model::json::Json;

/// The daemon's account with one isolated process.
#[derive(Default)]
pub struct Borrower {
    /// Dropping this closes the process's input, which tells it to hand its job back.
    input: Option<mpsc::UnboundedSender<Arc<str>>>,
    slots_by_category: HashMap<Arc<str>, usize>,
}

/// From the reader of an isolated process's output to the registry.
#[derive(Message)]
#[rtype("()")]
struct Requested {
    id: JobId,
    request: SlotRequest,
}

impl Borrower {
    pub fn connect(
        id: JobId,
        input: ChildStdin,
        output: ChildStdout,
        registry: Addr<DagRegistryActor>,
    ) -> Self {
        let (sender, lent) = mpsc::unbounded_channel();
        tokio::spawn(write_loans(input, lent));
        tokio::spawn(read_requests(output, id, registry));
        Self {
            input: Some(sender),
            slots_by_category: HashMap::new(),
        }
    }

    /// Returns whether the process took the slot.
    pub fn lend(&mut self, category: &Arc<str>) -> bool {
        let Some(input) = &self.input else {
            return false;
        };
        let _ = input.send(category.clone());
        *self.slots_by_category.entry(category.clone()).or_default() += 1;
        true
    }

    pub fn recall(&mut self) {
        self.input = None;
    }

    /// Frees all that the process still had when it ended.
    pub fn settle(self, slots: &mut Slots) {
        for (category, count) in self.slots_by_category {
            for _ in 0..count {
                slots.release(&category);
            }
        }
    }
}

async fn write_loans(mut input: ChildStdin, mut lent: mpsc::UnboundedReceiver<Arc<str>>) {
    while let Some(category) = lent.recv().await {
        let line = format!("{}\n", Json::of(&category).text());
        let _ = input.write_all(line.as_bytes()).await;
    }
}

async fn read_requests(output: ChildStdout, id: JobId, registry: Addr<DagRegistryActor>) {
    let mut lines = BufReader::new(output).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        if let Ok(request) = serde_json::from_str(&line) {
            registry.do_send(Requested {
                id: id.clone(),
                request,
            });
        }
    }
}

impl Handler<Requested> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Requested { id, request }: Requested, ctx: &mut Context<Self>) {
        let Some(borrower) = self.isolation.borrower(&id) else {
            return;
        };
        match request {
            SlotRequest::Borrow {
                category,
                has_own_limit,
            } => self.slots.join_to_borrow(id, category, has_own_limit),
            SlotRequest::Return { category } => {
                if let Some(count @ 1..) = borrower.slots_by_category.get_mut(&category) {
                    *count -= 1;
                    self.slots.release(&category);
                }
            }
        }
        self.fill_slots_soon(ctx);
    }
}

/// To the registry of an isolated process: the daemon has lent it a slot of this category.
#[derive(Message)]
#[rtype("()")]
struct Lent(Arc<str>);

impl Handler<Lent> for DagRegistryActor {
    type Result = ();

    fn handle(&mut self, Lent(category): Lent, ctx: &mut Context<Self>) {
        self.slots.receive_loan(category);
        self.fill_slots_soon(ctx);
    }
}

/// Passes the daemon's loans to `registry`. What it returns resolves when the daemon has closed this process's input,
/// or has died.
pub fn listen_for_loans(registry: Addr<DagRegistryActor>) -> oneshot::Receiver<()> {
    let (listening, ended) = oneshot::channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            if let Ok(category) = serde_json::from_str(&line) {
                registry.do_send(Lent(category));
            }
        }
        drop(listening);
    });
    ended
}
