//! What every command has to hand: the home, the output, and ways to start the service.

use std::io::{self, IsTerminal};

use ak::Caller::Local;
use ak::model::config::settings::Settings;
use ak::requests::Daemons;
use ak::{Options, Service};

use super::Flags;
use super::output::Output;
use crate::config::Home;
use crate::failure::{Failure, Result};
use crate::logging;

pub struct Session {
    pub home: Home,
    pub(super) out: Output,
    /// The user gave `--yes`.
    pub(super) yes: bool,
    may_ask: bool,
}

impl Session {
    pub(super) fn new(flags: &Flags) -> Result<Self> {
        let forbids_questions = flags.yes || flags.no_interactive || flags.json;
        Ok(Self {
            home: Home::find(flags.config.clone())?,
            out: Output::new(flags),
            yes: flags.yes,
            may_ask: !forbids_questions && io::stdin().is_terminal(),
        })
    }

    pub fn start(&self, settings: Settings) -> Result<Service> {
        let options = Options {
            settings,
            ..Options::new(&self.home.folder)
        };
        Ok(Service::start(options)?)
    }

    /// Starts the service with the config's settings, and brings its queue up to date.
    pub(super) async fn open(&self) -> Result<Service> {
        self.open_with(self.home.settings()?).await
    }

    /// Starts the service, frees the claims of dead processes, and takes in `queue.json`.
    pub(super) async fn open_with(&self, settings: Settings) -> Result<Service> {
        let ak = self.start(settings)?;
        let reaped = ak.free_dead_claims().await;
        let taken_in = ak.take_in_queue_file().await;
        // These are only warnings, because a store that cannot be written can still be shown.
        if let Err(error) = reaped {
            self.out.warn(error);
        }
        if let Err(error) = taken_in {
            self.out.warn(error);
        }
        Ok(ak)
    }

    /// Asks `question` on a terminal. Anywhere else, the command line is consent enough.
    pub(super) fn confirm(&self, question: &str) -> Result {
        if !self.may_ask {
            return Ok(());
        }
        logging::write(&format!("{question} [y/N] "));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if answer.trim().to_lowercase().starts_with('y') {
            Ok(())
        } else {
            Err(Failure::Interrupted)
        }
    }

    pub(super) async fn note_missing_scheduler(&self, ak: &Service) -> Result {
        if !self.out.shows_notes() {
            return Ok(());
        }
        let daemons = ak.call(Local, Daemons).await?;
        if daemons.is_empty() {
            self.out
                .note("No scheduler is running; start one with `ak content schedule daemon`.");
        }
        Ok(())
    }
}
