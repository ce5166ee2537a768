//! Submitting posts and jobs through the library, and remembering which were accepted.

use ak::dag::Dag;
use ak::dag::messages::{CreateJob, Placement};
use ak::model::draft::Draft;
use ak::model::job::JobId;
use ak::model::post::PostId;
use futures_util::future::join_all;
use serde_json::json;

use crate::cluster::Cluster;
use crate::races;
use crate::world::World;

const KEYS_PER_FAULT: usize = 8;

pub struct Load {
    pub ak: ak::Service,
    /// Another process, as far as the store can tell.
    rival: ak::Service,
    pub system: actix::SystemRunner,
    dag: Dag,
    per_fault: usize,
    /// By number; `None` if it was refused.
    pub posts: Vec<Option<(PostId, &'static str)>>,
    pub jobs: Vec<JobId>,
    /// These must fail.
    pub poison_jobs: Vec<JobId>,
    pub violations: Vec<String>,
}

impl Load {
    pub fn new(cluster: &Cluster<'_>, world: &World, per_fault: u64) -> Self {
        let step = world.server.url("/step");
        let yaml = format!(
            "nodes: {{ a: {{ retry: 99, http: '{step}' }}, b: {{ retry: 99, needs: a, http: '{step}' }}, c: {{ needs: b, publish: {{ channel: jobs, body: x }} }} }}"
        );
        let system = actix::System::new();
        let ak = system.block_on(async { ak::Service::start(cluster.options()).unwrap() });
        let rival = system.block_on(async { ak::Service::start(cluster.options()).unwrap() });
        system.block_on(races::start_firing(&ak));
        Self {
            ak,
            rival,
            system,
            dag: Dag::from_yaml(&yaml, "job.yaml".as_ref()).unwrap(),
            per_fault: per_fault as usize,
            posts: Vec::new(),
            jobs: Vec::new(),
            poison_jobs: Vec::new(),
            violations: Vec::new(),
        }
    }

    /// Submits the poison job of this turn, and names it.
    pub fn submit_poison(&mut self, turn: usize, world: &World) -> &'static str {
        let feed = |path| json!({ "http": { "url": world.server.url(path), "parse": "feed" } });
        let doubling = "{% set n = namespace(s=job.id) %}{% for i in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}";
        let kinds = [
            (
                "job kills its daemon",
                json!({ "shell": "kill -9 $PPID; sleep 1000" }),
            ),
            ("feed is a web page", feed("/broken-feed")),
            ("template grows", json!({ "value": doubling })),
            ("feed overflows", feed("/nested-feed")),
        ];
        let (name, node) = &kinds[turn % kinds.len()];
        let yaml = json!({ "name": name, "nodes": { "a": node } }).to_string();
        let dag = Dag::from_yaml(&yaml, "poison.yaml".as_ref()).unwrap();
        let created = self.ak.registry.send(CreateJob {
            placement: Placement::Daemon,
            ..CreateJob::new(dag)
        });
        self.poison_jobs
            .extend(self.system.block_on(created).unwrap());
        name
    }

    /// One fault's share: a hundred posts to each job.
    pub fn submit(&mut self) {
        let (ak, first) = (&self.ak, self.posts.len());
        let post = async |number: usize| {
            let channel = match number - first {
                n @ ..12 => ["chat0", "chat1", "chat2"][n % 3],
                12..16 => "limited",
                16..32 => "rough",
                32..36 => "outage",
                n => ["hook0", "hook1", "hook2", "hook3"][n % 4],
            };
            // Their times, like their numbers, give their order.
            let at = Some(jiff::Timestamp::from_second(number as i64).unwrap());
            Some((
                ak.schedule(Draft {
                    at,
                    ..Draft::new(channel, number.to_string())
                })
                .await
                .ok()?
                .post
                .given
                .id,
                channel,
            ))
        };
        let job = async |_| {
            ak.registry
                .send(CreateJob {
                    placement: Placement::Daemon,
                    ..CreateJob::new(self.dag.clone())
                })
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
        self.race_for_keys();
    }

    fn race_for_keys(&mut self) {
        let first = self.posts.len();
        let race = |number: usize| {
            let channel = ["hook0", "hook1", "hook2", "hook3"][number % 4];
            let draft = Draft {
                key: Some(number.to_string()),
                ..Draft::new(channel, number.to_string())
            };
            let racing = races::submit_twice([&self.ak, &self.rival], draft);
            async move { (racing.await, channel) }
        };
        let results = self
            .system
            .block_on(join_all((first..first + KEYS_PER_FAULT).map(race)));
        for (result, channel) in results {
            let id = result.unwrap_or_else(|violation| {
                self.violations.push(violation);
                None
            });
            self.posts.push(id.map(|id| (id, channel)));
        }
    }
}
