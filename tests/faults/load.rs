//! Submitting posts and jobs through the library, and remembering which were accepted.

use ak::dag::Dag;
use ak::dag::messages::{CreateJob, Placement};
use ak::model::draft::Draft;
use ak::model::job::JobId;
use ak::model::post::PostId;
use futures_util::future::join_all;

use crate::cluster::Cluster;
use crate::world::World;

pub struct Load {
    pub ak: ak::Service,
    pub system: actix::SystemRunner,
    dag: Dag,
    per_fault: usize,
    /// By number; `None` if it was refused.
    pub posts: Vec<Option<(PostId, &'static str)>>,
    pub jobs: Vec<JobId>,
}

impl Load {
    pub fn new(cluster: &Cluster<'_>, world: &World, per_fault: u64) -> Self {
        let step = world.server.url("/step");
        let yaml = format!(
            "nodes: {{ a: {{ retry: 99, http: '{step}' }}, b: {{ retry: 99, needs: a, http: '{step}' }}, c: {{ needs: b, publish: {{ channel: jobs, body: x }} }} }}"
        );
        let system = actix::System::new();
        let ak = system.block_on(async { ak::Service::start(cluster.options()).unwrap() });
        Self {
            ak,
            system,
            dag: Dag::from_yaml(&yaml, "job.yaml".as_ref()).unwrap(),
            per_fault: per_fault as usize,
            posts: Vec::new(),
            jobs: Vec::new(),
        }
    }

    /// One fault's share: a hundred posts to each job.
    pub fn submit(&mut self) {
        let (ak, first) = (&self.ak, self.posts.len());
        let post = async |number: usize| {
            let channel = match number - first {
                n @ ..12 => ["chat0", "chat1", "chat2"][n % 3],
                12..16 => "limited",
                16..32 => "rough",
                n => ["hook0", "hook1", "hook2", "hook3"][n % 4],
            };
            // Their times, like their numbers, give their order.
            let at = Some(jiff::Timestamp::from_second(number as i64).unwrap());
            Some((
                ak.schedule(Draft { at, ..Draft::new(channel, number.to_string()) }).await.ok()?.post.given.id,
                channel,
            ))
        };
        let job = async |_| {
            ak.registry
                .send(CreateJob { placement: Placement::Daemon, ..CreateJob::new(self.dag.clone()) })
                .await
                .unwrap()
                .ok()
        };
        let (posts, jobs) = self.system.block_on(async {
            tokio::join!(
                join_all((first..first + self.per_fault).map(post)),
                join_all((0..self.per_fault / 100).map(job))
            )
        });
        self.posts.extend(posts);
        self.jobs.extend(jobs.into_iter().flatten());
    }
}
