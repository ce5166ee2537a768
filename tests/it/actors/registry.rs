//! The registry by messages, with closures for nodes.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix::Actor;
use ak::dag::messages::{Ask, CreateJob, Define, GetStatus, ListJobs, RetryJob, WaitForJob};
use ak::dag::{BoxError, Dag, JobHandle, Store};
use ak::messages::{Commit, CommitReply, Saved, Start};
use ak::model::job::{Job, JobStatus, NodeSpec, NodeStatus, Request, RetrySpec};
use ak::model::owner::{Lease, OwnerId};
use ak::{DagRegistryActor, Error, Service};
use futures_util::future::join_all;
use serde_json::json;
use testkit::{Events, Home};
use tokio::sync::Semaphore;

use super::{channels, probe, stand_in};

fn start(home: &Home) -> Service {
    Service::start(crate::options(home)).unwrap()
}

async fn run(ak: &Service, dag: &Dag) -> Job {
    let id = ak
        .registry
        .send(CreateJob::new(dag.clone()))
        .await
        .unwrap()
        .unwrap();
    ak.registry.send(WaitForJob(id)).await.unwrap().unwrap()
}

/// What the registry and history say of a closure's own job.
async fn whereabouts(job: &JobHandle) -> Result<String, BoxError> {
    let registered = job
        .registry
        .send(GetStatus(job.id()))
        .await??
        .record
        .in_registry;
    let in_history = job
        .registry
        .send(ListJobs {
            among: ak::messages::JobSet::History,
            ..ListJobs::default()
        })
        .await??
        .iter()
        .any(|ended| ended.id == job.id());
    Ok(format!("registered={registered} in_history={in_history}"))
}

#[actix::test]
async fn the_five_steps_of_the_lifecycle_come_in_order() {
    let (home, seen) = (crate::home(), Events::default());
    let (ak, in_node, in_hook) = (start(&home), seen.clone(), seen.clone());
    let dag = Dag::builder("lifecycle")
        .node("n1", &[], move |job| {
            let seen = in_node.clone();
            async move {
                seen.push(format!("node: {}", whereabouts(&job).await?));
                job.context()["n"].as_i64().ok_or("no n".into())
            }
        })
        .on_complete(move |job| {
            let seen = in_hook.clone();
            async move {
                let ended = job.ended.as_ref().unwrap();
                seen.push(format!(
                    "hook: {} {:?} {}",
                    ended.record.status,
                    ended.result("n1").map(ToString::to_string),
                    whereabouts(&job).await?
                ));
                Err("the hook's own failure changes nothing".into())
            }
        })
        .build()
        .unwrap();

    let context = json!({ "n": 21 }).as_object().unwrap().clone();
    let id = ak
        .registry
        .send(CreateJob {
            context,
            ..CreateJob::new(dag.clone())
        })
        .await
        .unwrap()
        .unwrap();
    ak.registry
        .send(WaitForJob(id.clone()))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        seen.all(),
        [
            "node: registered=true in_history=false",
            "hook: done Some(\"21\") registered=true in_history=false"
        ]
    );
    assert_eq!(
        ak.registry
            .send(ListJobs {
                among: ak::messages::JobSet::History,
                ..ListJobs::default()
            })
            .await
            .unwrap()
            .unwrap()[0]
            .id,
        id
    );
    assert!(matches!(
        ak.registry.send(GetStatus(id.clone())).await.unwrap(),
        Err(Error::JobNotFound(_))
    ));
    assert_eq!(
        ak.registry
            .send(WaitForJob(id))
            .await
            .unwrap()
            .unwrap()
            .result("n1"),
        Some(&json!(21))
    );

    let failed = ak
        .registry
        .send(GetStatus(run(&ak, &dag).await.record.id))
        .await
        .unwrap()
        .unwrap()
        .record;
    assert!(failed.status == JobStatus::Failed && failed.completed_at.is_some());
    assert_eq!(
        seen.all()[3],
        "hook: failed None registered=true in_history=false"
    );
}

#[actix::test]
async fn no_node_starts_before_the_store_has_what_it_needs() {
    fn unused<M: actix::Message<Result: Send> + Send + 'static>() -> actix::Recipient<M> {
        stand_in(|_| panic!("{} is not needed", std::any::type_name::<M>()))
    }
    let (story, refusals) = (Events::default(), Rc::new(Cell::new(1)));
    let (saved, ran) = (story.clone(), story.clone());
    let commit = stand_in(move |Commit { changes }| {
        let rows: Vec<_> = changes[0]
            .tasks
            .iter()
            .map(|task| format!("{} {}", task.name, task.state.status))
            .collect();
        if rows.len() == 2 && refusals.replace(0) > 0 {
            saved.push("refused".to_owned());
            let place = "here".into();
            let saved = Err(ak::model::error::StoreError::InDoubt { place }.into());
            return CommitReply { changes, saved };
        }
        saved.push(format!("saved {}", rows.join(", ")));
        let saved = Ok(Saved {
            lease: Lease::new(OwnerId(1)),
            lost: Vec::new(),
            has_woken_job: false,
        });
        CommitReply { changes, saved }
    });
    let claim = stand_in(|_| Err(Error::Stopped));
    let store = Store {
        commit,
        claim,
        acquire: unused(),
        load: unused(),
        record: unused(),
        list: unused(),
        watch: unused(),
        secret_variables: unused(),
        take_over: unused(),
        end_isolation: unused(),
        for_kinds: Default::default(),
    };
    let channels = channels("http://127.0.0.1/");
    let outbound = ak::outbound::Outbound::new(&channels.settings).unwrap();
    let registry = DagRegistryActor::new(
        "home".into(),
        Default::default(),
        channels,
        outbound,
        store,
        probe().0,
    )
    .start();

    let node = |name: &'static str| {
        let ran = ran.clone();
        move |_| {
            ran.push(format!("ran {name}"));
            async { Ok(()) }
        }
    };
    let dag = Dag::builder("chain")
        .node("a", &[], node("a"))
        .node("b", &["a"], node("b"))
        .build()
        .unwrap();
    let id = registry.send(CreateJob::new(dag)).await.unwrap().unwrap();
    registry.send(WaitForJob(id)).await.unwrap().unwrap();
    assert_eq!(
        story.all(),
        [
            "saved a running",
            "ran a",
            "refused",
            "saved a done, b running",
            "ran b",
            "saved b done"
        ]
    );
}

#[actix::test]
async fn a_closure_that_panics_or_blocks_affects_only_its_own_node() {
    let (home, released) = (crate::home(), Events::default());
    let (ak, blocker) = (start(&home), released.clone());
    let dag = Dag::builder("rough")
        .node("blocks", &[], move |_| {
            blocker.wait_until("the other nodes", |events| !events.is_empty());
            async { Ok(()) }
        })
        .node("panics", &[], async |_| -> Result<(), BoxError> {
            panic!("boom")
        })
        .node_with(
            "hangs",
            NodeSpec {
                timeout: Some(Duration::from_millis(10)),
                ..NodeSpec::default()
            },
            |_| std::future::pending::<Result<(), _>>(),
        )
        .node("first", &[], async |_| Ok(()))
        .node("releases", &["first"], move |_| {
            released.push(());
            async { Ok(()) }
        })
        .build()
        .unwrap();
    let job = run(&ak, &dag).await;
    let errors: Vec<_> = job
        .nodes
        .values()
        .map(|node| node.state.error.as_deref())
        .collect();
    assert_eq!(
        errors,
        [
            None,
            Some("the closure panicked: boom"),
            Some("timed out after 10ms"),
            None,
            None
        ]
    );
}

#[actix::test]
async fn a_stopped_job_goes_on_and_a_cancelled_one_does_not() {
    let (home, gate) = (crate::home(), Arc::new(Semaphore::new(0)));
    let (ak, waits) = (start(&home), gate.clone());
    let wait = move |_| {
        let gate = waits.clone();
        async move { Ok(gate.acquire().await.is_ok()) }
    };
    let dag = Dag::builder("gated").node("a", &[], wait).build().unwrap();
    let mut ids = Vec::new();
    for (request, status) in [
        (Request::Stop, JobStatus::Stopped),
        (Request::Cancel, JobStatus::Cancelled),
    ] {
        let id = ak
            .registry
            .send(CreateJob::new(dag.clone()))
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            ak.registry
                .send(Ask {
                    id: id.clone(),
                    request
                })
                .await
                .unwrap()
                .unwrap()
                .status,
            status
        );
        ids.push(id);
    }
    let abandoned = ak
        .registry
        .send(CreateJob::new(dag.clone()))
        .await
        .unwrap()
        .unwrap();
    let (stopping, cut_short) = (ak.scheduler.send(ak::messages::Stop), ak.stop());
    cut_short.await.unwrap();
    stopping.await.unwrap().unwrap();
    gate.add_permits(1);

    // Another process, which knows the closures by their DAG's name.
    let ak = start(&home);
    let retry = async |id| {
        ak.registry
            .send(RetryJob {
                id,
                from: None,
                dag: None,
            })
            .await
            .unwrap()
    };
    assert!(matches!(
        retry(ids[0].clone()).await,
        Err(Error::CannotRun { .. })
    ));
    ak.registry.send(Define(dag)).await.unwrap();
    retry(ids[0].clone()).await.unwrap();
    assert!(matches!(
        retry(ids[1].clone()).await,
        Err(Error::WrongJobStatus { .. })
    ));
    ak.scheduler
        .send(Start {
            poll_interval: Duration::from_secs(3600),
        })
        .await
        .unwrap()
        .unwrap();
    for id in [ids[0].clone(), abandoned] {
        assert_eq!(
            ak.registry
                .send(WaitForJob(id))
                .await
                .unwrap()
                .unwrap()
                .record
                .status,
            JobStatus::Done
        );
    }
}

/// How many tasks run under each limit, and the most that ever did.
#[derive(Default)]
struct Gauges(Mutex<HashMap<String, (usize, usize)>>);

impl Gauges {
    fn change(&self, names: &[String], by: isize) {
        for name in names {
            let mut gauges = self.0.lock().unwrap();
            let (now, peak) = gauges.entry(name.clone()).or_default();
            *now = now.strict_add_signed(by);
            *peak = (*peak).max(*now);
        }
    }
}

fn random_dag(seed: u64, gauges: &Arc<Gauges>) -> Dag {
    let (mut random, mut builder) = (
        fastrand::Rng::with_seed(seed),
        Dag::builder(format!("random-{seed}")),
    );
    builder
        .spec
        .category_map
        .insert("mapped".into(), "shared".into());
    builder.spec.max_concurrency.insert("own".into(), 2);
    for n in 0..random.usize(1..25) {
        let needs: Vec<String> = (0..n)
            .filter(|_| random.usize(..n) < 2)
            .map(|need| format!("n{need}"))
            .collect();
        let category = ["shared", "mapped", "own", "unlisted"][random.usize(..4)];
        let options = NodeSpec {
            needs: needs.clone(),
            category: Some(category.into()),
            optional: random.u8(..4) == 0,
            retry: random.bool().then_some(RetrySpec {
                attempts: 2,
                delay: Some(Duration::ZERO),
                ..RetrySpec::default()
            }),
            when: (random.u8(..8) == 0).then(|| "false".into()),
            for_each: (random.u8(..4) == 0).then(|| (0..random.u8(..4)).collect()),
            ..NodeSpec::default()
        };
        let (fails, gauges) = (random.u8(..7) == 0, gauges.clone());
        builder = builder.node_with(&format!("n{n}"), options, move |job| {
            let limit = [if category == "own" {
                format!("own {}", job.id())
            } else {
                category.replace("mapped", "shared")
            }];
            let early = needs
                .iter()
                .any(|need| job.result::<serde_json::Value>(need).is_err());
            let gauges = gauges.clone();
            async move {
                gauges.change(&limit, 1);
                gauges.change(
                    &early
                        .then(|| "early".to_owned())
                        .into_iter()
                        .collect::<Vec<_>>(),
                    1,
                );
                // A round trip keeps the node running while others start.
                job.registry
                    .send(ListJobs {
                        limit: Some(1),
                        ..ListJobs::default()
                    })
                    .await??;
                gauges.change(&limit, -1);
                if fails { Err("unlucky".into()) } else { Ok(n) }
            }
        });
    }
    builder.build().unwrap()
}

#[actix::test]
async fn random_dags_keep_their_order_and_limits_and_all_end() {
    let (home, gauges) = (crate::home(), Arc::<Gauges>::default());
    let mut options = crate::options(&home);
    options
        .settings
        .concurrency
        .insert("shared".into(), 3.try_into().unwrap());
    let ak = Service::start(options).unwrap();
    let dags: Vec<Dag> = (0..60).map(|seed| random_dag(seed, &gauges)).collect();
    for (dag, job) in dags
        .iter()
        .zip(join_all(dags.iter().map(|dag| run(&ak, dag))).await)
    {
        let status = |name: &String| job.nodes[name].state.status;
        let breaks = |name: &String| {
            status(name) == NodeStatus::Blocked
                || (status(name) == NodeStatus::Failed && !dag.spec().nodes[name].optional)
        };
        for (name, node) in &dag.spec().nodes {
            let skipped = node.when.is_some()
                || (!node.needs.is_empty()
                    && node
                        .needs
                        .iter()
                        .all(|need| status(need) == NodeStatus::Skipped));
            let allowed: &[_] = match node.needs.iter().any(breaks) {
                true => &[NodeStatus::Blocked],
                false if skipped => &[NodeStatus::Skipped],
                false => &[NodeStatus::Done, NodeStatus::Failed],
            };
            assert!(allowed.contains(&status(name)), "{dag:?} {name}");
        }
        assert_eq!(
            job.record.status,
            if job.nodes.keys().any(breaks) {
                JobStatus::Failed
            } else {
                JobStatus::Done
            }
        );
    }
    for (name, (_, peak)) in gauges.0.lock().unwrap().iter() {
        let limit = [("shared", 3), ("own", 2), ("unlisted", 1), ("early", 0)]
            .into_iter()
            .find(|(prefix, _)| name.starts_with(prefix))
            .unwrap()
            .1;
        assert!(*peak <= limit, "{name} reached {peak}");
    }
}

#[actix::test]
async fn a_category_runs_as_many_at_once_as_its_limit_allows() {
    const LIMIT: usize = 3;
    let home = crate::home();
    let mut options = crate::options(&home);
    options
        .settings
        .concurrency
        .insert("shared".into(), (LIMIT as u32).try_into().unwrap());
    let ak = Service::start(options).unwrap();
    // No node can end before so many are running.
    let barrier = Arc::new(tokio::sync::Barrier::new(LIMIT));
    let mut builder = Dag::builder("abreast");
    for number in 0..2 * LIMIT {
        let barrier = barrier.clone();
        let options = NodeSpec {
            category: Some("shared".into()),
            timeout: Some(testkit::PATIENCE),
            ..NodeSpec::default()
        };
        builder = builder.node_with(&format!("n{number}"), options, move |_| {
            let barrier = barrier.clone();
            async move { Ok(barrier.wait().await.is_leader()) }
        });
    }
    assert_eq!(
        run(&ak, &builder.build().unwrap()).await.record.status,
        JobStatus::Done
    );
}
