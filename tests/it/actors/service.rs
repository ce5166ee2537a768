//! The library as a program embeds it.

use std::time::Duration;

use ak::Service;
use ak::messages::{GetPost, Start};
use ak::model::draft::Draft;
use ak::model::post::Status;
use ak::model::time::clock::Moment;
use testkit::Receiver;

#[actix::test]
async fn what_came_due_while_the_machine_slept_goes_out_without_a_poll() {
    const DAY: Duration = Duration::from_secs(86400);
    let (home, receiver) = (crate::home(), Receiver::ok());
    let mut options = crate::options(&home);
    options.settings.channels = super::settings(&receiver.url("/")).channels;
    let ak = Service::start(options).unwrap();
    ak.scheduler
        .send(Start {
            poll_interval: 30 * DAY,
        })
        .await
        .unwrap()
        .unwrap();
    let mut ids = Vec::new();
    for days in [1, 3] {
        let draft = Draft {
            at: Some(ak.clock.now().plus(days * DAY)),
            ..Draft::new("chat", days.to_string())
        };
        ids.push(ak.schedule(draft).await.unwrap().post.given.id);
    }
    ak.clock.jump(2 * DAY);
    let hits = receiver.hits.clone();
    tokio::task::spawn_blocking(move || hits.wait_until("the post", |hits| !hits.is_empty()))
        .await
        .unwrap();
    ak.stop().await.unwrap();
    for (id, status) in ids.into_iter().zip([Status::Published, Status::Pending]) {
        assert_eq!(
            ak.queue
                .send(GetPost(id))
                .await
                .unwrap()
                .unwrap()
                .post
                .status,
            status
        );
    }
}
