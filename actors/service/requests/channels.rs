//! Listing channels, and finding the one that a filter means.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::messages::{Counts, Down, LaneSummary, ListLanes, StoredChannels};
use crate::model::channel::{Channels, Target};
use crate::model::error::{Error, Result};
use crate::model::secret::hide_urls;
use crate::model::text::{excerpt, suggest};
use crate::service::{Caller, Request, Service};

/// A configured channel.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Channel)]
pub struct ChannelView {
    pub name: String,
    pub kind: String,
    /// Where it leads, without its secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Why this process cannot send to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Its stored posts, if it has had any. Those being sent count as pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// When its rate limit lifts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down: Option<Down>,
    /// What its last request met, if that went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

impl ChannelView {
    /// What the config says of each channel. It needs no store.
    pub fn all_in(channels: &Channels) -> Vec<Self> {
        let mut views = Vec::new();
        for (name, settings) in &channels.settings.channels {
            let destination = channels.resolve(&named(name));
            views.push(Self {
                name: name.clone(),
                kind: settings.kind.clone(),
                url: destination.as_ref().ok().map(|to| to.url.to_string()),
                problem: destination.err().map(|error| error.to_string()),
                counts: None,
                paused_until: None,
                down: None,
                last_error: None,
            });
        }
        views
    }
}

fn named(channel: &str) -> Target {
    Target {
        channel: channel.to_owned(),
        url: None,
    }
}

/// List the configured channels, each with how it is doing.
#[derive(Debug)]
pub struct ListChannels;

impl Request for ListChannels {
    type Reply = Vec<ChannelView>;

    async fn run(self, ak: &Service, _: Caller) -> Result<Self::Reply> {
        let mut lanes = HashMap::new();
        for lane in ak.lanes(0).await? {
            lanes.insert(lane.target.lane_key(), lane);
        }
        let mut views = ChannelView::all_in(&ak.channels());
        for view in &mut views {
            if let Some(lane) = lanes.remove(&view.name) {
                view.counts = Some(lane.counts);
                view.paused_until = lane.paused_until;
                view.down = lane.down;
                view.last_error = lane.last_error;
            }
        }
        Ok(views)
    }
}

/// List the lanes of all named channels, and of some posts' own URLs. They are in a fixed order, by name.
#[derive(Debug)]
pub struct ListDestinations {
    pub max_urls: usize,
}

impl Request for ListDestinations {
    type Reply = Vec<LaneSummary>;

    async fn run(self, ak: &Service, _: Caller) -> Result<Self::Reply> {
        let mut lanes = ak.lanes(self.max_urls).await?;
        let used: HashSet<String> = lanes.iter().map(|lane| lane.target.lane_key()).collect();
        for name in ak.channels().settings.channels.keys() {
            if !used.contains(name) {
                lanes.push(LaneSummary::unused(named(name)));
            }
        }
        lanes.sort_by_cached_key(|lane| {
            let has_own_url = lane.target.url.is_some();
            (
                has_own_url,
                lane.target.channel.clone(),
                lane.target.lane_key(),
            )
        });
        Ok(lanes)
    }
}

impl Service {
    async fn lanes(&self, max_urls: usize) -> Result<Vec<LaneSummary>> {
        let mut lanes = self.queue.send(ListLanes(max_urls)).await??;
        let channels = self.channels();
        for lane in &mut lanes {
            lane.forget_earlier_setup(&channels);
        }
        Ok(lanes)
    }

    /// The channel that a filter means, as it is spelled in the store. An unknown name is refused, because an empty
    /// list would hide the slip.
    pub(super) async fn channel_to_filter_by(
        &self,
        wanted: Option<String>,
    ) -> Result<Option<String>> {
        let Some(wanted) = wanted.filter(|name| !name.trim().is_empty()) else {
            return Ok(None);
        };
        let wanted = wanted.trim();
        let channels = self.channels();
        let mut names: Vec<&str> = channels
            .settings
            .channels
            .keys()
            .map(String::as_str)
            .collect();
        for kind in channels.kind_names() {
            names.push(kind);
        }
        if names.contains(&wanted) {
            return Ok(Some(wanted.to_owned()));
        }

        // A channel that has left the config may still have posts.
        let stored = self.queue.send(StoredChannels).await??;
        for name in &stored {
            if !names.contains(&name.as_str()) {
                names.push(name);
            }
        }
        let exact = names.iter().find(|name| **name == wanted);
        let in_another_case = names.iter().find(|name| name.eq_ignore_ascii_case(wanted));
        match exact.or(in_another_case) {
            Some(name) => Ok(Some((*name).to_owned())),
            None => Err(Error::UnknownChannel {
                name: excerpt(&hide_urls(wanted), 60),
                hint: suggest(wanted, &names),
            }),
        }
    }
}
