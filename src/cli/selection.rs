//! The flags that choose posts, for `queue list` and `queue export`.

use ak::Service;
use ak::model::post::Status;
use ak::model::post::search::Search;
use ak::model::time::period;
use ak::requests::Filter;

use super::choice;

#[derive(clap::Args)]
pub struct Selection {
    /// Only posts in this status
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = choice::of::<Status>())]
    status: Option<Status>,
    /// Only this channel's posts
    #[arg(long)]
    channel: Option<String>,
    /// Only posts with all these words in their title, body or key
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Only posts scheduled from this day or time on
    #[arg(long, value_name = "WHEN")]
    from: Option<String>,
    /// Only posts scheduled up to the end of this day, or before this time
    #[arg(long, value_name = "WHEN")]
    to: Option<String>,
    /// Only the first N; 0 is all
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

impl Selection {
    pub fn into_filter(self, ak: &Service) -> ak::Result<Filter> {
        let zone = ak.channels().settings.zone(None)?;
        Ok(Filter {
            status: self.status,
            channel: self.channel,
            search: self.search.as_deref().and_then(Search::new),
            during: period::between(
                self.from.as_deref(),
                self.to.as_deref(),
                &zone,
                ak.clock.now(),
            )?,
            limit: self.limit.filter(|limit| *limit > 0),
            ..Filter::default()
        })
    }
}
