//! The flags that choose posts, for `queue list` and `queue export`.

use ak::model::post::Status;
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
    /// Only the first N; 0 is all
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

impl From<Selection> for Filter {
    fn from(selection: Selection) -> Self {
        Self {
            status: selection.status,
            channel: selection.channel,
            limit: selection.limit.filter(|limit| *limit > 0),
            ..Self::default()
        }
    }
}
