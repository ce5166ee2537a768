//! Watching a post or a job from another service on the same store.

use std::time::Duration;

use ak::Service;
use ak::dag::Dag;
use ak::dag::messages::{CreateJob, Placement};
use ak::messages::{CancelPost, Watch, Watched};
use ak::model::draft::Draft;
use ak::model::time::clock::Moment;
use tokio::sync::watch::Receiver;

fn start(home: &testkit::Home) -> Service {
    let mut options = crate::options(home);
    options.settings.channels = super::settings("http://127.0.0.1:9/").channels;
    Service::start(options).unwrap()
}

async fn woken(signal: &mut Receiver<()>) {
    tokio::time::timeout(testkit::PATIENCE, signal.changed())
        .await
        .expect("the watcher is woken")
        .unwrap();
}

/// A watch that has had the wake-up with which each one starts.
async fn watch(ak: &Service, watched: Watched) -> Receiver<()> {
    let mut signal = ak.queue.send(Watch(watched)).await.unwrap();
    woken(&mut signal).await;
    signal
}

#[actix::test]
async fn a_commit_wakes_only_those_who_watch_what_it_changed() {
    let home = crate::home();
    let watching = start(&home);
    let other = start(&home);
    let mut posts = Vec::new();
    for body in ["changed there", "changed here", "unchanged"] {
        let draft = Draft {
            at: Some(other.clock.now().plus(Duration::from_secs(3600))),
            ..Draft::new("chat", body)
        };
        posts.push(other.schedule(draft).await.unwrap().post.given.id);
    }
    let unchanged = watch(&watching, Watched::Post(posts[2].clone())).await;
    for (post, changer) in posts.iter().zip([&other, &watching]) {
        let mut signal = watch(&watching, Watched::Post(post.clone())).await;
        let cancelled = changer.queue.send(CancelPost(post.clone())).await;
        cancelled.unwrap().unwrap();
        woken(&mut signal).await;
    }
    assert!(!unchanged.has_changed().unwrap());

    let dag = Dag::from_yaml("nodes: { a: { value: 1 } }", "a.yaml".as_ref()).unwrap();
    let create = CreateJob {
        placement: Placement::Daemon,
        ..CreateJob::new(dag)
    };
    let job = other.registry.send(create).await.unwrap().unwrap();
    let mut signal = watch(&watching, Watched::Job(job.clone())).await;
    home.json(&format!("dag cancel {job}"));
    woken(&mut signal).await;
    assert!(!unchanged.has_changed().unwrap());
}
