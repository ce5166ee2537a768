//! The firings that schedules have ahead of them, for the calendar and the page of a day.

use std::ops::Range;

use ak::model::time::cron::Cron;
use ak::requests::ListSchedules;
use jiff::{Timestamp, ToSpan};
use maud::{Markup, html};

use super::parts::{badge, path};
use super::times::Times;
use crate::handling::{Door, Problem};

/// Only this many schedules are drawn: those that fire soonest.
const MAX_SCHEDULES: usize = 40;

#[derive(Default)]
pub struct Upcoming {
    schedules: Vec<Recurring>,
    has_left_some_out: bool,
}

struct Recurring {
    name: String,
    cron: Cron,
}

pub struct NextFiring<'a> {
    pub at: Timestamp,
    pub schedule: &'a str,
}

impl Upcoming {
    /// The schedules that are not paused. With a `channel`, only those that post to it.
    pub async fn load(door: &Door, channel: Option<&str>) -> Result<Self, Problem> {
        let soonest = door.call(ListSchedules::Soonest(MAX_SCHEDULES + 1)).await?;
        let mut upcoming = Self {
            schedules: Vec::new(),
            has_left_some_out: soonest.len() > MAX_SCHEDULES,
        };
        for schedule in soonest.into_iter().take(MAX_SCHEDULES) {
            let definition = &schedule.definition;
            let posts_to = |wanted| definition.action.channels().any(|name| name == wanted);
            if channel.is_none_or(posts_to)
                && let Ok(cron) = definition.cron()
            {
                upcoming.schedules.push(Recurring {
                    name: schedule.name,
                    cron,
                });
            }
        }
        Ok(upcoming)
    }

    /// The first `limit` firings within `period` that are after `now`.
    pub fn within(
        &self,
        period: &Range<Timestamp>,
        now: Timestamp,
        limit: usize,
    ) -> Vec<NextFiring<'_>> {
        // The search starts a second early, so that it finds a firing at midnight.
        let from = now.max(period.start - 1.second());
        let mut firings = Vec::new();
        if from >= period.end {
            return firings;
        }
        for Recurring { name, cron } in &self.schedules {
            for at in cron
                .after(from)
                .take_while(|at| *at < period.end)
                .take(limit)
            {
                firings.push(NextFiring { at, schedule: name });
            }
        }
        firings.sort_by_key(|firing| firing.at);
        firings.truncate(limit);
        firings
    }

    /// Says so if there are schedules whose firings are not shown.
    pub fn caveat(&self) -> Markup {
        html! {
            @if self.has_left_some_out {
                p.hint {
                    "Only the " (MAX_SCHEDULES) " schedules that fire next are shown. "
                    a href="/schedules" { "See them all" } "."
                }
            }
        }
    }
}

impl NextFiring<'_> {
    pub fn row(&self, times: &Times) -> Markup {
        html! {
            li id={ "firing-" (self.schedule) "-" (self.at.as_second()) } {
                a.row href=(path("schedules", self.schedule)) {
                    span.what { (self.schedule) }
                    span.facts { (times.at(self.at)) }
                    (badge("recurring"))
                }
            }
        }
    }
}
